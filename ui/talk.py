"""The Talk tab: a live call."""

import json
import tomllib
from functools import partial

import gradio as gr

from assets import ASSETS
from speech.jobs.talk import TalkRequest, talk
from speech.library.documents.call import Call
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.options import DEFAULT_PERSONA
from speech.server.page.session import Session, TurnView, turn_message
from ui.context import App, Updates, Values
from ui.form import Form, part_picker
from ui.lists import picker
from ui.live import Live
from ui.voice_picker import relisted, voice_picker

PERSONAS = {"Assistant": DEFAULT_PERSONA, **tomllib.loads((ASSETS / "personas.toml").read_text("utf-8"))}
OWN_PERSONA = "Your own"
# Gradio counts leaving a list as input. That erases no edit, since the list then names no preset.
_TEXTS = json.dumps(PERSONAS)
_INSTRUCTIONS = f"(name, text) => ({_TEXTS})[name] ?? text"
_PRESET = f"(text) => Object.entries({_TEXTS}).find(([, own]) => own === text)?.[0] ?? '{OWN_PERSONA}'"


def build(app: App) -> None:
    declared = TalkRequest.declared()

    def speaking(entry: catalogue.Entry, synthesizer: str) -> catalogue.Entry:
        return catalogue.find(synthesizer, "speak") if "synthesizer" in entry.controls else entry

    with gr.Row(elem_classes="workspace"):
        with gr.Column(scale=3):
            panel = Live("talk")
        with gr.Column(scale=2, elem_classes="settings"):
            form = Form(app, TalkRequest)
            first = form.first_entry and speaking(form.first_entry, declared["synthesizer"].default)
            voice = form.add("voice", voice_picker(first))
            preset = picker([(name, name) for name in (*PERSONAS, OWN_PERSONA)], "Assistant", "Persona")
            persona = form.add(
                "persona", gr.Textbox(DEFAULT_PERSONA, label="Instructions", lines=3, max_lines=8)
            )
            with gr.Accordion("More settings", open=False):
                synthesizer = form.add("synthesizer", part_picker("speak", declared["synthesizer"]))
                form.add("transcriber", part_picker("transcribe", declared["transcriber"]))
                form.add_the_rest()

    def list_voices(visitor: Visitor, values: Values) -> Updates:
        return {voice: relisted(speaking(form.entry(values), values[synthesizer]), visitor, values[voice])}

    def prepare(visitor: Visitor, values: Values) -> Session:
        request = TalkRequest(**form.fields(values))
        return Session(partial(talk, app.engine, request), visitor, TurnView(), listens=True)

    def reopen(entry: HistoryEntry) -> Updates:
        return {panel: panel.showing(entry, map(turn_message, entry.document(Call).turns))}

    preset.input(None, [preset, persona], persona, js=_INSTRUCTIONS)
    gr.on([persona.change, app.memory.filled.change], None, persona, preset, js=_PRESET)
    form.follow(list_voices, [synthesizer, voice], [voice], synthesizer.change)
    form.reopens("call", reopen, [panel])
    panel.listen(app, prepare, form.inputs, "talk")
    panel.select(None, None, form.model, js="() => 'cascade'")  # offered when a model is gated
