"""The Transcribe tab: the microphone, an online meeting, files, or an example."""

import html
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gradio as gr

from speech.audio.decode import AudioFile
from speech.errors import InputError
from speech.jobs.examples import MEETING, MEMO, Example
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.catalogue import ModelSpec, size_text
from speech.models.whisper.cost import estimate
from speech.server.page.session import LineView, Session
from speech.server.page.transcripts import file_session, upload
from speech.text.language import CODES
from ui.context import App, Updates, Values
from ui.form import Form
from ui.lists import picker
from ui.live import Live

DELAYS_MS = (*range(80, 1201, 80), 2400)
DEFAULT_DELAY_MS = 480
SPEAKER_COUNTS = range(1, 21)


def build(app: App) -> None:
    with gr.Row(elem_classes="workspace"):
        with gr.Column(scale=7):
            panel = Live("transcribe", {"models": [(entry.name, entry.title) for entry in _by_size()]})
        with gr.Column(scale=3, elem_classes="settings"):
            files = gr.File(label="Audio or video files", file_count="multiple", elem_classes="drop")
            dropped = gr.State(())  # their paths, so that `files` is free for the next ones
            again = gr.Button("Transcribe the file again", visible=False)
            with gr.Row():
                examples = {
                    each: gr.Button(f"Try {each.title.lower()}", size="sm", min_width=120)
                    for each in (MEMO, MEETING)
                }
            settings = _Settings(app)

    def listen(visitor: Visitor, values: Values, meeting: bool = False) -> Session:
        options: dict[str, Any] = settings.options(values) | {"meeting": meeting}
        start = partial(transcribe, app.engine, TranscribeRequest(**options))
        # The panel gives the options back to go on after a dropped connection.
        details = {"options": options}
        return Session(start, visitor, LineView(), listens=True, channels=1 + meeting, details=details)

    def first_file(visitor: Visitor, options: dict[str, Any], paths: Sequence[str] | None) -> Session:
        if not paths:
            raise InputError("The app no longer has this file. Drop it in again.")
        session = file_session(app.engine, visitor, TranscribeRequest(**options), paths[0])
        return replace(session, details={"options": options, "files": [*map(upload, paths)]})

    def new_files(visitor: Visitor, values: Values) -> Session:
        return first_file(visitor, settings.options(values), values[files])

    def same_files(visitor: Visitor, values: Values) -> Session:
        return first_file(visitor, settings.options(values, with_track=True), values[dropped])

    def take(paths: list[str] | None) -> Updates:
        kept = tuple(map(str, paths or ()))
        label = f"Transcribe the {f'{len(kept)} files' if len(kept) > 1 else 'file'} again"
        track = gr.update(value=0, visible=any(map(_has_tracks, kept)))
        return {files: None, dropped: kept, again: gr.Button(label, visible=True), settings.track: track}

    def try_out(example: Example, visitor: Visitor, values: Values) -> Session:
        model, speakers = settings.form.spec(values).name, example.has_speakers
        request = TranscribeRequest(model=model, source=example, file_name=example.title, speakers=speakers)
        return Session(partial(transcribe, app.engine, request), visitor, LineView())

    def reopen(entry: HistoryEntry) -> Updates:
        shown = panel.showing(entry, [])  # it fetches the lines itself: Gradio is slow with thousands
        speakers = entry.request.get("speakers", False)
        return {panel: shown, settings.count: 0 if isinstance(speakers, bool) else speakers}

    inputs = settings.inputs
    settings.form.reopens("transcript", reopen, [panel, settings.count])
    panel.listen(app, listen, inputs, "captions")
    panel.serve(app, [panel.select], partial(listen, meeting=True), inputs, "meeting", listens=True)
    panel.serve(app, [files.upload], new_files, {*inputs, files}, "transcribe")
    panel.serve(app, [again.click], same_files, {*inputs, dropped}, "transcribe_again")
    files.upload(take, files, [files, dropped, again, settings.track], show_progress="hidden")
    for number, (example, button) in enumerate(examples.items()):
        panel.serve(app, [button.click], partial(try_out, example), inputs, f"transcribe_example_{number}")


class _Settings:
    def __init__(self, app: App) -> None:
        self.form = form = Form(app, TranscribeRequest)
        costs = gr.HTML(_costs(form.first_spec), apply_default_css=False, elem_classes="costs")
        language = gr.Dropdown(
            [("Detect", ""), *CODES.items()],
            label="Language",
            info="For another language, type its code.",
            allow_custom_value=True,
        )
        delay = gr.Dropdown(
            [(f"{delay} ms", delay) for delay in DELAYS_MS],
            value=DEFAULT_DELAY_MS,
            label="Delay",
            info="A longer one is more accurate.",
            filterable=False,
        )
        form.add("language", language)
        form.add("delay_ms", delay)
        speakers = form.add("speakers")
        self.count = picker([("Detect", 0), *((str(n), n) for n in SPEAKER_COUNTS)], 0, "How many people")
        form.remember("speaker_count", self.count)
        # 0 is the file's own choice. It holds for the files at hand, and is not remembered.
        self.track = picker(
            [("The usual one", 0), *((f"Track {n}", n) for n in range(1, 9))], 0, "Sound track"
        )
        self.count.visible = self.track.visible = False
        form.add("track", self.track, remembered=False)
        form.add_the_rest()

        def adapt(visitor: Visitor, values: Values) -> Updates:
            return {self.count: gr.update(visible=bool(values[speakers])), costs: _costs(form.spec(values))}

        form.follow(adapt, [speakers], [self.count, costs], speakers.change)

    @property
    def inputs(self) -> set[Any]:
        return {*self.form.inputs, self.count}

    def options(self, values: Values, with_track: bool = False) -> dict[str, Any]:
        options = self.form.fields(values)
        if (track := options.pop("track", 0)) and with_track:
            options["track"] = track
        return options | {"speakers": bool(options.get("speakers")) and (values[self.count] or True)}


def _by_size() -> list[ModelSpec]:
    return sorted(catalogue.specs("transcribe"), key=lambda entry: entry.memory_bytes)


def _costs(chosen: ModelSpec | None) -> str:
    """What the chosen model costs on this machine, which unfolds into what each does."""
    rows = "".join(f"<dt>{html.escape(each.title)}</dt><dd>{_cost(each)}</dd>" for each in _by_size())
    cost = chosen and estimate(chosen)
    summary = f"On this machine: {cost}" if cost else "What each model costs on this machine"
    return f"<details><summary>{summary}</summary><dl>{rows}</dl><p>These are estimates.</p></details>"


def _cost(spec: ModelSpec) -> str:
    speed = estimate(spec) or "made for a GPU"
    return f"{speed}; {size_text(spec.memory_bytes)} of memory, {size_text(spec.download_bytes)} download"


def _has_tracks(path: str) -> bool:
    with suppress(InputError):  # its session says what is wrong with it
        return bool(AudioFile(path).track_note)
    return False
