"""A transcript: timed words."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import ClassVar, Self

from speech.events import Word, Words, text_of
from speech.library.documents import Kind, Record
from speech.text import subtitles


@dataclass(frozen=True)
class Transcript:
    words: tuple[Word, ...]
    language: str | None

    kind: ClassVar[Kind] = "transcript"
    formats: ClassVar[tuple[str, ...]] = subtitles.FORMATS

    @classmethod
    def replay(cls, journal: Iterable[Record]) -> Self:
        words: list[Word] = []
        language = None
        for record in journal:
            words += (Word(*word) for word in record["words"])
            language = record["language"] or language
        return cls(tuple(words), language)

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

    def export(self, format: str) -> str:
        """As `txt`, `srt`, `vtt` or `json`."""
        return subtitles.write_transcript(self.words, format, self.language)


def words_record(update: Words) -> Record:
    return {"type": "words", "words": [astuple(word) for word in update.final], "language": update.language}
