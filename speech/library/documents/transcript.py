"""A transcript: timed words, and the corrections that were made to them.

The records of its journal, where a word is `[text, start, end, speaker, channel, confidence]`:

    words     more `words`, and the `language`
    speakers  better `speakers` for the last so many words
    lines     the words that are in no line yet are cut into lines of these `lengths`, for good
    line      the `line` of this index now has these `words`
    rename    the speaker `old` is now `new`
    all_lines the `lines`, each a list of words, take the place of all words
    gap       live audio from `start` to `end` on a `channel` was skipped
    filled    that `gap` has been transcribed, as these `words`
"""

import json
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain, groupby, islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from speech.errors import InputError
from speech.events import Word, Words, text_of
from speech.library.documents import Kind, Record
from speech.library.storage import typed
from speech.text import subtitles
from speech.text.retiming import retimed
from speech.text.subtitles import Line

MAX_LINE_CHARACTERS = 2000
MAX_NAME_CHARACTERS = 100
_OPENERS = " \n\"'“‘«([¿¡"  # that may stand before a sentence's first word


class Gap(NamedTuple):
    start: float
    end: float
    channel: int

    def precedes(self, word: Word) -> bool:
        return word.channel == self.channel and word.start >= self.start


@dataclass(frozen=True)
class Transcript:
    words: tuple[Word, ...]
    language: str | None
    # The first lines, once a correction has fixed where they break. An emptied one holds one empty word.
    _fixed: tuple[tuple[Word, ...], ...] = field(default=(), repr=False, compare=False)
    revision: int = field(default=0, repr=False, compare=False)  # how many records it was made from
    gaps: tuple[Gap, ...] = field(default=(), repr=False, compare=False)  # that are not transcribed yet

    kind: ClassVar[Kind] = "transcript"
    formats: ClassVar[tuple[str, ...]] = subtitles.FORMATS

    @classmethod
    def replay(cls, journal: Iterable[Record]) -> Self:
        return cls((), None).amended(journal)

    def amended(self, records: Iterable[Record]) -> Self:
        """After further records. It shares the lines that they leave alone."""
        fixed, loose, gaps = list(self._fixed), list(self._loose), list(self.gaps)
        language, revision = self.language, self.revision
        for record in records:
            revision += 1
            match record["type"]:
                case "words":
                    loose += _read(record["words"])
                    language = record["language"] or language
                case "speakers":
                    for index, speaker in enumerate(record["speakers"], -len(record["speakers"])):
                        loose[index] = typed(replace(loose[index], speaker=speaker))
                case "lines" if loose:
                    rest = (word for word in loose if word.text.strip())
                    fixed += filter(None, (tuple(islice(rest, length)) for length in record["lengths"]))
                    loose = list(rest)
                case "line":
                    fixed[record["line"]] = _read_line(record["words"])
                case "all_lines":
                    fixed, loose = [*map(_read_line, record["lines"])], []
                case "rename":
                    fixed = [_renamed(words, record["old"], record["new"]) for words in fixed]
                    loose = list(_renamed(loose, record["old"], record["new"]))
                case "gap":
                    gaps.append(Gap(float(record["start"]), float(record["end"]), int(record["channel"])))
                case "filled":
                    filled = Gap(*record["gap"])
                    gaps = [gap for gap in gaps if gap != filled]
                    later = (n for n, word in enumerate(loose) if filled.precedes(word))
                    place = next(later, len(loose))
                    loose[place:place] = _read(record["words"])
        kept = [word for word in chain(*fixed) if word.text]
        return type(self)((*kept, *loose), language, tuple(fixed), revision, tuple(gaps))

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
        return [Line.of(words) for words in self.words_by_line]

    @property
    def speakers(self) -> list[str]:
        """In the order in which they first speak."""
        return list(dict.fromkeys(line.speaker for line in self.lines if line.speaker))

    @property
    def open_line(self) -> Sequence[Word]:
        """The words of the last line, if further words may still join it."""
        return self.words_by_line[-1] if len(self.words_by_line) > len(self._fixed) else ()

    def export(self, format: str) -> str:
        """As `txt`, `srt`, `vtt` or `json`."""
        return subtitles.write_transcript(self.words, format, self.language, self.lines)

    @cached_property
    def words_by_line(self) -> list[Sequence[Word]]:
        return [*self._fixed, *subtitles.words_by_line(self._loose)]

    @cached_property
    def _loose(self) -> tuple[Word, ...]:
        return self.words[sum(1 for word in chain(*self._fixed) if word.text) :]


def _read(words: Iterable[Sequence[Any]]) -> tuple[Word, ...]:
    return tuple(typed(Word(*word)) for word in words)


def _read_line(words: Iterable[Sequence[Any]]) -> tuple[Word, ...]:
    if not (line := _read(words)):
        raise ValueError("A line has no words.")
    return line


def _written(words: Iterable[Word]) -> list[list[Any]]:
    return [[*vars(word).values()] for word in words]


def words_record(update: Words) -> Record:
    return {"type": "words", "words": _written(update.final), "language": update.language}


def gap_record(gap: Gap) -> Record:
    return {"type": "gap", **gap._asdict()}


def filled_record(gap: Gap, words: Iterable[Word]) -> Record:
    return {"type": "filled", "gap": [*gap], "words": _written(words)}


