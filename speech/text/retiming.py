"""Gives a corrected line its times: a word that stays keeps its own, and a new one takes what it replaces."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from speech.events import Word

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # Thai to Chinese


def retimed(words: Sequence[Word], text: str) -> list[Word]:
    """The words of `text` in the place of a line's `words`. An empty text is one empty word of its length."""
    new = _split(text, words)
    if not new:
        return [replace(words[0], text="", end=words[-1].end)]
    matcher = SequenceMatcher(None, [_key(word.text) for word in words], list(map(_key, new)), autojunk=False)
    timed: list[Word] = []
    for _, first, last, new_first, new_last in matcher.get_opcodes():
        old, texts = words[first:last], new[new_first:new_last]
        if len(old) == len(texts):
            timed += (_respelt(word, text) for word, text in zip(old, texts, strict=True))
        elif old:
            timed += _spread(texts, replace(old[0], end=old[-1].end))
        else:  # added words share the pause between their neighbours
            start = words[first - 1].end if first else words[0].start
            end = max(words[first].start, start) if first < len(words) else start
            timed += _spread(texts, replace(words[0], start=start, end=end))
    return timed


def _split(text: str, old: Sequence[Word]) -> list[str]:
    """Each with its leading space. A script without spaces is cut at the old words, else at characters."""
    known = {word.text.strip() for word in old if re.match(f" ?[{_UNSPACED}]", word.text)}
    kinds = [*map(re.escape, sorted(known, key=len, reverse=True)), f"[{_UNSPACED}]", rf"[^\s{_UNSPACED}]+"]
    text = " ".join(text.split())
    spaced = old[0].text.startswith(" ") or not re.match(f"[{_UNSPACED}]", text)
    return re.findall(rf" ?(?:{'|'.join(kinds)})[^\w\s]*", " " * spaced + text)


def _key(text: str) -> str:
    """A change of case or punctuation leaves a word the same word."""
    return re.sub(r"\W", "", text).casefold()


def _respelt(word: Word, text: str) -> Word:
    return replace(word, text=text, confidence=word.confidence if _key(text) == _key(word.text) else None)


def _spread(texts: list[str], over: Word) -> Iterator[Word]:
    per_character = (over.end - over.start) / max(sum(map(len, texts)), 1)
    end = over.start
    for text in texts:
        start, end = end, end + len(text) * per_character
        yield replace(over, text=text, start=round(start, 3), end=round(end, 3), confidence=None)
