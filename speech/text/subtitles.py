"""Timed words as lines of readable length, and as the files that a transcript is exported to."""

import html
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

from speech.errors import InputError
from speech.events import Word, text_of

ROW_COLUMNS = 42  # a subtitle has at most two rows; a CJK character takes two columns
LINE_COLUMNS = 76  # less than two full rows, as a row can only end between words
NAME_COLUMNS = 11  # that a line leaves free for its speaker, whatever their name may become
LINE_SECONDS = 7.0
PAUSE_SECONDS = 1.0  # a longer pause ends a line
PARAGRAPH_SECONDS = 2.0  # and this one a paragraph
SHORTEST_CUE_SECONDS = 1.0

_CLOSERS = "\"'”’»)\\]」』）"
_SENTENCE_END = re.compile(rf"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St))(?<!\bMrs)[.!?…。！？؟।][{_CLOSERS}]*$")
_CLAUSE_END = re.compile(rf"[,;:，、；：،][{_CLOSERS}]*$")


@dataclass(frozen=True)
class Line:
    text: str
    start: float
    end: float
    speaker: str | None = None
    channel: int = 0

    @classmethod
    def of(cls, words: Sequence[Word]) -> Self:
        return cls(_joined(words), words[0].start, words[-1].end, words[0].speaker, words[0].channel)


class LineBuilder:
    """Forms lines as final words arrive. A line, once returned, never changes."""

    def __init__(self) -> None:
        self.open: list[Word] = []  # the words of the line that is still growing

    def add(self, words: Iterable[Word]) -> list[Line]:
        """Return the lines that these words complete."""
        complete = []
        for word in words:
            if self.open and _breaks_before(word, self.open):
                complete += self.finish()
            if self.open or word.text.strip():
                self.open.append(word)
        return complete

    def finish(self) -> list[Line]:
        """Return the open line, if there is one, and start afresh."""
        words, self.open = self.open, []
        return [Line.of(words)] if words else []


def _breaks_before(word: Word, line: list[Word]) -> bool:
    if _is_other_voice(word, line[-1]) or word.end < line[0].start:
        return True
    if _is_closing_mark(word):
        return False
    text = _joined(line)
    return bool(
        word.start - line[-1].end > PAUSE_SECONDS
        or word.end - line[0].start > LINE_SECONDS
        or columns(text + word.text) > LINE_COLUMNS - NAME_COLUMNS * bool(word.speaker)
        or (ends_sentence(text) and columns(text) >= ROW_COLUMNS // 3)
        or (_CLAUSE_END.search(text) and columns(text) >= ROW_COLUMNS)
    )


def ends_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text))


def words_by_line(words: Iterable[Word]) -> list[list[Word]]:
    """Blank words between two lines belong to neither."""
    builder = LineBuilder()
    grouped: list[list[Word]] = []
    for word in words:
        builder.add([word])
        if len(builder.open) == 1:
            grouped.append(builder.open)  # which goes on growing
    return grouped


def lines(words: Iterable[Word]) -> list[Line]:
    return [Line.of(line) for line in words_by_line(words)]


def running_text(words: Iterable[Word], after: Word | None = None) -> str:
    """Return what the words add to a plain transcript that ends with `after`.

    A long pause starts a line, and so does another speaker, with their name. Words that come late,
    as those of skipped audio do, start a line with their time.
    """
    parts = []
    for word in words:
        if after is None:
            parts.append(_named(word.speaker, word.text.lstrip()))
        elif word.end <= after.start - PARAGRAPH_SECONDS and word.channel == after.channel:
            parts.append(f"\n[{_clock(word.start, '.')[:8]}] {_named(word.speaker, word.text.lstrip())}")
        elif _is_other_voice(word, after) or (
            word.start - after.end > PARAGRAPH_SECONDS and not _is_closing_mark(word)
        ):
            parts.append(f"\n{_named(word.speaker, word.text.lstrip())}")
        else:
            parts.append(word.text)
        after = word
    return "".join(parts)


def write_transcript(
    words: Sequence[Word], format: str, language: str | None = None, cues: Iterable[Line] | None = None
) -> str:
    """Return the contents of a file in one of the `FORMATS`. `cues` are lines that were formed earlier."""
    if format not in _WRITERS:
        raise InputError(f"There is no transcript format {format!r}. Choose from: {', '.join(FORMATS)}.")
    cues = [line for line in (lines(words) if cues is None else cues) if line.text]
    if any(line.channel for line in cues):  # the words keep a sentence whole while the other side speaks
        cues.sort(key=lambda line: line.start)
    return _WRITERS[format](words, cues, language)


def _is_other_voice(word: Word, before: Word) -> bool:
    return (word.speaker, word.channel) != (before.speaker, before.channel)


