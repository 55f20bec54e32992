"""Speech: a text, and where each of its pieces lies in the audio."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar, Self

import regex

from speech.events import Spoken, Word
from speech.library.documents import Kind, Record
from speech.text.subtitles import write_transcript

_WORD = regex.compile(r" ?(?:[\p{Han}\p{Hiragana}\p{Katakana}]\p{P}*|[^\s\p{Han}\p{Hiragana}\p{Katakana}]+)")


@dataclass(frozen=True)
class Speech:
    text: str  # as it was typed
    pieces: tuple[Spoken, ...]

    kind: ClassVar[Kind] = "speech"
    formats: ClassVar[tuple[str, ...]] = ("srt", "vtt")

    @classmethod
    def replay(cls, journal: Iterable[Record]) -> Self:
        text, pieces = "", []
        for record in journal:
            match record:
                case {"type": "text"}:
                    text = record["text"]
                case {"type": "piece", **piece}:
                    pieces.append(Spoken(**piece))
        return cls(text, tuple(pieces))

    @staticmethod
    def journal_of_format_1(folder: Path) -> Iterator[Record]:
        take = json.loads((folder / "take.json").read_bytes())
        yield text_record(take["order"]["text"])
        yield from (piece_record(Spoken(**sentence)) for sentence in take["sentences"])

    @property
    def empty(self) -> bool:
        return not self.pieces

    def export(self, format: str) -> str:
        return write_transcript([word for piece in self.pieces for word in _words(piece)], format)


def text_record(text: str) -> Record:
    return {"type": "text", "text": text}


def piece_record(piece: Spoken) -> Record:
    return {"type": "piece", **asdict(piece)}


def _words(piece: Spoken) -> Iterator[Word]:
    """A piece's times are exact. Within it, each character gets an equal share."""
    text = f" {piece.text}"
    share = (piece.end - piece.start) / len(text)
    for word in _WORD.finditer(text):
        yield Word(word[0], piece.start + word.start() * share, piece.start + word.end() * share)
