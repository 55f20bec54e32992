"""The Talk tab: a live call."""

import tomllib
from functools import partial

import gradio as gr

from assets import ASSETS
from speech.jobs.talk import TalkRequest, talk
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.options import DEFAULT_PERSONA
from speech.server.page.session import Session, TurnView
from ui.context import App, voice_choices
from ui.form import Form, Values, part_picker
from ui.live import Live

PERSONAS = {"Assistant": DEFAULT_PERSONA, **tomllib.loads((ASSETS / "personas.toml").read_text("utf-8"))}


def build(app: App) -> None:
    declared = TalkRequest.declared()
    with gr.Row(elem_classes="workspace"):
        with gr.Column(scale=3):
            panel = Live("talk")
        with gr.Column(scale=2, elem_classes="settings"):
            form = Form(app, TalkRequest)
            voice = form.add("voice", gr.Dropdown(label="Voice", allow_custom_value=True, interactive=True))
            preset = gr.Dropdown(list(PERSONAS), label="Persona", filterable=False)
            persona = form.add(
                "persona", gr.Textbox(DEFAULT_PERSONA, label="Instructions", lines=3, max_lines=8)
            )
            with gr.Accordion("More settings", open=False):
                synthesizer = form.add("synthesizer", part_picker("speak", declared["synthesizer"]))
                form.add("transcriber", part_picker("transcribe", declared["transcriber"]))
                form.add_the_rest()

    def list_voices(request: gr.Request, model: str | None, speaker: str, chosen: str | None) -> gr.Dropdown:
        entry = app.engine.choose("talk", model)
        speaking = catalogue.find(speaker, "speak") if "synthesizer" in entry.controls else entry
        choices = voice_choices(speaking, app.visitor(request))
        values = [value for _, value in choices]
        return gr.Dropdown(choices, value=chosen if chosen in values else next(iter(values), None))

    def prepare(visitor: Visitor, values: Values) -> Session:
        request = TalkRequest(**form.fields(values))
        return Session(partial(talk, app.engine, request), visitor, TurnView(), listens=True)

    preset.input(PERSONAS.get, preset, persona, show_progress="hidden", api_name="persona")
    voice_inputs = [form.model, synthesizer, voice]
    gr.on([form.model.change, synthesizer.change], list_voices, voice_inputs, voice, show_progress="hidden")
    app.on_show(list_voices, voice_inputs, voice)
    panel.serve(app, [panel.submit], prepare, form.inputs)
    panel.select(lambda: "cascade", None, form.model, show_progress="hidden")  # offered when a model is gated
