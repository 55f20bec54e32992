"""The Talk tab: a live call, and the settings of the next one."""

from collections.abc import Iterable
from dataclasses import replace

import gradio as gr

from speech.jobs.talk import TalkRequest
from speech.library.personas import Persona, built_in
from speech.library.visitors import Visitor
from speech.models.options import DEFAULT_PERSONA
from speech.server.page import call, call_setup
from speech.text import books
from speech.text.language import CODES
from ui import talk_chat
from ui.context import App, Updates, Values
from ui.form import Form, part_picker
from ui.layout import Layout
from ui.lists import Choices, picker
from ui.voice_picker import relisted, voice_picker
from ui.widget import Widget

_OWN_MODEL = ("The voice's own", "")
_TRANSCRIBERS = (("The best light model here", "auto"), ("Nothing (PersonaPlex only)", "none"))


def build(app: App) -> None:
    declared, layout = TalkRequest.declared(), Layout()
    with layout.top:
        form = Form(app, TalkRequest)
        personas = picker(_persona_choices(built_in()), built_in()[0].name, "Persona")
        app.share("chosen_persona", personas, remembered=False)
        speaker = form.first_spec and call_setup.speaker_of(form.first_spec, None)
        voice = form.add("voice", voice_picker(speaker))
    with layout.main:
        Widget("talk", {"examples": call.EXAMPLES, "maxTyped": call.MAX_TYPED_CHARACTERS}, opens="call")
    with layout.side:
        talk_chat.build(app, form)
        form.add("language", picker([("Any language", ""), *CODES.items()], "", "Talk in"))
        form.add("persona", gr.Textbox(DEFAULT_PERSONA, label="Instructions", lines=2, max_lines=8))
        constants = {
            "suffixes": books.SUFFIXES,
            "persona": personas.value,
            "sampleSeconds": call_setup.SAMPLE_SECONDS,
        }
        setup = Widget("call_setup", constants, events=["personas"])
    with layout.more:
        form.add("patience")
        form.add("greeting")
        synthesizer = form.add(
            "synthesizer", part_picker("speak", replace(declared["synthesizer"], default=""), _OWN_MODEL)
        )
        form.add("transcriber", part_picker("transcribe", declared["transcriber"], *_TRANSCRIBERS))
        form.add_the_rest()

    def list_voices(visitor: Visitor, values: Values) -> Updates:
        speaker = call_setup.speaker_of(form.spec(values), values[synthesizer])
        return {voice: relisted(speaker, visitor, values[voice])}

    def list_personas(visitor: Visitor, values: Values) -> Updates:
        return {personas: gr.update(choices=_persona_choices(visitor.personas.list()))}

    form.follow(list_voices, [synthesizer, voice], [voice], synthesizer.change)
    app.on([*app.shown, setup.personas], list_personas, [], [personas])


def _persona_choices(personas: Iterable[Persona]) -> Choices:
    """The last is shown while the settings are no persona's."""
    return [*((persona.name, persona.name) for persona in personas), ("Your own", "")]
