"""Putting reworded sentences back into the text that they were read from, and leaving the rest as it is."""

import unicodedata
from bisect import bisect
from collections.abc import Sequence

import regex

from speech.text.clean import UNSPOKEN

_LOOK_AHEAD_WORDS = 200  # of what is not spoken between two sentences
_MAX_SKIPPED_WORDS = 6  # within a sentence, such as the marks of notes

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = rf"[{_UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}\xad]--[{_UNSPACED}]]+"
_WORDS = regex.compile(_WORD, regex.V1)
_DIRECTIONS = r"(?i:\[pause[^\]]{0,30}\])|\]\([^()\s]*\)|</?\w[^<>\n]*>"  # a pause, a link's target, a tag
_LABEL = regex.compile(r"(?m)(?<=^[ \t*]*)[^:：\n.!?]{1,60}[:：]")
_EMPHASIS = regex.compile(r"[*_]+")


def reworded(text: str, sentences: Sequence[tuple[str, str]], has_labels: bool = False) -> str:
    """`sentences` are all those of the text so far, in order, each as it was read and as it should be now.

    They lack the text's markup, so they are found by their words. One that is not found stays as it is.
     With `has_labels`, what stands before a
    colon at the start of a line may be a speaker's name.
    """
    spoken = UNSPOKEN.sub(lambda part: " " * len(part[0]), text)
    words = list(regex.finditer(rf"(?:{_DIRECTIONS})(*SKIP)(*FAIL)|{_WORD}", spoken, regex.V1))
    plain = [_plain(word[0]) for word in words]
    parts, copied, cursor = [], 0, 0
    for old, new in sentences:
        wanted = [_plain(word) for word in _WORDS.findall(old)]
        if (
            has_labels
            and plain[(later := _after_label(text, words, cursor, old)) : later + len(wanted)] == wanted
        ):
            cursor = later  # in "Ada: Ada." the second is meant
        if not (span := _find(wanted, plain, cursor)):  # such as a formula, which is read in other words
            continue
        cursor = span.stop
        if old != new:
            start, end = _with_punctuation(text, words[span[0]].start(), words[span[-1]].end(), old)
            parts += [text[copied:start], new]
            copied = end
    return "".join([*parts, text[copied:]])


def _plain(word: str) -> str:
    return word if word.isascii() else unicodedata.normalize("NFKC", word).replace("\xad", "")


def _after_label(text: str, words: Sequence[regex.Match[str]], cursor: int, sentence: str) -> int:
    """The first word after a label that the sentence does not begin with, or else the cursor."""
    label = _LABEL.match(text, words[cursor].start()) if cursor < len(words) else None
    if label and not regex.search("[:：]", sentence[: len(label[0]) + 5]):
        return bisect(words, label.end(), key=lambda word: word.end())
    return cursor


def _find(wanted: Sequence[str], plain: list[str], cursor: int) -> range | None:
    """The first place from the cursor on that has all these words, in order and close together."""
    end = cursor
    try:
        for word in wanted:
            end = plain.index(word, end, end + _LOOK_AHEAD_WORDS) + 1
    except ValueError:
        return None
    start = end
    for word in reversed(wanted):  # the first words may also occur in what is skipped before the sentence
        start = next(index for index in reversed(range(cursor, start)) if plain[index] == word)
    return range(start, end) if end - start <= len(wanted) + _MAX_SKIPPED_WORDS else None


def _with_punctuation(text: str, start: int, end: int, sentence: str) -> tuple[int, int]:
    """Widens the span of a sentence's words over its own marks, and over markup that would be left open."""
    words = list(_WORDS.finditer(sentence))
    for mark in reversed(sentence[: words[0].start()].replace(" ", "")):
        if found := regex.compile(rf"(?r){regex.escape(mark)}[*_ ]*").match(text, 0, start):
            start = found.start()
    for mark in sentence[words[-1].end() :].replace(" ", ""):
        if found := regex.compile(rf"(?:[*_ \\]|\]\([^()\s]*\))*{regex.escape(mark)}").match(text, end):
            end = found.end()
    if len(_EMPHASIS.findall(text, start, end)) % 2:
        if closing := _EMPHASIS.match(text, end):
            end = closing.end()
        else:
            start = len(text[:start].rstrip("*_"))
    if text[start - 1 : start] == "[" and regex.match(r"[^\[]*\]", text[start:end]):
        start -= 1
    return start, end
