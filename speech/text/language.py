"""Which language a text is in."""

import threading
from functools import cache
from typing import Any

import regex

from speech.errors import InputError

UNKNOWN = "und"  # not the expected language, and nothing more is known
CODES = {  # of the languages that can be chosen by name
    "Arabic": "ar", "Chinese": "zh", "Dutch": "nl", "English": "en", "French": "fr", "German": "de",
    "Hindi": "hi", "Italian": "it", "Japanese": "ja", "Korean": "ko", "Polish": "pl", "Portuguese": "pt",
    "Russian": "ru", "Spanish": "es", "Swedish": "sv", "Turkish": "tr", "Ukrainian": "uk",
}  # fmt: skip

_LOADING = threading.Lock()
_SAMPLE_CHARACTERS = 2000
_PRIOR_ODDS = 12  # how much likelier than the prior another language must be
_PRIOR_ODDS_WITHOUT_NAMES = 2.5
_WEIGHTS = dict.fromkeys(("ar", "de", "en", "es", "fr", "hi", "it", "ja", "pt", "ru", "zh"), 3)  # widely read
_REGIONAL = {"an", "gl", "lb", "nn", "oc", "fy"}  # these would only take votes from a close neighbour

_MONTH_FIRST = ("US", "CA", "PH")
_CODE = regex.compile(r"([a-z]{2,3})(?:[-_][a-z0-9]{2,8})*")
# Addresses and tags
_NOT_PROSE = regex.compile(r"(?<!\S)[!-~]*?(?:@|\w\.[a-z]{2})[!-~]*|\[[\w-]+\]|\{[\w ]+\}|</?[a-z!][^<>]*>")
_LATIN = regex.compile(r"\p{Latin}+")
_NOT_LATIN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[^\P{L}\p{Latin}][^\W\d\p{Latin}]*")
_NAME = regex.compile(
    r"\b\p{Lu}\w+(?:(?:[ -]| d[aeiu] | v[ao]n )\p{Lu}\w+)+"
    r"|\b(?=\w*[À-ž])(?:\p{Lu}\w+(?= \p{Ll})|(?<=\p{Ll} )\p{Lu}\w+)"  # with an accent, beside other words
)
_JAPANESE = regex.compile(r"[\p{Hiragana}\p{Katakana}円駅県働込図気様歳広沢売読]")  # never written in Chinese


def language_code(language: str) -> str:
    """`de` for `de`, `de-AT` or `de_DE`."""
    if code := _CODE.fullmatch(language.strip().lower()):
        return str(code[1])
    raise InputError(f"{language!r} is not a language code. Give one such as en, de or ja.")


def writes_day_first(language: str | None) -> bool:
    """Whether 3/5 is the third of May where this is spoken, as for `en-GB`. Without a region it is not."""
    region = regex.search(r"(?i)^[a-z]{2,3}[-_]([a-z]{2})\b", language or "")
    return region is not None and region[1].upper() not in _MONTH_FIRST


def detect_language(text: str, prior: str | None = None) -> str | None:
    """A language code or `UNKNOWN`. The `prior` stands unless the text, names aside, speaks against it."""
    text = _NOT_PROSE.sub(" ", text[:_SAMPLE_CHARACTERS])
    is_latin = len(_LATIN.findall(text)) >= len(_NOT_LATIN.findall(text))
    text = (_NOT_LATIN if is_latin else _LATIN).sub("", text)
    if not any(map(str.isalpha, text)):
        return prior
    odds, expected = _odds(text), prior or "en"
    best = max(odds, key=odds.__getitem__)
    if best == "zh" and (prior == "ja" or _JAPANESE.search(text)):
        return "ja"
    if odds[best] > _PRIOR_ODDS * odds.get(expected, 0):
        rest = _odds(_NAME.sub("", text)) if is_latin else odds
        if rest[best] > _PRIOR_ODDS_WITHOUT_NAMES * rest.get(expected, 0):
            return best if odds[best] > sum(odds.values()) / 2 else UNKNOWN
    return expected if prior or (best == expected and odds[best] > 0.2) else None


def preload_detector() -> None:
    """Load its model in the background, so that the first text does not wait for it."""
    threading.Thread(target=_odds, args=("",), name="antiphon-languages", daemon=True).start()


def _odds(text: str) -> dict[str, float]:
    with _LOADING:
        identifier = _identifier()
    return {code: chance * _WEIGHTS.get(code, 1) for code, chance in identifier.rank(text)}


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # its model takes most of a second to load

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages([code for code in identifier.labels if len(code) == 2 and code not in _REGIONAL])
    return identifier


def is_english_word(word: str) -> bool:
    return word.lower().replace("’", "'") in _english_words()


@cache
def _english_words() -> frozenset[str]:
    from spellchecker import SpellChecker  # its word list takes a quarter of a second to load

    return frozenset(SpellChecker().word_frequency.keys())
