"""The Talk tab: a live call."""

import base64
import secrets

import gradio as gr

from speech.jobs.narration.languages import voice_language
from speech.jobs.speak import SpeakRequest
from speech.jobs.talk import TalkRequest
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.options import DEFAULT_PERSONA
from speech.server.page import call
from speech.server.page.history import wav_bytes
from speech.server.page.session import Session
from speech.text.language import CODES
from ui import talk_chat
from ui.context import App, Updates, Values, explained
from ui.form import Form, part_picker
from ui.lists import picker
from ui.live import Live
from ui.memory import script
from ui.speak_examples import COUNTING, GREETINGS
from ui.talk_personas import Personas
from ui.voice_picker import relisted, voice_picker

_NO_TRANSCRIBER = ("Nothing (PersonaPlex only)", "none")
_TELL_PANEL = f"async (commands, patience) => {script('talk')}.follow({{ commands, patience }})"


def build(app: App) -> None:
    declared = TalkRequest.declared()

    def speaking(spec: catalogue.ModelSpec, synthesizer: str) -> catalogue.ModelSpec:
        return catalogue.find(synthesizer, "speak") if "synthesizer" in spec.options else spec

    with gr.Row(elem_classes="workspace"):
        with gr.Column(scale=3):
            panel = Live("talk", {"examples": call.EXAMPLES, "maxTyped": call.MAX_TYPED_CHARACTERS})
        with gr.Column(scale=2, elem_classes="settings"):
            form = Form(app, TalkRequest)
            personas = Personas(app, form)
            form.add("persona", gr.Textbox(DEFAULT_PERSONA, label="Instructions", lines=2, max_lines=8))
            first = form.first_spec and speaking(form.first_spec, declared["synthesizer"].default)
            voice = app.voice_pickers["Talk"] = form.add("voice", voice_picker(first))
            with gr.Row(elem_classes="chips") as hearing:
                hear = gr.Button("Hear this voice", size="sm")
                sample = gr.HTML(apply_default_css=False, elem_classes="bare", min_height=28)
            language = form.add("language", picker([("Any language", ""), *CODES.items()], "", "Talk in"))
            patience = form.add("patience")
            if not app.public:
                talk_chat.build(app, form)
            with gr.Accordion("More settings", open=False):
                form.add("greeting")
                synthesizer = form.add("synthesizer", part_picker("speak", declared["synthesizer"]))
                form.add("transcriber", part_picker("transcribe", declared["transcriber"], _NO_TRANSCRIBER))
                form.add_the_rest()
            with gr.Accordion("Save as a persona", open=False):
                personas.add_controls()
    takes_commands = gr.Checkbox(
        not form.first_spec or form.first_spec.turn_based, visible="hidden", container=False
    )

    def adapt(visitor: Visitor, values: Values) -> Updates:
        spec = form.spec(values)
        spoken = values[language] if "language" in spec.options else None
        speaker = speaking(spec, values[synthesizer])
        return {
            voice: relisted(speaker, visitor, values[voice], spoken),
            hearing: gr.update(visible=speaker.job == "speak"),
            takes_commands: spec.turn_based,
        }

    @explained
    def play_sample(request: gr.Request, model: str, name: str | None) -> str:
        code = voice_language(catalogue.find(model, "speak"), name or None) or "en"
        asked = SpeakRequest(
            text=GREETINGS.get(code, COUNTING), model=model, voice=name or None, language=code
        )
        audio = call.spoken(app.engine, asked, app.visitor(request))
        wav = base64.b64encode(wav_bytes(audio.pcm, audio.sample_rate)).decode()
        # The browser redraws, and so plays, only markup that differs from the last.
        return (
            f'<audio autoplay data-nonce="{secrets.token_hex(4)}" src="data:audio/wav;base64,{wav}"></audio>'
        )

    def prepare(visitor: Visitor, values: Values) -> Session:
        continues = values[panel].get("continues")
        request = TalkRequest(**form.fields(values), continues=str(continues) if continues else None)
        return call.call_session(app.engine, request, visitor)

    def reopen(entry: HistoryEntry) -> Updates:
        return {panel: panel.showing(entry, call.turn_messages(entry)) | {"continuable": _continuable(entry)}}

    hear.click(play_sample, [synthesizer, voice], sample, show_progress="minimal")
    personas.connect()
    call.serve_examples(app.engine, app.sessions)
    form.follow(
        adapt,
        [synthesizer, voice, language],
        [voice, hearing, takes_commands],
        synthesizer.change,
        language.change,
    )
    changes = [takes_commands.change, patience.change, app.memory.filled.change, app.tab.select]
    gr.on(changes, None, [takes_commands, patience], js=_TELL_PANEL)
    form.reopens("call", reopen, [panel])
    panel.listen(app, prepare, form.inputs, "talk")
    panel.select(None, None, form.model, js="() => 'cascade'")  # offered when a model is gated


def _continuable(entry: HistoryEntry) -> bool:
    """Format 1 names the model only by its title."""
    return any(
        entry.request.get("model") == model.name or entry.settings.get("model") == model.title
        for model in catalogue.specs("talk")
        if model.resumable
    )
