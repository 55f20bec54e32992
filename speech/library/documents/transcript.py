"""A transcript: timed words, and the corrections that were made to them.

The records of its journal, where a word is `[text, start, end, speaker, channel]`:

    words     more `words`, and the `language`
    speakers  better `speakers` for the last so many words
    lines     the words that are in no line yet are cut into lines of these `lengths`, for good
    line      the `line` of this index now has these `words`
    rename    the speaker `old` is now `new`
"""

import json
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain, groupby, islice
from pathlib import Path
from typing import ClassVar, Self

from speech.errors import InputError
from speech.events import Word, Words, text_of
from speech.library.documents import Kind, Record
from speech.text import subtitles
from speech.text.retiming import retimed
from speech.text.subtitles import Line

MAX_LINE_CHARACTERS = 2000
MAX_NAME_CHARACTERS = 100


@dataclass(frozen=True)
class Transcript:
    words: tuple[Word, ...]
    language: str | None
    # The first lines, once a correction has fixed where they break. An emptied one holds one empty word.
    _fixed: tuple[tuple[Word, ...], ...] = field(default=(), repr=False, compare=False)
    revision: int = field(default=0, repr=False, compare=False)  # how many records it was made from

    kind: ClassVar[Kind] = "transcript"
    formats: ClassVar[tuple[str, ...]] = subtitles.FORMATS

    @classmethod
    def replay(cls, journal: Iterable[Record]) -> Self:
        fixed: list[list[Word]] = []
        loose: list[Word] = []
        language, revision = None, 0
        for record in journal:
            revision += 1
            match record["type"]:
                case "words":
                    loose += (Word(*word) for word in record["words"])
                    language = record["language"] or language
                case "speakers":
                    for index, speaker in enumerate(record["speakers"], -len(record["speakers"])):
                        loose[index] = replace(loose[index], speaker=speaker)
                case "lines" if loose:
                    rest = (word for word in loose if word.text.strip())
                    fixed += (list(islice(rest, length)) for length in record["lengths"])
                    loose = list(rest)
                case "line":
                    fixed[record["line"]] = [Word(*word) for word in record["words"]]
                case "rename":
                    for words in (*fixed, loose):
                        words[:] = (_renamed(word, record["old"], record["new"]) for word in words)
        kept = (word for word in chain(*fixed) if word.text)
        return cls((*kept, *loose), language, tuple(map(tuple, fixed)), revision)

    @staticmethod
    def journal_of_format_1(folder: Path) -> Iterator[Record]:
        stored = json.loads((folder / "transcript.json").read_bytes())
        yield words_record(Words(tuple(Word(**word) for word in stored["words"]), (), 0, stored["language"]))

    @property
    def text(self) -> str:
        return text_of(self.words).strip()

    @property
    def empty(self) -> bool:
        return not self.words

    @property
    def lines(self) -> list[Line]:
        """No correction changes a line's index. One whose text was deleted stays, empty."""
        return [Line.of(words) for words in self._words_by_line]

    @property
    def speakers(self) -> list[str]:
        """In the order in which they first speak."""
        return list(dict.fromkeys(line.speaker for line in self.lines if line.speaker))

    @property
    def open_line(self) -> Sequence[Word]:
        """The words of the last line, if further words may still join it."""
        return self._words_by_line[-1] if len(self._words_by_line) > len(self._fixed) else ()

    def export(self, format: str) -> str:
        """As `txt`, `srt`, `vtt` or `json`."""
        return subtitles.write_transcript(self.words, format, self.language, self.lines)

    @cached_property
    def _words_by_line(self) -> list[Sequence[Word]]:
        fixed = sum(bool(word.text) for word in chain(*self._fixed))
        return [*self._fixed, *subtitles.words_by_line(self.words[fixed:])]


def words_record(update: Words) -> Record:
    return {"type": "words", "words": [astuple(word) for word in update.final], "language": update.language}


def speakers_record(speakers: Sequence[str | None]) -> Record:
    return {"type": "speakers", "speakers": list(speakers)}


# Each correction gives the records that make it. They hold its result, so a later release replays the same.


def set_text(transcript: Transcript, line: int, text: str) -> list[Record]:
    return _rewritten(transcript, {line: text})


def set_speaker(transcript: Transcript, line: int, speaker: str) -> list[Record]:
    """An empty name takes the line's speaker away."""
    name = _checked_name(speaker) or None
    return _changed(transcript, {line: [replace(word, speaker=name) for word in _line(transcript, line)]})


