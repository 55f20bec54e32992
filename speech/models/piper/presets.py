"""The names of Piper's published voices, and where each lies in their repository."""

import re

from speech.errors import InputError
from speech.models.presets import Preset, Presets

REPO = "rhasspy/piper-voices"
HIGH_VOICE, LOW_VOICE = "en_US-ljspeech-medium", "en_US-john-medium"

_NAME = re.compile(
    r"(?P<locale>(?P<language>[a-z]{2,3})_[A-Z]{2})-(?P<speaker>\w+)-(?P<quality>x_low|low|medium|high)"
)

# The voices to list, with their labels and descriptions: English, and one for each other language.
_LISTED = {
    HIGH_VOICE: ("Linda", "American English, female"),
    LOW_VOICE: ("John", "American English, male"),
    "ar_JO-kareem-medium": ("Kareem", "Arabic"),
    "ca_ES-upc_ona-medium": ("Ona", "Catalan"),
    "cs_CZ-jirka-medium": ("Jirka", "Czech"),
    "da_DK-talesyntese-medium": ("Dansk", "Danish"),
    "de_DE-thorsten-medium": ("Thorsten", "German"),
    "el_GR-rapunzelina-low": ("Rapunzelina", "Greek"),
    "es_ES-davefx-medium": ("Dave", "Spanish"),
    "fa_IR-amir-medium": ("Amir", "Persian"),
    "fi_FI-harri-medium": ("Harri", "Finnish"),
    "fr_FR-siwis-medium": ("Siwis", "French"),
    "hi_IN-pratham-medium": ("Pratham", "Hindi"),
    "hu_HU-anna-medium": ("Anna", "Hungarian"),
    "it_IT-paola-medium": ("Paola", "Italian"),
    "nl_BE-nathalie-medium": ("Nathalie", "Dutch"),
    "no_NO-talesyntese-medium": ("Norsk", "Norwegian"),
    "pl_PL-gosia-medium": ("Gosia", "Polish"),
    "pt_BR-faber-medium": ("Faber", "Brazilian Portuguese"),
    "ro_RO-mihai-medium": ("Mihai", "Romanian"),
    "ru_RU-irina-medium": ("Irina", "Russian"),
    "sk_SK-lili-medium": ("Lili", "Slovak"),
    "sv_SE-nst-medium": ("Svenska", "Swedish"),
    "tr_TR-dfki-medium": ("Türkçe", "Turkish"),
    "uk_UA-ukrainian_tts-medium": ("Українська", "Ukrainian"),
    "vi_VN-vais1000-medium": ("Tiếng Việt", "Vietnamese"),
    "zh_CN-huayan-medium": ("Huayan", "Chinese"),
}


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


def _preset(name: str) -> Preset:
    further = () if name in (HIGH_VOICE, LOW_VOICE) else files(name)
    locale, speaker, _ = name.replace("_", " ").split("-")
    locale = locale.replace(" ", "-")
    label, description = _LISTED.get(name, (speaker.title(), locale))
    return Preset(name, label, locale.split("-")[0], further, description, locale)


class _Voices(Presets):
    def find(self, name: str) -> Preset | None:
        return _preset(name) if _NAME.fullmatch(name) else None


VOICES = _Voices(tuple(map(_preset, _LISTED)))
