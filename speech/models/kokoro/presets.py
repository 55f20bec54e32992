"""Kokoro's voices, and the files of its repository.

A name starts with a letter for the language and one for the sex. The Japanese and Chinese voices are left out:
they were trained on phonemes that eSpeak does not give.
"""

from speech.models.presets import Preset, Presets

WEIGHTS, TOKENIZER = "onnx/model.onnx", "tokenizer.json"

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
# voice's first use would double the time to first audio. Within a language, the makers' best-graded come first.
GAINS_DB = {
    "af_heart": 0, "af_bella": 0, "af_nicole": 0, "af_aoede": 0, "af_kore": 0, "af_sarah": 0, "am_michael": 0, "am_fenrir": 0, "am_puck": 0, "af_alloy": 0, "af_nova": 0, "af_sky": 0, "af_jessica": 0, "af_river": 0, "am_echo": 0, "am_eric": 0, "am_liam": 0, "am_onyx": 0, "am_santa": 0, "am_adam": 0, "bf_emma": 0, "bf_isabella": 0, "bm_george": 0, "bm_fable": 0, "bm_lewis": 0, "bf_alice": 0, "bf_lily": 0, "bm_daniel": 0, "ef_dora": 0, "em_alex": 0, "em_santa": 0, "ff_siwis": 0, "hf_alpha": 0, "hf_beta": 0, "hm_omega": 0, "hm_psi": 0, "if_sara": 0, "im_nicola": 0, "pf_dora": 0, "pm_alex": 0, "pm_santa": 0,
}  # fmt: skip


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
