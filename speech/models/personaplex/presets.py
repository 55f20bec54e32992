"""The 18 voices in `voices.tgz`. NVIDIA describes NAT as natural and conversational, and VAR as varied."""

from speech.models.presets import Preset, Presets

_KINDS = {"NAT": ("Natural", 4), "VAR": ("Varied", 5)}
DEFAULT = "NATF2"

_ALL = [
    Preset(f"{kind}{letter}{number}", f"{style} {sex} {number + 1}")
    for kind, (style, count) in _KINDS.items()
    for letter, sex in (("F", "female"), ("M", "male"))
    for number in range(count)
]
VOICES = Presets(tuple(sorted(_ALL, key=lambda preset: preset.name != DEFAULT)))