def speakers_record(speakers: Sequence[str | None]) -> Record:
    return {"type": "speakers", "speakers": list(speakers)}


# Each correction gives the records that make it. They hold its result, so a later release replays the same.


def set_text(transcript: Transcript, line: int, text: str) -> list[Record]:
    """The user has read the line, so none of its words is doubtful any more."""
    (words,) = _rewritten(transcript, {line: text}).values()
    return _changed(transcript, {line: [replace(word, confidence=None) for word in words]})


def set_speaker(transcript: Transcript, line: int, speaker: str) -> list[Record]:
    """An empty name takes the line's speaker away."""
    name = _checked_name(speaker) or None
    return _changed(transcript, {line: [replace(word, speaker=name) for word in _line(transcript, line)]})


def set_all_speakers(transcript: Transcript, speakers: Iterable[str | None]) -> list[Record]:
    """One for each word. A line is cut where its speaker changes, and an emptied one is dropped."""
    names, lines = iter(speakers), []
    named = {id(word): replace(word, speaker=next(names)) for word in transcript.words}
    for words in transcript.words_by_line:
        labelled = (named[id(word)] for word in words if word.text)
        lines += [_written(part) for _, part in groupby(labelled, lambda word: word.speaker)]
    return [{"type": "all_lines", "lines": lines}]


def rename_speaker(transcript: Transcript, old: str, new: str) -> list[Record]:
    """The name of another speaker merges the two. Doing it twice is the same as once."""
    if old not in (speakers := transcript.speakers):
        if _checked_name(new) in speakers:
            return []
        raise InputError(f"This transcript has no speaker named {old!r}.")
    if not (new := _checked_name(new)):
        raise InputError("Give the speaker a name.")
    return [*_changed(transcript, {}), {"type": "rename", "old": old, "new": new}]


def replace_text(transcript: Transcript, old: str, new: str, match_case: bool = False) -> list[Record]:
    """Every `old` that `find_text` finds."""
    pattern, new, lines = _pattern(old, match_case), " ".join(new.split()), transcript.lines
    texts: list[str] = []
    for turn in _turns(lines):
        texts += pattern.sub(lambda found: _replacement(found, new), turn).split("\n")
    changed = {index: text for index, text in enumerate(texts) if text != lines[index].text}
    return _changed(transcript, _rewritten(transcript, changed)) if changed else []


def _replacement(found: re.Match[str], new: str) -> str:
    """It keeps the line ends of what it replaces, and the capital that opens a sentence."""
    before = found.string[max(found.start() - 20, 0) : found.start()].rstrip(_OPENERS)
    opens_sentence = not before or subtitles.ends_sentence(before)
    if opens_sentence and found[0][0].isupper() and new.partition(" ")[0].islower():
        new = new[0].upper() + new[1:]
    return new + "\n" * found[0].count("\n")


def restore(transcript: Transcript, earlier: Transcript, later: Transcript) -> list[Record]:
    """Takes back the corrections between two earlier versions, and leaves those that came after."""
    if len(earlier.words_by_line) != len(later.words_by_line) and later == transcript and not earlier.empty:
        return [{"type": "all_lines", "lines": [*map(_written, earlier.words_by_line)]}]
    if len({len(each.words_by_line) for each in (transcript, earlier, later)}) > 1:
        raise InputError("The transcript has grown since then, so this cannot be undone.")
    lines = changed_lines(later, earlier)
    if lines.keys() & changed_lines(later, transcript).keys():
        raise InputError("The same lines have been changed in another tab since, so this cannot be undone.")
    return _changed(transcript, lines)


def changed_lines(old: Transcript, new: Transcript) -> dict[int, Sequence[Word]]:
    """The new one's lines that differ, by their index. Both have the same number."""
    pairs = enumerate(zip(old.words_by_line, new.words_by_line, strict=True))
    return {index: words for index, (was, words) in pairs if words is not was and [*words] != [*was]}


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


def _rewritten(transcript: Transcript, texts: Mapping[int, str]) -> dict[int, list[Word]]:
    if (longest := max(map(len, texts.values()))) > MAX_LINE_CHARACTERS:
        raise InputError(f"A line would have {longest:,} characters; the limit is {MAX_LINE_CHARACTERS:,}.")
    return {line: retimed(_line(transcript, line), text) for line, text in texts.items()}


def _changed(transcript: Transcript, lines: Mapping[int, Sequence[Word]]) -> list[Record]:
    loose = transcript.words_by_line[len(transcript._fixed) :]
    lengths = [sum(bool(word.text.strip()) for word in words) for words in loose]
    records: list[Record] = [{"type": "lines", "lengths": lengths}] if loose else []
    return records + [
        {"type": "line", "line": line, "words": _written(words)} for line, words in lines.items()
    ]


def _line(transcript: Transcript, index: int) -> Sequence[Word]:
    if not 0 <= index < len(transcript.words_by_line):
        raise InputError(f"This transcript has no line {index + 1}.")
    return transcript.words_by_line[index]


def _checked_name(name: str) -> str:
    if len(name) > MAX_NAME_CHARACTERS:
        raise InputError(f"The name has {len(name):,} characters; the limit is {MAX_NAME_CHARACTERS}.")
    return " ".join(name.split())


def _renamed(words: Sequence[Word], old: str, new: str) -> tuple[Word, ...]:
    return tuple(typed(replace(word, speaker=new)) if word.speaker == old else word for word in words)