def _named(speaker: str | None, text: str) -> str:
    return f"{speaker}: {text}" if speaker else text


def _joined(words: Iterable[Word]) -> str:
    return " ".join(text_of(words).split())


def _is_closing_mark(word: Word) -> bool:
    return not word.text.startswith(" ") and not any(character.isalnum() for character in word.text)


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF"


def columns(text: str) -> int:
    """How wide it is in a font of fixed width."""
    return sum(1 + _is_wide(character) for character in text if not unicodedata.combining(character))


def _halves(text: str) -> list[str]:
    """Cut as near to the middle as the script allows. One word stays whole."""
    breaks = [
        index
        for index, character in enumerate(text)
        if index and (character == " " or (_is_wide(character) and character.isalnum()))
    ]
    if not breaks:
        return [text]
    widths = [0, *accumulate(map(columns, text))]
    middle = min(breaks, key=lambda index: abs(2 * widths[index] + (text[index] == " ") - widths[-1]))
    return [text[:middle].rstrip(), text[middle:].lstrip()]


def _rows(text: str) -> str:
    return text if columns(text) <= ROW_COLUMNS else "\n".join(_halves(text))


def _fitted(line: Line, name: str | None) -> Iterator[Line]:
    """The line as cues of two rows. One that a correction or a `name` has made too long is halved."""
    rows, halves = _rows(_named(name, line.text)).split("\n"), _halves(line.text)
    if max(map(columns, rows)) <= ROW_COLUMNS or len(halves) == 1 or columns(line.text) <= ROW_COLUMNS // 2:
        yield line
        return
    middle = line.start + (line.end - line.start) * len(halves[0]) / len(line.text)
    yield from _fitted(replace(line, text=halves[0], end=middle), name)
    yield from _fitted(replace(line, text=halves[1], start=middle), name)


def _clock(seconds: float, decimal_mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"


def _cues(cues: list[Line], decimal_mark: str, payload: Callable[[Line], str]) -> list[str]:
    """A brief one stays up long enough to be read, unless the next of its channel is due."""
    due: dict[int, float] = {}
    written = []
    for number, line in reversed(list(enumerate(cues, 1))):
        end = max(line.end, line.start + SHORTEST_CUE_SECONDS)
        end = max(min(end, due.get(line.channel, end)), line.start + 0.001)
        due[line.channel] = line.start
        times = f"{_clock(line.start, decimal_mark)} --> {_clock(end, decimal_mark)}"
        written.append(f"{number}\n{times}\n{payload(line)}\n")
    return written[::-1]


def _escape_srt(text: str) -> str:
    """SRT has no escapes, so an invisible word joiner breaks up whatever a player takes for markup."""
    return re.sub(r"(<(?=\S)|\{(?=\S)|\\(?=[Nnh])|--(?=>)|&(?=#?\w+;))", "\\1\u2060", text)


def _txt(words: Sequence[Word], cues: list[Line], language: str | None) -> str:
    text = running_text(words).rstrip()
    return f"{text}\n" if text else ""


def _srt(words: Sequence[Word], cues: list[Line], language: str | None) -> str:
    def payload(line: Line) -> str:
        return _escape_srt(_rows(_named(line.speaker, line.text)))

    fitted = [cue for line in cues for cue in _fitted(line, line.speaker)]
    return "".join(f"{cue}\n" for cue in _cues(fitted, ",", payload))


def _vtt(words: Sequence[Word], cues: list[Line], language: str | None) -> str:
    def payload(line: Line) -> str:
        voice = f"<v {html.escape(line.speaker, quote=False)}>" if line.speaker else ""
        return voice + html.escape(_rows(line.text), quote=False)

    fitted = [cue for line in cues for cue in _fitted(line, None)]
    return "\n".join(["WEBVTT\n", *_cues(fitted, ".", payload)])


def _json(words: Sequence[Word], cues: list[Line], language: str | None) -> str:
    labelled = any(word.speaker for word in words)

    def timed(item: Word | Line) -> dict[str, Any]:
        speaker = {"speaker": item.speaker} if labelled else {}
        confidence = item.confidence if isinstance(item, Word) else None
        scored = {} if confidence is None else {"confidence": confidence}
        return {
            "text": item.text,
            "start": round(item.start, 3),
            "end": round(item.end, 3),
            **speaker,
            **scored,
        }

    transcript = {
        "text": text_of(words).strip(),
        "language": language,
        "lines": [timed(line) for line in cues],
        "words": [timed(word) for word in words],
    }
    return json.dumps(transcript, ensure_ascii=False, indent=2) + "\n"


_WRITERS = {"txt": _txt, "srt": _srt, "vtt": _vtt, "json": _json}
FORMATS = tuple(_WRITERS)
