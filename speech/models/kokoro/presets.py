"""Kokoro's voices, and the files of its repository.

A name starts with a letter for the language and one for the sex. The Japanese and Chinese voices are left
out: they were trained on phonemes that eSpeak does not give.
"""

from speech.models.presets import Preset, Presets
from speech.runtime import machine

WEIGHTS, TOKENIZER = "onnx/model.onnx", "tokenizer.json"
COST = 1.0  # seconds of work for a second of speech, on the reference core

_LANGUAGES = {  # the locale, its name, and eSpeak's voice
    "a": ("en-US", "American English", "en-us"),
    "b": ("en-GB", "British English", "en"),
    "e": ("es-ES", "Spanish", "es"),
    "f": ("fr-FR", "French", "fr"),
    "h": ("hi-IN", "Hindi", "hi"),
    "i": ("it-IT", "Italian", "it"),
    "p": ("pt-BR", "Brazilian Portuguese", "pt-br"),
}

# What brings each voice to the common loudness, from `python -m benchmarks.kokoro --gains`. Measuring it on a
# voice's first use would double the time to first audio. The makers' best-graded voices come first.
GAINS_DB = {
    "af_heart": 2.3, "af_bella": 1.5, "af_nicole": -0.3, "af_aoede": -3.7, "af_kore": -2.4, "af_sarah": 0.2,
    "am_michael": 2.3, "am_fenrir": -1.5, "am_puck": -2.9, "af_alloy": 0.0, "af_nova": 4.7, "af_sky": 2.3,
    "af_jessica": 0.6, "af_river": -0.3, "am_echo": 0.5, "am_eric": -0.3, "am_liam": 0.4, "am_onyx": 0.1,
    "am_santa": 1.6, "am_adam": -2.7, "bf_emma": -1.0, "bf_isabella": -3.7, "bm_george": -0.1,
    "bm_fable": 2.5, "bm_lewis": 2.0, "bf_alice": -0.7, "bf_lily": -0.4, "bm_daniel": 0.3, "ef_dora": 1.9,
    "em_alex": 1.4, "em_santa": 1.9, "ff_siwis": -2.2, "hf_alpha": -5.9, "hf_beta": -4.1, "hm_omega": -5.3,
    "hm_psi": -3.6, "if_sara": -7.5, "im_nicola": -2.4, "pf_dora": 2.5, "pm_alex": 1.8, "pm_santa": 2.1,
}  # fmt: skip


def is_fast_here() -> bool:
    """Whether it runs at twice real time, so that speech plays without gaps beside other work."""
    return COST / machine.speed() <= 0.5


def file_of(name: str) -> str:
    return f"voices/{name}.bin"


def espeak_voice(name: str) -> str:
    return _LANGUAGES[name[0]][2]


def _preset(name: str) -> Preset:
    locale, language, _ = _LANGUAGES[name[0]]
    description = f"{language}, {'female' if name[1] == 'f' else 'male'}"
    return Preset(name, name[3:].title(), locale[:2], description=description, locale=locale)


VOICES = Presets(tuple(map(_preset, GAINS_DB)))
FILES = (TOKENIZER, *map(file_of, GAINS_DB), WEIGHTS)
