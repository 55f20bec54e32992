"""The Speak tab: the text, the chosen model's controls, and the player."""

from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from speech.jobs.narration.plan import Plan
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, preview, speak
from speech.library.visitors import Visitor
from speech.models.catalogue import Entry
from speech.server.page.session import Session
from speech.text.files import read_text
from speech.text.language import CODES
from speech.text.split import rough_duration, spoken_seconds
from ui.context import App, explained, voice_choices
from ui.form import Form, Values
from ui.live import Live
from ui.speak_result import Comparison, Result

PREVIEW_PIECES = 300
LANGUAGES = {"Detect it": "", **CODES}
_TEXT_HELP = "Write `[pause 500ms]` for a pause. Start a line with `Name:` to switch to that saved voice."


def _voice_choices(entry: Entry, visitor: Visitor) -> list[tuple[str, str]]:
    choices = voice_choices(entry, visitor)
    if hub := entry.voice_hub:
        return choices + [(name, name) for name in hub.SUGGESTIONS if name not in entry.presets]
    return [("A new voice", ""), *choices] if entry.invents_voices else choices or [("None yet", "")]


def _voice_note(entry: Entry, is_saved: bool) -> str:
    if is_saved and entry.large:
        return "Cloned from the saved clip."
    if is_saved:
        return "An approximate voice match: the clip's pitch and timbre, with Piper's accent."
    if entry.invents_voices:
        return "Describe it under Style. It holds for the whole text, and can be saved afterwards."
    return "Record your own in the Voices tab." if entry.presets else "Save one in the Voices tab first."


def build(app: App) -> None:
    with gr.Row(elem_classes="workspace"):
        with gr.Column(scale=3):
            text = gr.Textbox(
                label="Text",
                info=_TEXT_HELP,
                placeholder="Type or paste anything from a word to a chapter.",
                lines=7,
                max_lines=16,
                autoscroll=False,
            )
            with gr.Row(elem_classes="actions"):
                start = gr.Button("Speak", variant="primary", scale=2, min_width=280, elem_classes="plays")
                show = gr.Button("Preview", min_width=90)
                upload = gr.UploadButton("Open a file", min_width=120)
            pieces = gr.HTML(visible=False, apply_default_css=False, elem_classes="bare")
            live = Live("speech")
            result = Result(app, live)
        with gr.Column(scale=2, elem_classes="settings"):
            form = Form(app, SpeakRequest)
            voice = form.add("voice", gr.Dropdown(label="Voice", interactive=True, filterable=False))
            form.add("style")
            form.add("speed")
            with gr.Accordion("More settings", open=False):
                form.add("language", gr.Dropdown(list(LANGUAGES.items()), label="Language", filterable=False))
                form.add_the_rest()
    comparison = Comparison(app)
    inputs: set[Any] = {text, *form.inputs}

    def list_voices(request: gr.Request, model: str | None, chosen: str | None) -> gr.Dropdown:
        entry, visitor = app.engine.choose("speak", model), app.visitor(request)
        choices = _voice_choices(entry, visitor)
        chosen = _offered(chosen, choices)
        return gr.Dropdown(choices, value=chosen, info=_voice_note(entry, chosen in visitor.voices))

    def asked(values: Values) -> SpeakRequest:
        return SpeakRequest(text=values[text] or "", **form.fields(values))

    def prepare(visitor: Visitor, values: Values) -> Session:
        return Session(partial(speak, app.engine, asked(values)), visitor)

    def prepare_with(model: str, visitor: Visitor, values: Values) -> Session:
        choices = _voice_choices(app.engine.choose("speak", model), visitor)
        return prepare(visitor, {**values, form.model: model, voice: _offered(values[voice], choices)})

    @explained
    def show_preview(request: gr.Request, values: Values) -> Any:
        planned = preview(app.engine, speaking := asked(values), Caller(app.visitor(request))).result()
        return gr.update(value=_preview(planned, speaking.speed), visible=True)

    @explained
    def open_file(path: str) -> str:
        return read_text(Path(path))

    live.serve(app, [start.click, text.submit], prepare, inputs)
    for model, button in comparison.buttons.items():
        live.serve(app, [button.click], partial(prepare_with, model), inputs)
    show.click(show_preview, inputs, pieces, show_progress="hidden")
    upload.upload(open_file, upload, text)
    gr.on(
        [text.focus, start.click, upload.upload], lambda: gr.update(visible=False), None, pieces, queue=False
    )
    relisting = [form.model.change, voice.input]
    gr.on(relisting, list_voices, [form.model, voice], voice, show_progress="hidden")
    app.on_show(list_voices, [form.model, voice], voice)
    result.voice_saved.success(list_voices, [form.model, voice], voice)
    result.entry_id.change(comparison.refresh, result.entry_id, comparison.outputs, show_progress="hidden")


def _offered(voice: str | None, choices: list[tuple[str, str]]) -> str:
    """This voice if it is among the choices, else the first of them."""
    return next((value for _, value in choices if value == voice), choices[0][1])


def _preview(planned: Plan, speed: float) -> str:
    several = len({piece.speaker for piece in planned.pieces}) > 1
    rows = []
    for piece in planned.pieces[:PREVIEW_PIECES]:
        speaker = f"<b>{escape(piece.speaker or 'New voice')}</b> " if several else ""
        rows.append(f'<li dir="auto">{speaker}{escape(piece.text)}</li>')
    count = len(planned.pieces)
    seconds = sum(spoken_seconds(piece.text) / speed + piece.silence for piece in planned.pieces)
    summary = f"{count:,} piece{'s' * (count > 1)}, about {rough_duration(seconds)}"
    if count > PREVIEW_PIECES:
        summary += f"; the first {PREVIEW_PIECES} are shown"
    warnings = "".join(f'<p class="caution">{escape(notice.text)}</p>' for notice in planned.notices)
    return (
        f'<section class="card preview"><h3>What will be spoken <small>{summary}</small></h3>'
        f'{warnings}<ol tabindex="0">{"".join(rows)}</ol></section>'
    )
