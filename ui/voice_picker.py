"""The list of voices in Talk and in Speak. A value is a preset's name or a saved voice's id."""

from typing import Any

import gradio as gr

from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.presets import Preset
from speech.models.spec import ModelSpec
from ui.lists import Choices, picker


def voice_picker(spec: ModelSpec | None) -> gr.Dropdown:
    """Typing filters the list, and can give a preset that is not listed."""
    return picker([_default_choice(spec)], "", "Voice", typed=True)


def voice_choices(spec: ModelSpec | None, visitor: Visitor) -> Choices:
    """The saved voices and the presets that a model can use. Without a model, those of all speech models."""
    specs = [spec] if spec else catalogue.specs("speak")
    takes_clips = any(each.clones or each.matches_voices or each.job == "talk" for each in specs)
    saved = [(f"{voice.name} (saved)", voice.id) for voice in visitor.voices.list()] if takes_clips else []
    presets = [(each, preset) for each in specs for preset in each.voices.listed]
    presets.sort(
        key=lambda pair: "" if pair[1].language in ("en", None) else pair[1].description.split(",")[0]
    )
    return [*saved, *((_label(preset, None if spec else each), preset.name) for each, preset in presets)]


def relisted(spec: ModelSpec, visitor: Visitor, chosen: str | None, **more: Any) -> dict[str, Any]:
    """The picker's update, where `spec` speaks if no voice is chosen. A voice of any speech model is offered.

    The choice is never replaced. A voice that is deleted or unknown stays, and using it gives an error.
    """
    offered = voice_choices(None if spec.job == "speak" else spec, visitor)
    choices = [_default_choice(None if chosen else spec), *offered]
    if chosen and (voice := visitor.voices.id_of(chosen)) not in [value for _, value in choices]:
        choices.append((visitor.voices.name_of(voice), chosen))
    elif chosen and voice != chosen:  # a name, from before voices had ids
        more["value"] = voice
    return gr.update(choices=choices, **more)


def _default_choice(spec: ModelSpec | None) -> tuple[str, str]:
    if spec and spec.voices.listed:
        return f"Default ({spec.voices.listed[0].label})", ""
    return "A new voice" if spec and spec.invents_voices else "Default", ""


def _label(preset: Preset, spec: ModelSpec | None) -> str:
    return " · ".join(filter(None, (preset.label, preset.description, spec.title if spec else "")))
