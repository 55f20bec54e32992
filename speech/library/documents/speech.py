"""Speech: a text or a book, its pieces, and each piece's takes. speech/library/takes.py has their audio.

The records of its journal:

    text    the `text` as it was typed, and the `base` entry that it builds on
    book    in place of that: `title`, `author`, `language`, `cover`, `chapters`, `left_out` and `base`
    takes   the fields of a `Piece`, which replace earlier records of its `number`
    title   a `chapter`'s new `title`
    pause   the `seconds` of silence at the end
    piece   in format 2: a sentence, with its `start` and `end` in the whole recording
"""

import base64
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, astuple, dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import regex

from speech.audio.encode import Tags
from speech.errors import InputError
from speech.events import Spoken, Word
from speech.library.documents import Kind, Record
from speech.library.storage import typed
from speech.text.books.book import Book, Chapter, Cover, LeftOut
from speech.text.rewording import reworded
from speech.text.subtitles import lines, write_transcript

LEAD_SECONDS = 0.5  # of the gap before a chapter that belong to it
WHOLE_RECORDING = "audio.wav"  # holds all the takes of an entry of format 1 or 2

_MAX_SECONDS = 10**6  # of one take or gap. A record that says more is damaged
_WORD = regex.compile(r" ?(?:[\p{Han}\p{Hiragana}\p{Katakana}]\p{P}*|[^\s\p{Han}\p{Hiragana}\p{Katakana}]+)")


@dataclass(frozen=True)
class Take:
    """One recording of a piece. It holds its own words, so choosing a take also chooses what is shown."""

    typed: str  # "$5", as in the subtitles
    text: str  # "five dollars", as the model was given it
    voice: str | None = None  # the id of a preset or a saved voice
    say: str = ""  # a respelling that was spoken in place of `typed`
    model: str = ""
    key: str = ""  # a digest of words, voice, model and settings. Format 1 has none
    seed: int | None = None
    file: str = WHOLE_RECORDING  # within the entry's folder
    start: float = 0.0  # in that file
    seconds: float = 0.0
    rate: int = 0  # 0 in `WHOLE_RECORDING`, whose header has it
    heard: str | None = None  # its transcript, if it has been checked
    differs: bool = False  # from that transcript

    def __post_init__(self) -> None:
        if not (0 <= self.start < _MAX_SECONDS and 0 <= self.seconds < _MAX_SECONDS):
            raise ValueError("This is no take.")


@dataclass(frozen=True)
class Piece:
    """A sentence, or what else a model is given at once."""

    number: int  # from 0
    written: str  # its words in the source, before any rewording
    voice: str | None  # that the source gives it. A take may have another
    silence: float  # seconds before it
    chapter: int  # an index of the book's parts
    takes: tuple[Take, ...]
    chosen: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.chosen < len(self.takes) and 0 <= self.silence < _MAX_SECONDS):
            raise ValueError("This is no piece.")

    @property
    def take(self) -> Take:
        return self.takes[self.chosen]

    def with_voices(self, voice_id: Callable[[str], str]) -> Self:
        """Formats 1 and 2 give a saved voice's name at the time, and not its id."""
        takes = tuple(replace(take, voice=take.voice and voice_id(take.voice)) for take in self.takes)
        return replace(self, voice=self.voice and voice_id(self.voice), takes=takes)

    def choosing(self, take: int) -> Self:
        if not 0 <= take < len(self.takes):
            raise InputError(f"Sentence {self.number + 1} has no take {take + 1}.")
        return replace(self, chosen=take)

    def with_take(self, take: Take) -> Self:
        """With one more, which is chosen."""
        return replace(self, takes=(*self.takes, take), chosen=len(self.takes))

    def spoken(self, previous_end: float) -> Spoken:
        take, start = self.take, previous_end + self.silence
        end = start + take.seconds
        return Spoken(take.text, start, end, take.voice, take.typed, self.chapter, take.heard, take.differs)


class ChapterMark(NamedTuple):
    title: str
    start: float
    end: float
    part: int  # its index in the book


