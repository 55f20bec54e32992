"""Speech: a text or a book, and where each of its pieces lies in the audio."""

import base64
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import regex

from speech.audio.encode import Tags
from speech.events import Spoken, Word
from speech.library.documents import Kind, Record
from speech.text.books.book import Book, Chapter, Cover
from speech.text.subtitles import lines, write_transcript

LEAD_SECONDS = 0.5  # of the gap before a chapter that belong to it

_WORD = regex.compile(r" ?(?:[\p{Han}\p{Hiragana}\p{Katakana}]\p{P}*|[^\s\p{Han}\p{Hiragana}\p{Katakana}]+)")


class ChapterMark(NamedTuple):
    title: str
    start: float
    end: float


@dataclass(frozen=True)
class Speech:
    source: str | Book  # as it was typed or read
    pieces: tuple[Spoken, ...]

    kind: ClassVar[Kind] = "speech"
    formats: ClassVar[tuple[str, ...]] = ("srt", "vtt")

    @classmethod
    def replay(cls, journal: Iterable[Record]) -> Self:
        source: str | Book = ""
        pieces = []
        for record in journal:
            match record:
                case {"type": "text"}:
                    source = record["text"]
                case {"type": "book"}:
                    source = book_of(record)
                case {"type": "piece", **piece}:
                    pieces.append(Spoken(**piece))
        return cls(source, tuple(pieces))

    @staticmethod
    def journal_of_format_1(folder: Path) -> Iterator[Record]:
        take = json.loads((folder / "take.json").read_bytes())
        yield text_record(take["order"]["text"])
        yield from (piece_record(Spoken(**sentence)) for sentence in take["sentences"])

    @property
    def text(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.text

    @property
    def empty(self) -> bool:
        return not self.pieces

    def export(self, format: str) -> str:
        """No subtitle reaches over two pieces, and so none over two speakers."""
        groups = [list(_words(piece)) for piece in self.pieces]
        if all(
            piece.typed is None for piece in self.pieces
        ):  # of format 1, whose subtitles stay as they were
            groups = [[word for group in groups for word in group]]
        return write_transcript((), format, cues=(line for group in groups for line in lines(group)))

    def marks(self, seconds: float) -> list[ChapterMark]:
        """The chapters that have been spoken. Together they cover so many seconds of audio."""
        if isinstance(self.source, str) or not self.pieces:
            return []
        starts: dict[int, float] = {}
        for piece in self.pieces:
            starts.setdefault(piece.chapter, piece.start - LEAD_SECONDS if starts else 0.0)
        ends = [*list(starts.values())[1:], seconds]
        titles = (self.source.chapters[chapter].title for chapter in starts)
        return list(map(ChapterMark, titles, starts.values(), ends))

    def tags(self, seconds: float, chapter: int | None = None) -> Tags:
        """For a file of all of it, or of one of its `marks`."""
        if isinstance(book := self.source, str):
            return Tags()
        marks, cover = self.marks(seconds), book.cover.data if book.cover else b""
        texts = {"title": book.title, "album": book.title, "genre": "Audiobook"}
        texts |= dict.fromkeys(("artist", "album_artist"), book.author) if book.author else {}
        if chapter is None:
            return Tags(texts, marks, cover)
        return Tags(
            texts | {"title": marks[chapter].title, "track": f"{chapter + 1}/{len(marks)}"}, (), cover
        )


def source_record(source: str | Book) -> Record:
    if isinstance(source, str):
        return text_record(source)
    cover = source.cover and [source.cover.media_type, base64.b64encode(source.cover.data).decode()]
    chapters = [[chapter.title, chapter.text] for chapter in source.chapters]
    about = {"title": source.title, "author": source.author, "language": source.language}
    return {"type": "book", **about, "chapters": chapters, "cover": cover}


def book_of(record: Record) -> Book:
    chapters = tuple(Chapter(*chapter) for chapter in record["chapters"])
    cover = record["cover"] and Cover(base64.b64decode(record["cover"][1]), record["cover"][0])
    return Book(record["title"], chapters, record["author"], record["language"], cover)


def text_record(text: str) -> Record:
    return {"type": "text", "text": text}


def piece_record(piece: Spoken) -> Record:
    return {"type": "piece", **asdict(piece)}


def _words(piece: Spoken) -> Iterator[Word]:
    """As they were typed. A piece's times are exact. Within it, each character gets an equal share."""
    text = f" {piece.text if piece.typed is None else piece.typed}"
    share = (piece.end - piece.start) / len(text)
    for word in _WORD.finditer(text):
        yield Word(word[0], piece.start + word.start() * share, piece.start + word.end() * share)
