"""From text to the symbols that Kokoro was trained on: those of misaki, which differ from eSpeak's IPA."""

import re
from collections.abc import Iterator
from functools import cache

from piper import PhonemeType, PiperConfig, PiperVoice

MAX_PHONEMES = 300  # in one run. The limit is 510, but the voices rush long before it

_AFFRICATES = {"dʒ": "ʤ", "tʃ": "ʧ"}
_DIPHTHONGS = {"aɪ": "I", "aʊ": "W", "eɪ": "A", "ɔɪ": "Y"}
_ENGLISH = _AFFRICATES | _DIPHTHONGS | {
    "ʔn\u0329": "tᵊn", "ʔˌn\u0329": "tᵊn", "n\u0329": "ᵊn", "l\u0329": "ᵊl", "ʔ": "t", "ɾ": "T", "r": "ɹ",
    "ɚ": "əɹ", "ɚɹ": "əɹ", "e": "A", "o": "ɔ", "x": "k", "ç": "k", "ɬ": "l", "ʲ": "", "\u0303": "",
}  # fmt: skip
_SYMBOLS = {  # by eSpeak voice
    "en-us": _ENGLISH | {"oʊ": "O", "ɜː": "ɜɹ", "ɜːɹ": "ɜɹ", "ɪə": "iə", "ː": ""},
    "en": _ENGLISH | {"əʊ": "Q", "eə": "ɛː", "iə": "ɪə"},
}
_OTHER_SYMBOLS = _AFFRICATES | _DIPHTHONGS | {"dz": "ʣ", "ts": "ʦ", "oʊ": "O"}
_ELLIPSIS = re.compile(r"\.{2,}|…")
_CLAUSE_END = re.compile(r".*[,;:] ")


def sentences(text: str, espeak_voice: str) -> Iterator[str]:
    """The phonemes of each sentence. A very long one is split after a clause, or else after a word."""
    symbols = _SYMBOLS.get(espeak_voice, _OTHER_SYMBOLS)
    longest_first = re.compile("|".join(sorted(symbols, key=len, reverse=True)))
    # eSpeak gives no mark and no space for an ellipsis, and takes [[...]] for phonemes.
    text = re.sub(r"\[+", "[", _ELLIPSIS.sub("; ", text.replace("\0", " ")))
    for sentence in _espeak(espeak_voice).phonemize(text):
        rest = longest_first.sub(lambda found: symbols[found[0]], "".join(sentence)).strip()
        while len(rest) > MAX_PHONEMES:
            clause = _CLAUSE_END.match(rest, MAX_PHONEMES // 3, MAX_PHONEMES)
            cut = clause.end() if clause else rest.rfind(" ", 0, MAX_PHONEMES) + 1 or MAX_PHONEMES
            yield rest[:cut].strip()
            rest = rest[cut:]
        if any(map(str.isalpha, rest)):
            yield rest


@cache
def _espeak(voice: str) -> PiperVoice:
    """A voice without a network. It holds the process-wide lock that eSpeak needs."""
    return PiperVoice(None, PiperConfig(0, 1, 0, voice, {}, PhonemeType.ESPEAK))
