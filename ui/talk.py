"""The Talk tab: a live call."""

import tomllib
from collections.abc import Sequence
from typing import Any

import gradio as gr

from assets import ASSETS
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.catalogue import Entry
from speech.models.options import DEFAULT_PERSONA, MAX_TOP_K, Sampling, TalkOptions
from speech.server.page.call import Call
from ui.context import App, voice_choices
from ui.live import Live

PERSONAS = {"Assistant": DEFAULT_PERSONA, **tomllib.loads((ASSETS / "personas.toml").read_text("utf-8"))}
DEFAULTS = TalkOptions()


def build(app: App) -> None:
    with gr.Row(elem_classes="workspace"):
        with gr.Column(scale=3):
            panel = Live("talk")
        with gr.Column(scale=2, elem_classes="settings"):
            model = app.model_picker("talk")
            voice = gr.Dropdown(label="Voice", allow_custom_value=True, interactive=True)
            preset = gr.Dropdown(list(PERSONAS), label="Persona", filterable=False)
            persona = gr.Textbox(DEFAULT_PERSONA, label="Instructions", lines=3, max_lines=8)
            with gr.Accordion("More settings", open=False):
                controls = _controls()
    every_control = [control for group in controls.values() for control in group]
    synthesizer = controls["synthesizer"][0]

    def show_controls(name: str | None) -> list[Any]:
        offered = app.entry("talk", name).controls
        return [gr.update(visible=field in offered) for field, group in controls.items() for _ in group]

    def list_voices(request: gr.Request, name: str | None, speaker: str, chosen: str | None) -> gr.Dropdown:
        choices = voice_choices(_speaking_model(app.entry("talk", name), speaker), app.visitor(request))
        values = [value for _, value in choices]
        return gr.Dropdown(choices, value=chosen if chosen in values else next(iter(values), None))

    def prepare(visitor: Visitor, name: str | None, voice_name: str | None, text: str, *values: Any) -> Call:
        entry = app.entry("talk", name)
        chosen = _fields(entry, controls, values)
        options = TalkOptions(text, visitor.voices.resolve(voice_name), **chosen)
        shown = {field: _shown(value) for field, value in chosen.items()}
        settings = {"model": entry.title, "voice": voice_name, "persona": text, **shown}
        return Call(app.engine, entry.name, options, visitor.history, settings)

    preset.input(PERSONAS.get, preset, persona, show_progress="hidden", api_name="persona")
    model.change(show_controls, model, every_control, show_progress="hidden")
    voice_inputs = [model, synthesizer, voice]
    gr.on([model.change, synthesizer.change], list_voices, voice_inputs, voice, show_progress="hidden")
    app.on_show(list_voices, voice_inputs, voice)
    panel.serve(app, [panel.submit], prepare, [model, voice, persona, *every_control])
    panel.select(lambda: "cascade", None, model, show_progress="hidden")  # offered when a model is gated


def _controls() -> dict[str, Sequence[Any]]:
    """The components for each field of `TalkOptions` that a catalogue entry may name."""
    return {
        "synthesizer": [_part_picker("speak", DEFAULTS.synthesizer, "Speaks with")],
        "transcriber": [_part_picker("transcribe", DEFAULTS.transcriber, "Writes your words with")],
        "text_sampling": _sampling("Text", DEFAULTS.text_sampling),
        "audio_sampling": _sampling("Audio", DEFAULTS.audio_sampling),
        "seed": [gr.Number(None, label="Seed", precision=0, placeholder="Random")],
        "restore_prompt": [
            gr.Checkbox(DEFAULTS.restore_prompt, label="Keep voice and persona in long calls")
        ],
        "interruptible": [gr.Checkbox(DEFAULTS.interruptible, label="Stop speaking when I speak")],
    }


def _part_picker(job: catalogue.Job, default: str | None, label: str) -> gr.Dropdown:
    choices = [(entry.title, entry.name) for entry in catalogue.entries(job)]
    return gr.Dropdown(choices, value=default, label=label, filterable=False)


def _sampling(kind: str, default: Sampling) -> list[gr.Slider]:
    return [
        gr.Slider(0, 2, default.temperature, step=0.05, label=f"{kind} temperature"),
        gr.Slider(1, MAX_TOP_K, default.top_k, step=1, label=f"{kind} top-k"),
    ]


def _fields(entry: Entry, controls: dict[str, Sequence[Any]], values: Sequence[Any]) -> dict[str, Any]:
    """The options that this model has, from the values of all the controls in their order."""
    remaining = iter(values)
    groups = {field: [next(remaining) for _ in group] for field, group in controls.items()}
    return {
        field: Sampling(*group) if field.endswith("_sampling") else group[0]
        for field, group in groups.items()
        if field in entry.controls
    }


def _shown(value: Any) -> Any:
    return f"temperature {value.temperature}, top-k {value.top_k}" if isinstance(value, Sampling) else value


def _speaking_model(entry: Entry, synthesizer: str) -> Entry:
    return catalogue.find(synthesizer, "speak") if "synthesizer" in entry.controls else entry
