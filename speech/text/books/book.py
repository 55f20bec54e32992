"""A book: its chapters, and what its reader left out of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from speech.errors import InputError
from speech.text.language import language_code

MAX_TITLE_CHARACTERS = 120


@dataclass(frozen=True)
class Chapter:
    title: str  # plain text
    text: str  # Markdown, with its own heading; a blank line separates paragraphs
    spoken: bool = True


@dataclass(frozen=True)
class LeftOut:
    """Text of the file that is in no chapter. It is listed, and spoken only if the user asks for it."""

    kind: str  # one lower-case word for the user: "licence", "contents", "notes", "furniture"
    title: str  # plain text
    text: str  # Markdown
    position: int  # how many chapters are read before it
    spoken: bool = False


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
    notice: str | None = field(default=None, compare=False)  # for the user, about how the file was read

    @cached_property
    def parts(self) -> tuple[Chapter | LeftOut, ...]:
        """The chapters and what was left out, in reading order."""
        placed: list[tuple[float, Chapter | LeftOut]] = [*enumerate(self.chapters, 1)]
        placed += ((part.position, part) for part in self.left_out)
        return tuple(part for _, part in sorted(placed, key=lambda pair: pair[0]))

    @cached_property
    def text(self) -> str:
        """All that is to be spoken."""
        return "\n\n".join(part.text for part in self.parts if part.spoken)

    def changed(self, changes: Mapping[int, Mapping[str, Any]]) -> Self:
        """With new values for fields of some `parts`, by their index."""
        parts = [replace(part, **changes.get(index, {})) for index, part in enumerate(self.parts)]
        chapters = tuple(part for part in parts if isinstance(part, Chapter))
        return replace(self, chapters=chapters, left_out=tuple(p for p in parts if isinstance(p, LeftOut)))

    def only(self, chapters: Iterable[int] | None = None, include: Iterable[int | str] = ()) -> Self:
        """With just these chapters to be spoken, by default all. They count from 1, and keep their numbers.

        `include` adds left-out parts: by their own number from 1, by their kind, or "all".
        """
        wanted, added = set(range(1, len(self.chapters) + 1) if chapters is None else chapters), set(include)
        if wrong := [number for number in sorted(wanted) if not 1 <= number <= len(self.chapters)]:
            raise InputError(f"There is no chapter {wrong[0]}: they go from 1 to {len(self.chapters)}.")
        left_out = list(enumerate((part for part in self.parts if isinstance(part, LeftOut)), 1))
        if unknown := added.difference(["all"], *((number, part.kind) for number, part in left_out)):
            listed = ", ".join(f"{number} ({part.kind})" for number, part in left_out[:20]) or "nothing"
            raise InputError(f"There is no left-out part {unknown.pop()!r}. Left out: {listed}.")
        return replace(
            self,
            chapters=tuple(replace(each, spoken=n in wanted) for n, each in enumerate(self.chapters, 1)),
            left_out=tuple(replace(each, spoken=bool(added & {n, each.kind, "all"})) for n, each in left_out),
        )


def tidy(text: str | None) -> str:
    return " ".join((text or "").replace("\xad", "").split())


def declared_language(tag: str | None) -> str | None:
    try:
        return None if not tag or tag.lower() == "und" else language_code(tag)
    except InputError:
        return None
