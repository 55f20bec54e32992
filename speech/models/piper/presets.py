"""The names of Piper's published voices, and where each lies in their repository."""

import re

from speech.errors import InputError
from speech.models.presets import Preset, Presets

REPO = "rhasspy/piper-voices"
HIGH_VOICE, LOW_VOICE = "en_US-ljspeech-medium", "en_US-john-medium"

_NAME = re.compile(
    r"(?P<locale>(?P<language>[a-z]{2,3})_[A-Z]{2})-(?P<speaker>\w+)-(?P<quality>x_low|low|medium|high)"
)

# One voice to suggest for each language.
_SUGGESTIONS = (
    HIGH_VOICE,
    LOW_VOICE,
    "ar_JO-kareem-medium",
    "ca_ES-upc_ona-medium",
    "cs_CZ-jirka-medium",
    "da_DK-talesyntese-medium",
    "de_DE-thorsten-medium",
    "el_GR-rapunzelina-low",
    "es_ES-davefx-medium",
    "fa_IR-amir-medium",
    "fi_FI-harri-medium",
    "fr_FR-siwis-medium",
    "hi_IN-pratham-medium",
    "hu_HU-anna-medium",
    "it_IT-paola-medium",
    "nl_BE-nathalie-medium",
    "no_NO-talesyntese-medium",
    "pl_PL-gosia-medium",
    "pt_BR-faber-medium",
    "ro_RO-mihai-medium",
    "ru_RU-irina-medium",
    "sk_SK-lili-medium",
    "sv_SE-nst-medium",
    "tr_TR-dfki-medium",
    "uk_UA-ukrainian_tts-medium",
    "vi_VN-vais1000-medium",
    "zh_CN-huayan-medium",
)


def base_voice(low: bool) -> str:
    """The voice that a match starts from."""
    return LOW_VOICE if low else HIGH_VOICE


def files(name: str) -> tuple[str, str]:
    """A voice's settings and its network, as paths in the repository."""
    parts = _NAME.fullmatch(name)
    if parts is None:
        raise InputError(
            f"There is no voice named {name!r}. Piper takes a saved voice, {HIGH_VOICE}, {LOW_VOICE}, "
            f"or another voice of {REPO}."
        )
    network = "/".join([*parts.group("language", "locale", "speaker", "quality"), f"{name}.onnx"])
    return f"{network}.json", network


def language_warning(name: str, language: str | None) -> str | None:
    """What to tell the user if the voice does not speak the language."""
    if language is None or _language(language) == _language(name):
        return None
    other = next((voice for voice in _SUGGESTIONS if _language(voice) == _language(language)), None)
    advice = f"Choose the voice {other}" if other else "Try the model voxcpm2"
    return f"The voice {name} does not speak {language!r} and will mispronounce it. {advice}."


def _language(code: str) -> str:
    return re.split("[-_]", code)[0].lower()


def _preset(name: str) -> Preset:
    further = () if name in (HIGH_VOICE, LOW_VOICE) else files(name)
    return Preset(name, name.split("-")[1].replace("_", " ").title(), _language(name), further)


class _Voices(Presets):
    def find(self, name: str) -> Preset | None:
        return _preset(name) if _NAME.fullmatch(name) else None


VOICES = _Voices(tuple(map(_preset, _SUGGESTIONS)))
