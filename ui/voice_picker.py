"""The list of voices in Talk and in Speak."""

from typing import Any

import gradio as gr

from speech.library.visitors import Visitor
from speech.models.catalogue import ModelSpec
from ui.lists import Choices, picker


def voice_picker(spec: ModelSpec | None) -> gr.Dropdown:
    """With the presets of the model, if that is known yet. A further voice's name can be typed."""
    choices = [(preset, preset) for preset in spec.presets] if spec else []
    choices = choices or [("The model's own", "")]
    return picker(choices, choices[0][1], "Voice", typed=True)


def voice_choices(spec: ModelSpec, visitor: Visitor) -> Choices:
    """A model's presets, the saved voices and its hub's suggestions, as values for `VoiceLibrary.resolve`."""
    likeness = "saved" if spec.clones else "approximate voice match"
    saved = [(f"{voice.name} ({likeness})", voice.name) for voice in visitor.voices.list()]
    further = [preset.name for preset in spec.voices.listed if preset.files]
    choices = [(preset, preset) for preset in spec.presets] + saved + [(name, name) for name in further]
    return [("A new voice", ""), *choices] if spec.invents_voices else choices or [("None yet", "")]


def usable_voice(spec: ModelSpec, visitor: Visitor, chosen: str | None) -> str:
    """This voice, under its present name, if the model can speak in it. Else the first on its list."""
    names = [name for _, name in voice_choices(spec, visitor)]
    name = visitor.voices.present_name(chosen) if chosen else ""
    return name if name in names or spec.voices.find(name) else names[0]


def relisted(
    spec: ModelSpec, visitor: Visitor, chosen: str | None, language: str | None = None, **more: Any
) -> dict[str, Any]:
    """The picker's update. It sets no value unless it must, since the user may be choosing one right now.

    A voice that speaks only another language gives way to one that speaks `language`.
    """
    usable = usable_voice(spec, visitor, chosen)
    if (native := spec.voices.speaking(language)) and spec.voices.language_of(usable) not in (None, language):
        usable = native.name
    if usable != chosen:
        more["value"] = usable
    return gr.update(choices=voice_choices(spec, visitor), **more)
