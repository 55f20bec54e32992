"""The Speak tab: the text, the chosen model's controls, and the player."""

from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from speech.jobs.narration.plan import Plan
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, preview, speak
from speech.library.documents.speech import Speech
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.models.catalogue import Entry
from speech.server.page.session import Session
from speech.text.files import read_text
from speech.text.language import CODES
from speech.text.split import rough_duration, spoken_seconds
from ui.context import App, Updates, Values, explained
from ui.form import Form
from ui.lists import picker
from ui.live import Live
from ui.speak_result import Comparison, Result
from ui.voice_picker import relisted, usable_voice, voice_picker

PREVIEW_PIECES = 300
LANGUAGES = {"Detect it": "", **CODES}
_TEXT_HELP = "Write `[pause 500ms]` for a pause. Start a line with `Name:` to switch to that saved voice."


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
            form.remember("text", text)
            voice = form.add("voice", voice_picker(form.first_entry))
            form.add("style")
            form.add("speed")
            with gr.Accordion("More settings", open=False):
                form.add("language", picker(list(LANGUAGES.items()), "", "Language"))
                form.add_the_rest()
    comparison = Comparison(app)
    inputs: set[Any] = {text, *form.inputs}

    def list_voices(visitor: Visitor, values: Values) -> Updates:
        entry = form.entry(values)
        note = _voice_note(entry, usable_voice(entry, visitor, values[voice]) in visitor.voices)
        return {voice: relisted(entry, visitor, values[voice], info=note)}

    def reopen(entry: HistoryEntry) -> Updates:
        return {text: entry.document(Speech).text, pieces: gr.update(visible=False), **result.show(entry)}

    def asked(values: Values) -> SpeakRequest:
        return SpeakRequest(text=values[text] or "", **form.fields(values))

    def prepare(visitor: Visitor, values: Values) -> Session:
        return Session(partial(speak, app.engine, asked(values)), visitor)

    def prepare_with(model: str, visitor: Visitor, values: Values) -> Session:
        usable = usable_voice(app.engine.choose("speak", model), visitor, values[voice])
        return prepare(visitor, {**values, form.model: model, voice: usable})

    @explained
    def show_preview(request: gr.Request, values: Values) -> Any:
        planned = preview(app.engine, speaking := asked(values), Caller(app.visitor(request))).result()
        return gr.update(value=_preview(planned, speaking.speed), visible=True)

    @explained
    def open_file(path: str) -> str:
        return read_text(Path(path))

    live.serve(app, [start.click, text.submit], prepare, inputs, "speak")
    for model, button in comparison.buttons.items():
        live.serve(app, [button.click], partial(prepare_with, model), inputs, f"speak_with_{model}")
    show.click(show_preview, inputs, pieces, show_progress="hidden")
    upload.upload(open_file, upload, text)
    hide = "() => ({ __type__: 'update', visible: false })"
    gr.on([text.focus, start.click, upload.upload], None, None, pieces, js=hide)
    form.follow(list_voices, [voice], [voice], voice.input)
    form.reopens("speech", reopen, [text, pieces, *result.outputs])
    app.memory.note_filled(result.voice_saved)  # which lists the voices again
    result.entry_id.change(comparison.refresh, result.entry_id, comparison.outputs, show_progress="hidden")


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