@dataclass(frozen=True)
class Speech:
    original: str | Book  # as it was typed or read, with its chapters' present titles
    pieces: tuple[Piece, ...]
    closing_silence: float = 0.0
    base: str | None = None  # the history entry that it was built on

    kind: ClassVar[Kind] = "speech"
    formats: ClassVar[tuple[str, ...]] = ("srt", "vtt")

    @classmethod
    def replay(cls, journal: Iterable[Record]) -> Self:
        source: str | Book = ""
        pieces: dict[int, Piece] = {}
        closing, base, end = 0.0, None, 0.0
        for record in journal:
            match record:
                case {"type": "takes"}:
                    piece = piece_of(record)
                    pieces[piece.number] = piece
                case {"type": "piece"}:
                    pieces[len(pieces)], end = _older_piece(record, len(pieces), end), record["end"]
                case {"type": "text"}:
                    source, base = typed(Chapter("", record["text"])).text, record.get("base")
                case {"type": "book"}:
                    source, base = book_of(record), record.get("base")
                case {"type": "title", "chapter": int(part), "title": str(title)} if isinstance(source, Book):
                    source = source.changed({part: {"title": title}})
                case {"type": "pause", "seconds": float(seconds)} if 0 <= seconds < _MAX_SECONDS:
                    closing = seconds
        return cls(source, tuple(pieces[number] for number in sorted(pieces)), closing, base and str(base))

    @staticmethod
    def journal_of_format_1(folder: Path) -> Iterator[Record]:
        take = json.loads((folder / "take.json").read_bytes())
        yield source_record(take["order"]["text"])
        yield from ({"type": "piece", **sentence} for sentence in take["sentences"])

    @cached_property
    def source(self) -> str | Book:
        """The text as it stands now: the original, with the pieces that were reworded."""
        original = self.original
        texts = [original] if isinstance(original, str) else [part.text for part in original.parts]
        has_labels, changes = any(piece.voice for piece in self.pieces), {}
        for chapter, pieces in groupby(self.pieces, lambda piece: piece.chapter):
            pairs = [(piece.written, piece.take.typed) for piece in pieces]
            if chapter < len(texts) and any(old != new for old, new in pairs):
                changes[chapter] = {"text": reworded(texts[chapter], pairs, has_labels)}
        if not changes:
            return original
        return changes[0]["text"] if isinstance(original, str) else original.changed(changes)

    @cached_property
    def timeline(self) -> tuple[Spoken, ...]:
        """Each piece's chosen take, with its place in the whole audio."""
        placed: list[Spoken] = []
        for piece in self.pieces:
            placed.append(piece.spoken(placed[-1].end if placed else 0.0))
        return tuple(placed)

    @property
    def seconds(self) -> float:
        return self.timeline[-1].end + self.closing_silence if self.pieces else 0.0

    @property
    def text(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.text

    @property
    def empty(self) -> bool:
        return not self.pieces

    def export(self, format: str) -> str:
        """No subtitle reaches over two pieces, and so none over two speakers, except in format 1."""
        groups = [list(_words(spoken)) for spoken in self.timeline]
        if not any(piece.take.key for piece in self.pieces):
            groups = [[word for group in groups for word in group]]
        return write_transcript((), format, cues=(line for group in groups for line in lines(group)))

    @cached_property
    def marks(self) -> list[ChapterMark]:
        """The chapters that have been spoken. Together they cover the whole audio."""
        if isinstance(self.original, str):
            return []
        starts: dict[int, float] = {}
        for spoken in self.timeline:
            starts.setdefault(spoken.chapter, spoken.start - LEAD_SECONDS if starts else 0.0)
        parts = dict(enumerate(self.original.parts))
        starts = {part: start for part, start in starts.items() if part in parts}
        ends = [*list(starts.values())[1:], self.seconds]
        titles = (parts[part].title for part in starts)
        return list(map(ChapterMark, titles, starts.values(), ends, starts))

    def tags(self, mark: ChapterMark | None = None) -> Tags:
        """For a file of all of it, or of one chapter."""
        if isinstance(book := self.original, str):
            return Tags()
        cover = book.cover.data if book.cover else b""
        texts = {"title": book.title, "album": book.title, "genre": "Audiobook"}
        texts |= dict.fromkeys(("artist", "album_artist"), book.author) if book.author else {}
        if mark is None:
            return Tags(texts, [each[:3] for each in self.marks], cover)
        track = f"{max(chapter_number(book, mark.part), 1)}/{len(book.chapters)}"
        return Tags(texts | {"title": mark.title, "track": track}, (), cover)


def chapter_number(book: Book, part: int) -> int:
    """The book's own number of a chapter. A left-out part has that of the chapter before it."""
    return sum(isinstance(each, Chapter) for each in book.parts[: part + 1])


def source_record(source: str | Book, base: str | None = None) -> Record:
    if isinstance(source, str):
        return {"type": "text", "text": source, "base": base}
    cover = source.cover and [source.cover.media_type, base64.b64encode(source.cover.data).decode()]
    about = {"title": source.title, "author": source.author, "language": source.language, "cover": cover}
    parts = {"chapters": [*map(astuple, source.chapters)], "left_out": [*map(astuple, source.left_out)]}
    return {"type": "book", **about, **parts, "base": base}


def book_of(record: Record) -> Book:
    chapters = tuple(typed(Chapter(*chapter)) for chapter in record["chapters"])
    left_out = tuple(typed(LeftOut(*part)) for part in record.get("left_out", ()))
    cover = record["cover"] and Cover(base64.b64decode(record["cover"][1]), record["cover"][0])
    return typed(Book(record["title"], chapters, record["author"], record["language"], cover, left_out))


def piece_record(piece: Piece) -> Record:
    """It replaces any earlier record of the piece with this number."""
    return {"type": "takes", **asdict(piece)}


def piece_of(record: Record) -> Piece:
    fields = {name: value for name, value in record.items() if name != "type"}
    fields["takes"] = tuple(typed(Take(**take)) for take in record["takes"])
    return typed(Piece(**fields))


def _older_piece(record: Record, number: int, previous_end: float) -> Piece:
    """Formats 1 and 2 give a piece's times in the whole recording, which is then its one take's file."""
    words, start = record.get("typed") or record["text"], record["start"]
    known = {name: record[name] for name in ("voice", "key", "heard", "differs") if name in record}
    take = typed(Take(words, record["text"], start=start, seconds=record["end"] - start, **known))
    silence, chapter = max(start - previous_end, 0), int(record.get("chapter", 0))
    return Piece(number, words, take.voice, silence, chapter, (take,))


def _words(spoken: Spoken) -> Iterator[Word]:
    """As they were typed. A piece's times are exact. Within it, each character gets an equal share."""
    text = f" {spoken.typed}"
    share = (spoken.end - spoken.start) / len(text)
    for word in _WORD.finditer(text):
        yield Word(word[0], spoken.start + word.start() * share, spoken.start + word.end() * share)
