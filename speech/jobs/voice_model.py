"""Which speech model speaks in a voice."""

from speech.audio.clip import AudioSource
from speech.engine import Engine
from speech.engine.fit import downloaded
from speech.library.voices import VoiceLibrary
from speech.models import catalogue
from speech.models.options import Voice
from speech.models.spec import ModelSpec


def model_for_voice(
    engine: Engine,
    voices: VoiceLibrary,
    voice: Voice | AudioSource,
    model: str | None = None,
    default: ModelSpec | None = None,
) -> ModelSpec:
    """`model` if it is given, else the model of a preset, else the best at hand for a saved voice or a clip.

    `default` speaks when there is no voice. It is the engine's, unless the caller needs a light one. Blocks.
    """
    if model:
        return catalogue.find(model, "speak")
    if isinstance(voice, str) and voice not in voices:
        return catalogue.model_of_preset(voice, "speak") or default or engine.default("speak")
    default = default or engine.default("speak")
    if voice is None or default.clones:
        return default
    light = [spec for spec in catalogue.specs("speak") if not spec.large]
    cloning = (spec for spec in light if spec.clones and downloaded(spec, engine.settings))
    return next(cloning, None) or next(spec for spec in light if spec.matches_voices)
