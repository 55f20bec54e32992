"""The list of voices in Talk and in Speak."""

from typing import Any

import gradio as gr

from speech.errors import InputError
from speech.library.visitors import Visitor
from speech.models.catalogue import Entry
from ui.lists import Choices, picker


def voice_picker(entry: Entry | None) -> gr.Dropdown:
    """With the presets of the model, if that is known yet. A further voice's name can be typed."""
    choices = [(preset, preset) for preset in entry.presets] if entry else []
    choices = choices or [("The model's own", "")]
    return picker(choices, choices[0][1], "Voice", typed=True)


def voice_choices(entry: Entry, visitor: Visitor) -> Choices:
    """A model's presets, the saved voices and its hub's suggestions, as values for `VoiceLibrary.resolve`."""
    likeness = "saved" if entry.large else "approximate voice match"
    saved = [(f"{voice.name} ({likeness})", voice.name) for voice in visitor.voices.list()]
    further = (
        [name for name in hub.SUGGESTIONS if name not in entry.presets] if (hub := entry.voice_hub) else []
    )
    choices = [(preset, preset) for preset in entry.presets] + saved + [(name, name) for name in further]
    return [("A new voice", ""), *choices] if entry.invents_voices else choices or [("None yet", "")]


def usable_voice(entry: Entry, visitor: Visitor, chosen: str | None) -> str:
    """This voice, under its present name, if the model can speak in it. Else the first on its list."""
    names = [name for _, name in voice_choices(entry, visitor)]
    name = visitor.voices.present_name(chosen) if chosen else ""
    return name if name in names or _in_hub(entry, name) else names[0]


def relisted(
    entry: Entry, visitor: Visitor, chosen: str | None, language: str | None = None, **more: Any
) -> dict[str, Any]:
    """The picker's update. It sets no value unless it must, since the user may be choosing one right now.

    A voice that speaks only another language gives way to one that speaks `language`.
    """
    usable, hub = usable_voice(entry, visitor, chosen), entry.voice_hub
    if language and hub and hub.language_of(usable) not in (None, language):
        names = (*entry.presets, *hub.SUGGESTIONS)
        usable = next((name for name in names if hub.language_of(name) == language), usable)
    if usable != chosen:
        more["value"] = usable
    return gr.update(choices=voice_choices(entry, visitor), **more)


def _in_hub(entry: Entry, name: str) -> bool:
    try:
        return bool(entry.voice_hub and entry.voice_hub.files(name))
    except InputError:
        return False
