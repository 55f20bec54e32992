"""The Speak tab: the text, the chosen model's controls, and the player."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from html import escape
from typing import Any

import gradio as gr

from speech.errors import InputError
from speech.jobs.narration.languages import voice_language
from speech.jobs.narration.plan import Plan
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, preview, speak
from speech.library.documents.speech import Speech
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.catalogue import ModelSpec
from speech.server.page.session import Session
from speech.text.language import CODES, preload_detector
from speech.text.split import rough_duration, spoken_seconds
from ui.context import App, Updates, Values, explained
from ui.form import Form
from ui.lists import picker
from ui.live import Live
from ui.speak_book import Source
from ui.speak_examples import COUNTING, EXAMPLES, GREETINGS, ExampleText
from ui.speak_result import Comparison, Result, speaking
from ui.speak_words import PronunciationList
from ui.voice_picker import relisted, usable_voice, voice_picker

PREVIEW_PIECES = 300
LANGUAGES = {"Detect it": "", **CODES}
_HIDE = "() => ({ __type__: 'update', visible: false })"
# An example replaces the text, so they are offered only while there is none to lose.
_SAFE_TEXTS = json.dumps(["", *(example.text for example in EXAMPLES.values())])
_OFFER_EXAMPLES = f"""(text) => Array.from(
    {{ length: {len(EXAMPLES)} }},
    () => ({{ __type__: "update", interactive: {_SAFE_TEXTS}.includes(text ?? "") }})
)"""


def _voice_note(spec: ModelSpec, is_saved: bool) -> str:
    if is_saved and spec.clones:
        return "Cloned from the saved clip."
    if is_saved:
        return "An approximate voice match: the clip's pitch and timbre, with Piper's accent."
    if spec.invents_voices:
        return "Describe it under Style. It holds for the whole text, and can be saved afterwards."
    return "Record your own in the Voices tab." if spec.presets else "Save one in the Voices tab first."


def build(app: App) -> None:
    preload_detector()
    with gr.Row(elem_classes="workspace"):
        with gr.Column(scale=3):
            source = Source(app)
            with gr.Row(elem_classes="chips examples"):
                examples = {name: gr.Button(name, size="sm", elem_classes="plays") for name in EXAMPLES}
            with gr.Row(elem_classes="actions"):
                start = gr.Button("Speak", variant="primary", scale=2, min_width=280, elem_classes="plays")
                show = gr.Button("Preview", min_width=90)
                upload = gr.UploadButton("Open a file", min_width=120)
            pieces = gr.HTML(visible=False, apply_default_css=False, elem_classes="bare")
            live = Live("speech")
            result = Result(app, live)
        with gr.Column(scale=2, elem_classes="settings"):
            form = Form(app, SpeakRequest)
            voice = app.voice_pickers["Speak"] = form.add("voice", voice_picker(form.first_spec))
            with gr.Row(elem_classes="chips"):
                hear = gr.Button("Hear this voice", size="sm", elem_classes="plays")
            form.add("style")
            form.add("speed")
            PronunciationList(app)
            with gr.Accordion("More settings", open=False):
                form.add("language", picker(list(LANGUAGES.items()), "", "Language"))
                form.add_the_rest()
    comparison, text = Comparison(app), source.text
    source.remember_in(form)
    inputs: set[Any] = {*source.inputs, *form.inputs, result.entry_id}

    def list_voices(visitor: Visitor, values: Values) -> Updates:
        spec = form.spec(values)
        note = _voice_note(spec, usable_voice(spec, visitor, values[voice]) in visitor.voices)
        return {voice: relisted(spec, visitor, values[voice], info=note)}

    def reopen_source(visitor: Visitor, entry: HistoryEntry) -> Updates:
        return {**source.show(visitor, entry.document(Speech).source), pieces: gr.update(visible=False)}

    def asked(visitor: Visitor, values: Values) -> SpeakRequest:
        """Nobody sits through a book while it is made."""
        if any(values[voice] in other.presets for other in catalogue.specs("speak")):
            # The list of voices follows a change of model only after the server's answer.
            values = {**values, voice: usable_voice(form.spec(values), visitor, values[voice])}
        read, earlier = source.read(visitor, values), values[result.entry_id] or None
        return SpeakRequest(text=read, live=isinstance(read, str), earlier=earlier, **form.fields(values))

    def prepare(visitor: Visitor, values: Values) -> Session:
        return speaking(app, visitor, asked(visitor, values))

    def with_model(model: str, visitor: Visitor, values: Values) -> Updates:
        return {
            form.model: model,
            voice: usable_voice(app.engine.choose("speak", model), visitor, values[voice]),
        }

    def prepare_with(model: str, visitor: Visitor, values: Values) -> Session:
        return prepare(visitor, {**values, **with_model(model, visitor, values)})

    def example_values(example: ExampleText, visitor: Visitor, values: Values) -> Updates:
        model = with_model(example.model, visitor, values) if example.model else {}
        return {**source.typed(example.text), **model}

    def prepare_example(example: ExampleText, visitor: Visitor, values: Values) -> Session:
        request = asked(visitor, {**values, **example_values(example, visitor, values)})
        return speaking(app, visitor, request, example.new_voice)

    def offer_example(name: str, example: ExampleText) -> None:
        def fill(request: gr.Request, values: Values) -> Updates:
            visitor = app.visitor(request)
            return {**source.show(visitor, ""), **example_values(example, visitor, values)}

        live.serve(app, [examples[name].click], partial(prepare_example, example), inputs, f"example_{name}")
        examples[name].click(fill, {voice}, [*source.outputs, form.model, voice], show_progress="hidden")

    def choose_new_voice(request: gr.Request, event: gr.EventData, values: Values) -> Updates:
        visitor, name = app.visitor(request), str(event.voice)
        return {voice: list_voices(visitor, {**values, voice: name})[voice] | {"value": name}}

    def prepare_sample(visitor: Visitor, values: Values) -> Session:
        """It is not kept, and leaves the result as it is."""
        language = voice_language(form.spec(values), values[voice] or None) or "en"
        fields: dict[str, Any] = {**form.fields(values), "language": language, "check": False}
        request = SpeakRequest(text=GREETINGS.get(language, COUNTING), **fields)
        return Session(
            lambda caller: speak(app.engine, request, replace(caller, keeps=False)),
            visitor,
            details={"amends": True},
        )

    @explained
    def show_preview(request: gr.Request, values: Values) -> Any:
        visitor = app.visitor(request)
        planned = preview(
            app.engine, wanted := asked(visitor, values), Caller(visitor), PREVIEW_PIECES
        ).result()
        return gr.update(value=_preview(planned, wanted), visible=True)

    def show_unfinished(request: gr.Request, values: Values) -> Any:
        """After a reload or a restart: the last speech, if it is of this text and has not reached its end."""
        visitor = app.visitor(request)
        with suppress(InputError):
            if not values[result.entry_id] and (read := source.read(visitor, values)):
                last = next(visitor.history.find("speech"), None)
                if isinstance(last, HistoryEntry) and last.state == "ended early":
                    return result.show(last) if last.document(Speech).source == read else gr.skip()
        return gr.skip()

    live.serve(app, [start.click, text.submit], prepare, inputs, "speak")
    live.serve(app, [hear.click], prepare_sample, form.inputs, "hear")
    for model, button in comparison.buttons.items():
        live.serve(app, [button.click], partial(prepare_with, model), inputs, f"speak_with_{model}")
    for name, example in EXAMPLES.items():
        offer_example(name, example)
    live.select(choose_new_voice, {form.model}, [voice], show_progress="hidden")
    show.click(show_preview, inputs, pieces, show_progress="hidden")
    app.memory.note_filled(upload.upload(source.open_file, upload, source.outputs, show_progress="minimal"))
    gr.on([text.focus, start.click, upload.upload], None, None, pieces, js=_HIDE)
    gr.on([text.change, app.memory.filled.change], None, text, [*examples.values()], js=_OFFER_EXAMPLES)
    form.follow(list_voices, [voice], [voice], voice.input)
    form.reopens("speech", result.show, result.outputs)
    app.on_open("speech", reopen_source, {*source.outputs, pieces})
    app.memory.filled.change(
        show_unfinished, {*source.inputs, result.entry_id}, result.outputs, show_progress="hidden"
    )
    app.memory.note_filled(result.voice_saved)  # which lists the voices again
    result.entry_id.change(comparison.refresh, result.entry_id, comparison.outputs, show_progress="hidden")


def _preview(planned: Plan, request: SpeakRequest) -> str:
    several = len({piece.speaker for piece in planned.pieces}) > 1
    rows = []
    for piece in planned.pieces[:PREVIEW_PIECES]:
        speaker = f"<b>{escape(piece.speaker or 'New voice')}</b> " if several else ""
        rows.append(f'<li dir="auto">{speaker}{escape(piece.text)}</li>')
    count = len(planned.pieces)
    seconds = sum(spoken_seconds(piece.text) / request.speed + piece.silence for piece in planned.pieces)
    summary = f"{count:,} piece{'s' * (count > 1)}, about {rough_duration(seconds)}"
    if count > PREVIEW_PIECES:
        seconds *= len(request.book.text) / sum(len(piece.typed) + 1 for piece in planned.pieces)
        summary = f"The first {PREVIEW_PIECES} pieces. All of it takes about {rough_duration(seconds)}"
    warnings = "".join(f'<p class="caution">{escape(notice.text)}</p>' for notice in planned.notices)
    return (
        f'<section class="card preview"><h3>What will be spoken <small>{summary}</small></h3>'
        f'{warnings}<ol tabindex="0">{"".join(rows)}</ol></section>'
    )
