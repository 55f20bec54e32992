"""Putting reworded sentences back into the text that they were read from, and leaving the rest as it is."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import regex

from speech.text.clean import UNSPOKEN

_LOOK_AHEAD_WORDS = 200  # of what is not spoken between two sentences
_MAX_SKIPPED_WORDS = 6  # within a sentence, such as the marks of notes

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = rf"[{_UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}\xad]--[{_UNSPACED}]]+"
_WORDS = regex.compile(_WORD, regex.V1)
_DIRECTIONS = (
    r"(?i:\[pause[^\]]{0,30}\])|\]\([^()\s]*\)|</?\w[^<>]{0,500}>"  # a pause, a link's target, a tag
)
_SPOKEN_WORDS = regex.compile(rf"(?:{_DIRECTIONS})(*SKIP)(*FAIL)|{_WORD}", regex.V1)
_LABEL = regex.compile(r"(?m)\W*?^([^:：\n.!?]{1,60})[:：]")
_COLON = regex.compile("[:：]")
_EMPHASIS = regex.compile(r"[*_]+")


def reworded(text: str, sentences: Sequence[tuple[str, str]], has_labels: bool = False) -> str:
    """`sentences` are all those of the text so far, in order, each as it was read and as it should be now.

    They lack the text's markup, so they are found by their words. One that is not found stays as it is.
    With `has_labels`, what stands before a colon at the start of a line may be a speaker's name.
    """
    spoken = UNSPOKEN.sub(lambda part: " " * len(part[0]), text).replace("\n", " ")
    parts, copied, cursor = [], 0, 0
    for old, new in sentences:
        label = _LABEL.match(text, cursor) if has_labels else None
        if label and not _COLON.search(old[: len(label[1]) + 5]):  # in "Ada: Ada." the second is meant
            cursor = label.end() if _find(old, spoken, label.end(), look_ahead=0) else cursor
        if not (span := _find(old, spoken, cursor)):  # such as a formula, which is read in other words
            continue
        start, cursor = span
        if old != new:
            parts += [text[copied:start], new]
            copied = cursor
    return "".join([*parts, text[copied:]])


def _find(
    sentence: str, text: str, cursor: int, look_ahead: int = _LOOK_AHEAD_WORDS
) -> tuple[int, int] | None:
    """The first span from the cursor on that has all the sentence's words, in order and close together."""
    if (start := text.find(sentence, cursor, cursor + len(sentence) + 4)) >= 0 and not text[
        cursor:start
    ].strip():
        return start, start + len(sentence)
    wanted, found = [_plain(word) for word in _WORDS.findall(sentence)], 0
    limit = len(wanted) + _MAX_SKIPPED_WORDS
    words: list[regex.Match[str]] = []
    for word in islice(_SPOKEN_WORDS.finditer(text, cursor), limit + look_ahead if wanted else 0):
        words.append(word)
        if (found := found + (_plain(word[0]) == wanted[found])) == len(wanted):
            break
    else:
        return None
    first = len(words)
    for plain in reversed(wanted):  # the first words may also occur in what is skipped before the sentence
        first = next(index for index in reversed(range(first)) if _plain(words[index][0]) == plain)
    if len(words) - first > limit:
        return None
    return _with_punctuation(text, words[first].start(), words[-1].end(), sentence)


def _plain(word: str) -> str:
    return word if word.isascii() else unicodedata.normalize("NFKC", word).replace("\xad", "")


def _with_punctuation(text: str, start: int, end: int, sentence: str) -> tuple[int, int]:
    """Widens the span of a sentence's words over its own marks, and over markup that would be left open."""
    words = list(_WORDS.finditer(sentence))
    for mark in reversed(sentence[: words[0].start()].replace(" ", "")):
        if found := _mark_before(mark).match(text, 0, start):
            start = found.start()
    for mark in sentence[words[-1].end() :].replace(" ", ""):
        if found := _mark_after(mark).match(text, end):
            end = found.end()
    if len(_EMPHASIS.findall(text, start, end)) % 2:
        if closing := _EMPHASIS.match(text, end):
            end = closing.end()
        else:
            start -= len(before := text[max(start - 3, 0) : start]) - len(before.rstrip("*_"))
    if text[start - 1 : start] == "[" and regex.match(r"[^\[]*\]", text[start:end]):
        start -= 1
    return start, end


@lru_cache(100)
def _mark_before(mark: str) -> regex.Pattern[str]:
    return regex.compile(rf"(?r){regex.escape(mark)}[*_ ]*")


@lru_cache(100)
def _mark_after(mark: str) -> regex.Pattern[str]:
    return regex.compile(rf"(?:[*_ \\]|\]\([^()\s]*\))*{regex.escape(mark)}")