def rename_speaker(transcript: Transcript, old: str, new: str) -> list[Record]:
    """The name of another speaker merges the two."""
    if old not in transcript.speakers:
        raise InputError(f"This transcript has no speaker named {old!r}.")
    if not (new := _checked_name(new)):
        raise InputError("Give the speaker a name.")
    return [*_changed(transcript, {}), {"type": "rename", "old": old, "new": new}]


def replace_text(transcript: Transcript, old: str, new: str, match_case: bool = False) -> list[Record]:
    """Every `old` that `find_text` finds."""
    pattern, new, lines = _pattern(old, match_case), " ".join(new.split()), transcript.lines
    texts: list[str] = []
    for turn in _turns(lines):
        texts += pattern.sub(lambda found: new + "\n" * found[0].count("\n"), turn).split("\n")
    changed = {index: text for index, text in enumerate(texts) if text != lines[index].text}
    return _rewritten(transcript, changed) if changed else []


def restore(transcript: Transcript, earlier: Transcript) -> list[Record]:
    """Takes back the corrections that were made since `earlier`."""
    now, then = transcript._words_by_line, earlier._words_by_line
    if len(now) != len(then):
        raise InputError("The transcript has grown since then, so this cannot be undone.")
    return _changed(transcript, {line: words for line, words in enumerate(then) if [*words] != [*now[line]]})


def find_text(transcript: Transcript, old: str, match_case: bool = False) -> list[tuple[int, int, int]]:
    """Every `old` that is not part of a longer word, also where it runs on in its speaker's next line.

    Gives the line in which each begins, and the slice of that line's text.
    """
    pattern, lines = _pattern(old, match_case), transcript.lines
    starts = [0, *accumulate(len(line.text) + 1 for line in lines)]
    places, offset = [], 0
    for turn in _turns(lines):
        for found in pattern.finditer(turn):
            line = bisect(starts, offset + found.start()) - 1
            first = offset + found.start() - starts[line]
            places.append((line, first, min(first + len(found[0]), len(lines[line].text))))
        offset += len(turn) + 1
    return places


def _pattern(old: str, match_case: bool) -> re.Pattern[str]:
    if not old.split():
        raise InputError("Say what to find.")
    letter = r"[^\W\u0e00-\u9fff]"  # of a script that puts spaces between words
    phrase = r"\s+".join(map(re.escape, old.split()))
    outside = f"(?:(?<!{letter})|(?!{letter}))"
    return re.compile(outside + phrase + outside, 0 if match_case else re.IGNORECASE)


def _turns(lines: Iterable[Line]) -> Iterator[str]:
    """The text of each run of one speaker's lines, with line ends between them."""
    for _, turn in groupby(lines, lambda line: (line.speaker, line.channel)):
        yield "\n".join(line.text for line in turn)


def _rewritten(transcript: Transcript, texts: Mapping[int, str]) -> list[Record]:
    if (longest := max(map(len, texts.values()))) > MAX_LINE_CHARACTERS:
        raise InputError(f"A line would have {longest:,} characters; the limit is {MAX_LINE_CHARACTERS:,}.")
    return _changed(
        transcript, {line: retimed(_line(transcript, line), text) for line, text in texts.items()}
    )


def _changed(transcript: Transcript, lines: Mapping[int, Sequence[Word]]) -> list[Record]:
    loose = transcript._words_by_line[len(transcript._fixed) :]
    lengths = [sum(bool(word.text.strip()) for word in words) for words in loose]
    records: list[Record] = [{"type": "lines", "lengths": lengths}] if loose else []
    return records + [
        {"type": "line", "line": line, "words": [astuple(word) for word in words]}
        for line, words in lines.items()
    ]


def _line(transcript: Transcript, index: int) -> Sequence[Word]:
    if not 0 <= index < len(transcript._words_by_line):
        raise InputError(f"This transcript has no line {index + 1}.")
    return transcript._words_by_line[index]


def _checked_name(name: str) -> str:
    if len(name) > MAX_NAME_CHARACTERS:
        raise InputError(f"The name has {len(name):,} characters; the limit is {MAX_NAME_CHARACTERS}.")
    return " ".join(name.split())


def _renamed(word: Word, old: str, new: str) -> Word:
    return replace(word, speaker=new) if word.speaker == old else word
