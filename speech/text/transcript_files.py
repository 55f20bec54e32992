"""Reads the words of a transcript that was saved as JSON, SRT or VTT, by this app or by another."""

import html
import json
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import regex

from speech.errors import InputError
from speech.events import Word
from speech.text.files import decode, read_bytes
from speech.text.subtitles import Line

SUFFIXES = (".json", ".srt", ".vtt")

_CLOCK = r"(?:\d{1,3}:)?\d{1,2}:\d\d(?:[.,]\d{1,3})?"
_CUE = regex.compile(rf"(?m)^ *({_CLOCK}) *--> *({_CLOCK}).*((?:\n(?!.*-->)(?!\d+ *\n.*-->).*\S.*)*)")
_VOICE = regex.compile(r"<v(?:\.[\w.-]+)? ([^<>]{1,100})>")
_NAME = regex.compile(r"(?:- |>> )?(?:([^\s:.,!?][^:,!?]{0,39}):|\[([^\[\]]{1,40})\]:) +")
_MARKUP = regex.compile(r"</?(?:[biuvc]|font|lang|ruby|rt)\b[^<>]{0,200}>|<[\d:.]{5,12}>|\{\\[^{}]{0,40}\}")
_SOUND = regex.compile(r"\{[a-z]{1,20}\}")  # a corpus's note, such as {laugh}
_WORD = regex.compile(r" ?(?:[\p{Han}\p{Hiragana}\p{Katakana}]|[^\s\p{Han}\p{Hiragana}\p{Katakana}]+)")
_LOOSE_MARK = regex.compile(r" (?=[,.!?](?: |$))")


def read_words(path: Path) -> list[Word]:
    """A word's time is estimated within its line. Without times, all are 0. Raises `InputError`."""
    text = decode(read_bytes(path), path.name).text.lstrip("\ufeff \n")
    try:
        lines = list(_json_lines(json.loads(text))) if text.startswith(("{", "[")) else _cues(text)
    except (ValueError, TypeError, RecursionError, OverflowError):
        lines = []
    if not (words := [word for line in lines for word in _words(line)]):
        raise InputError(f"{path.name!r} holds no transcript in JSON, SRT or VTT.")
    return words


def _json_lines(stored: Any) -> Iterator[Line]:
    """From the first list of things that were said: this app's `lines`, or Whisper's `segments`."""
    for found in stored.values() if isinstance(stored, dict) else [stored]:
        if found and isinstance(found, list) and all(isinstance(_text(line), str) for line in found):
            for line in found:
                start = float(line.get("start") or 0)
                end, speaker = float(line.get("end") or start), line.get("speaker")
                if not (0 <= start < math.inf and 0 <= end < math.inf):
                    raise ValueError
                yield Line(_text(line), start, end, None if speaker in (None, "") else str(speaker))
            return


def _text(line: Any) -> Any:
    return line.get("text", line.get("content", line.get("word"))) if isinstance(line, dict) else None


def _cues(text: str) -> list[Line]:
    """A name and a colon give the speaker, if most cues begin so or that name begins several."""
    cues = [
        (_seconds(start), _seconds(end), " ".join(said.split())) for start, end, said in _CUE.findall(text)
    ]
    labels = [_NAME.match(_MARKUP.sub("", said)) for _, _, said in cues]
    counts = Counter(label[1] or label[2] for label in labels if label)
    lines, speaker = [], None
    for (start, end, said), label in zip(cues, labels, strict=True):
        if voice := _VOICE.search(said):
            speaker = voice[1]
        elif label and (counts[label[1] or label[2]] > 1 or 2 * counts.total() > len(cues)):
            speaker, said = label[1] or label[2], label.string[label.end() :]
        name = speaker and html.unescape(speaker).replace("\u2060", "").strip()
        lines.append(Line(html.unescape(_MARKUP.sub("", said)).replace("\u2060", ""), start, end, name))
    return lines


def _seconds(clock: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(clock.replace(",", ".").split(":")[::-1]))


def _words(line: Line) -> Iterator[Word]:
    text = _LOOSE_MARK.sub("", " " + " ".join(_SOUND.sub(" ", line.text).split()))
    pace = max(line.end - line.start, 0) / max(len(text), 1)
    for word in _WORD.finditer(text):
        yield Word(word[0], line.start + pace * word.start(), line.start + pace * word.end(), line.speaker)
