"""Checks what a chat model wrote against what was said."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate

import regex

from speech.minutes.sentences import Sentence
from speech.text.keywords import keywords

MIN_QUOTE_WORDS = 3
NEARBY = 2  # sentences on either side of a quote, with which an item must share a keyword

_TOKEN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{M}\d]+")
_NUMBER_OR_WORD = regex.compile(r"\d+(?:,\d{3})*(?:\.\d+)?|\p{L}+|[^\s-]")
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
)
_NUMBERS = {
    **{word: value for value, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())},
    **{
        f"{stem}ty": 10 * tens
        for tens, stem in enumerate(regex.split(" ", "twen thir for fif six seven eigh nine"), 2)
    },
}
_NUMBERS |= {f"{word.replace('ty', 'tie')}th": value for word, value in _NUMBERS.items()}
_NUMBERS |= {"first": 1, "second": 2, "third": 3, "fifth": 5, "eighth": 8, "ninth": 9, "twelfth": 12}
_SCALES = {"hundred": 100, "thousand": 10**3, "k": 10**3, "million": 10**6, "billion": 10**9}
_DATE = regex.compile(
    r"\b(?:(?i:(?:mon|tues|wednes|thurs|fri|satur|sun)day|today|tonight|tomorrow|noon|midnight"
    r"|(?:next|this|end of(?: the)?) (?:week|month|quarter|year)|january|february|april|june|july|august"
    r"|september|october|november|december)|March|(?<=\w )May)\b"
)
_CAPITALISED = regex.compile(r"(?P<opens>(?<=^\W*|[.!?] ))?(?<![\p{L}\d])(?P<word>\p{Lu}[\p{L}\p{M}]+)")
# A sentence's first word has a capital anyway. It is no name if it is one of these, or an object follows.
_NO_NAME = regex.compile(
    r"(?i)(?:\w{3,}(?:ed|ing|ly|tion|sion|ment)|team|group|participants|attendees|everyone|speakers?|members"
    r"|use|keep|make|add|drop|decide|agree|plan|need|focus|include|consider|review|investigate|research|find"
    r"|check|explore|prepare|create|ensure|determine|look|follow|send|design|reduce|remove|work)\b"
    r"|\w+ (?:the|an?|all|out|up|on|into|whether|how|what|that|of|for|about|with)\b"
)


class Verifier:
    """Names may come from the whole meeting. Quotes, numbers and dates must be in the part that was sent."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        speakers = {sentence.speaker for sentence in sentences if sentence.speaker}
        texts = [*speakers, *(sentence.text for sentence in sentences)]
        self._speakers = sorted(speakers, key=len, reverse=True)
        self._words = {word for text in texts for word in _tokens(text) + _tokens(text.replace("_", ""))}

    def quoted(self, part: Sequence[Sentence], text: str, quote: str, owner: str) -> Sequence[Sentence]:
        """The whole sentences that hold the quote. None if it or a fact in the item is made up."""
        _, colon, rest = quote.partition(":")
        if not (span := _find(part, quote) or (colon and _find(part, rest))):
            return ()
        first, last = span
        nearby = (sentence.keywords for sentence in part[max(first - NEARBY, 0) : last + NEARBY + 1])
        claim = self._without_speakers(text)
        said = " ".join(sentence.fluent for sentence in part)
        supported = (
            keywords(claim) & set().union(*nearby)
            and set(_numbers(f"{claim} . {self._without_speakers(owner)}")) <= set(_numbers(said))
            and _dates(claim) <= _dates(said)
            and all(self._was_said(name) for name in (*_names(text), *_tokens(owner)))
        )
        return part[first : last + 1] if supported else ()

    def _without_speakers(self, text: str) -> str:
        """A label such as "Speaker 2" holds no number."""
        for name in self._speakers:
            text = regex.sub(rf"(?<!\w){regex.escape(name)}(?!\w)", " ", text)
        return text

    def _was_said(self, name: str) -> bool:
        word = name.casefold()
        return not keywords(word) or bool({word, f"{word}s", word.removesuffix("s")} & self._words)


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.casefold())


def _find(part: Sequence[Sentence], quote: str) -> tuple[int, int] | None:
    """The first and the last of one speaker's sentences that hold these words, fillers and marks aside."""
    wanted = _tokens(Sentence(quote, None, 0, 0).fluent)
    if len(wanted) < MIN_QUOTE_WORDS:
        return None
    texts = ["".join(f" {word}" for word in _tokens(sentence.fluent)) for sentence in part]
    starts, needle = [0, *accumulate(map(len, texts))], f" {' '.join(wanted)} "
    if (at := f"{''.join(texts)} ".find(needle)) < 0:
        return None
    first, last = (bisect(starts, place) - 1 for place in (at, at + len(needle) - 2))
    return (first, last) if len({sentence.speaker for sentence in part[first : last + 1]}) == 1 else None


def _names(text: str) -> Iterator[str]:
    for found in _CAPITALISED.finditer(text):
        if found["opens"] is None or not _NO_NAME.match(text, found.start()):
            yield found["word"]


def _dates(text: str) -> set[str]:
    return {date.casefold().replace(" the ", " ") for date in _DATE.findall(text)}


def _numbers(text: str) -> Iterator[float]:
    """The values of digits and of English number words. A lone "one" is mostly a pronoun."""
    total = current = 0.0
    words: list[str] = []
    for word in [*_NUMBER_OR_WORD.findall(text.casefold()), "."]:
        value = float(word.replace(",", "")) if word[0].isdecimal() else _NUMBERS.get(word)
        after_scale = bool(words) and words[-1] in (*_SCALES, "and")
        if word in _SCALES and (words or word != "k"):
            current = (current or 1) * _SCALES[word]
            if word != "hundred":
                total, current = total + current, 0
        elif value is not None and (after_scale or (words and words[-1].endswith("ty") and value < 10)):
            current += value
        elif not (word == "and" and after_scale):
            if words not in ([], ["one"]) and total + current:
                yield total + current
            total, current, words = 0, value or 0, []
            if value is None:
                continue
        words.append(word)
