"""The Speak tab: the text, its voice and settings, and the panel in which speech is made and edited."""

import gradio as gr

from speech.jobs.speak import SpeakRequest
from speech.library.visitors import Visitor
from speech.models.spec import ModelSpec
from speech.server.page import speech
from speech.text.language import CODES, preload_detector
from ui.context import App, Updates, Values
from ui.form import Form
from ui.layout import Layout
from ui.lists import picker
from ui.speak_examples import EXAMPLES
from ui.speak_words import PronunciationList
from ui.voice_picker import relisted, voice_choices, voice_picker
from ui.widget import Widget

LANGUAGES = {"Detect it": "", **CODES}
_PLACEHOLDER = (
    "Type or paste anything from a word to a chapter, or open a book.\n"
    "[pause 500ms] makes a pause. A line that starts with a voice's name and a colon switches to that voice."
)


def build(app: App) -> None:
    preload_detector()

    def model_in_use(visitor: Visitor, values: Values) -> ModelSpec:
        return speech.model_of(app.engine, visitor, values[voice], values[form.model])[0]

    layout = Layout()
    with layout.more:
        form = Form(app, SpeakRequest, model_in_use)
        form.add("language", picker(list(LANGUAGES.items()), "", "Language"))
    with layout.top:
        voice = form.add("voice", voice_picker(form.first_spec))
    with layout.main:
        text = gr.Textbox(
            label="Text",
            show_label=False,
            placeholder=_PLACEHOLDER,
            lines=4,
            max_lines=6,
            autoscroll=False,
            elem_classes="draft",
        )
        app.share("text", text)
        panel = Widget("speech", {"examples": EXAMPLES}, opens="speech")
    with layout.side:
        with gr.Row(elem_classes="chips"):
            hear = gr.Button("Hear this voice", size="sm")
        form.add("style")
        form.add("speed")
        PronunciationList(app)
    with layout.more:
        form.add_the_rest()

    def list_voices(visitor: Visitor, values: Values) -> Updates:
        spec = model_in_use(visitor, values)
        note = _voice_note(spec, bool(values[voice]) and values[voice] in visitor.voices)
        if values[form.model] not in ("", None, spec.name):
            note = f"This voice is spoken by {spec.title}, and not by the model under More."
        choices = voice_choices(None, visitor)
        return {voice: relisted(spec, visitor, values[voice], info=note), panel: {"voices": choices}}

    form.follow(list_voices, [voice], [voice, panel], voice.change)
    panel.call(text.submit, "speak")
    panel.call(hear.click, "hearVoice")


def _voice_note(spec: ModelSpec, is_saved: bool) -> str:
    if is_saved and spec.clones:
        return f"Cloned from the saved clip by {spec.title}."
    if is_saved:
        return "An approximate voice match: the clip's pitch and timbre, with Piper's accent."
    if spec.invents_voices:
        return "Describe it under Style. It holds for the whole text, and can be saved afterwards."
    return "" if spec.voices.listed else "Save one in the Voices tab first."
