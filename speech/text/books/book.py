"""A book: its chapters, and what its reader left out of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from speech.errors import InputError
from speech.text.language import language_code

MAX_TITLE_CHARACTERS = 120


@dataclass(frozen=True)
class Chapter:
    title: str  # plain text
    text: str  # Markdown, with its own heading; a blank line separates paragraphs


@dataclass(frozen=True)
class LeftOut:
    """Text of the file that is in no chapter. It is listed, and spoken only if the user asks for it."""

    kind: str  # one lower-case word for the user: "licence", "contents", "notes", "furniture"
    title: str  # plain text
    text: str  # Markdown
    position: int  # how many chapters are read before it


@dataclass(frozen=True)
class Cover:
    data: bytes
    media_type: str


@dataclass(frozen=True)
class Book:
    title: str  # the file's name, if the book gives none
    chapters: tuple[Chapter, ...]
    author: str | None = None
    language: str | None = None  # a code such as "en", as the file declares it
    cover: Cover | None = None
    left_out: tuple[LeftOut, ...] = ()
    notice: str | None = None  # for the user, about how the file was read

    @cached_property
    def text(self) -> str:
        return "\n\n".join(chapter.text for chapter in self.chapters)

    def only(self, numbers: Iterable[int]) -> Self:
        """With just these chapters, which count from 1, in reading order."""
        wanted = sorted(set(numbers))
        if not wanted:
            raise InputError("Choose at least one chapter.")
        if wanted[0] < 1 or wanted[-1] > len(self.chapters):
            wrong = wanted[0] if wanted[0] < 1 else wanted[-1]
            raise InputError(f"There is no chapter {wrong}: they go from 1 to {len(self.chapters)}.")
        return replace(self, chapters=tuple(self.chapters[number - 1] for number in wanted))


def tidy(text: str | None) -> str:
    return " ".join((text or "").replace("\xad", "").split())


def declared_language(tag: str | None) -> str | None:
    try:
        return None if not tag or tag.lower() == "und" else language_code(tag)
    except InputError:
        return None
