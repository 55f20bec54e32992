"""Line ends: which only wrap a paragraph, and which words they break."""

from collections.abc import Container
from itertools import pairwise

import regex

from speech.text.language import is_english_word

MIN_WIDTH, MAX_WIDTH = 30, 150  # of wrapped text, in columns
SHORT_SHARE = 0.7  # of the width. A line that stays below it even with the next word was ended on purpose

_WIDE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}、。，！？]")
_FIRST_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\S*")
_GOES_ON = regex.compile(
    r"(?r)(?:[,，、-]|\b(?:the|a|an|of|and|or|to|in|on|at|by|for|from|with|is|was|Mrs?\.|Ms\.|Dr\.))$"
)
_ENDS_SENTENCE = regex.compile(r"(?r)[\p{Sentence_Terminal}…:][\"'”’»)]*$")
_WORD = regex.compile(r"\p{L}+(?:-\p{L}+)*")
_BROKEN_WORD = regex.compile(r"(?<!\p{L})(\p{L}++)[-\xad\u2010] *\n *(\p{L}+)")
_COMPOUND_START = regex.compile(r"(?i)well|self|half|ill|(?:twen|thir|for|fif|six|seven|eigh|nine)ty")
_SUFFIX = regex.compile(r"ing|e[drn]|ers|e?s|al|ally|able|less|ness|ship|ward|age|ate|ant|or|ion|ty")


def unwrapped(text: str, may_wrap: bool = True) -> list[str]:
    """A block of lines, parted at each line end that was meant: after a heading, an item or a paragraph."""
    lines = [line.strip() for line in text.split("\n")]
    width = max(MIN_WIDTH, *map(_columns, lines))
    is_list = len(lines) > 2 and all(len(line) < MIN_WIDTH and line.count(" ") < 3 for line in lines)
    parts = [[lines[0]]]
    for above, line in pairwise(lines):
        first_word = _FIRST_WORD.findall(line)[0]
        is_short = _columns(above) + 1 + len(first_word) < SHORT_SHARE * width
        is_whole = width > MAX_WIDTH and _ENDS_SENTENCE.match(above)
        goes_on = (line[:1].islower() and not is_list) or _GOES_ON.match(above)
        if (is_short or is_whole or not may_wrap) and not goes_on:
            parts.append([])
        parts[-1].append(line)
    return ["\n".join(part) for part in parts]


def vocabulary(text: str) -> set[str]:
    """A document's words in small letters, hyphenated ones whole."""
    return set(_WORD.findall(text.lower()))


def dehyphenated(text: str, known: Container[str]) -> str:
    """Joins each word that a line end breaks. `known` is the document's `vocabulary`."""

    def joined(broken: regex.Match[str]) -> str:
        start, end = broken.groups()
        return (
            f"{start}-{end}" if "\xad" not in broken[0] and _is_compound(start, end, known) else start + end
        )

    return _BROKEN_WORD.sub(joined, text)


def _is_compound(start: str, end: str, known: Container[str]) -> bool:
    """By how the document writes it elsewhere, or else by the dictionary."""
    whole = (start + end).lower()
    if whole in known:
        return False
    if f"{start}-{end}".lower() in known or _COMPOUND_START.fullmatch(start):
        return True
    if not end.islower() and not (start + end).isupper():
        return True
    return not (_SUFFIX.fullmatch(end) or is_english_word(whole)) and all(map(is_english_word, (start, end)))


def _columns(line: str) -> int:
    return len(line) if line.isascii() else len(line) + len(_WIDE.findall(line))
