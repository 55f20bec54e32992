"""A book, and how the paragraphs that a reader finds become its chapters."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import regex

from speech.errors import InputError
from speech.text.clean import without_note_marks
from speech.text.language import language_code
from speech.text.prepare import MAX_CHARACTERS

MAX_TITLE_CHARACTERS = 120

_UNITS = "one|two|three|four|five|six|seven|eight|nine"
_COUNT = rf"(?:\d+|[IVXLC]+|(?i:{_UNITS}|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif)ty(?:-\w+)?))"
PART = regex.compile(rf"(?i:part|book|volume|teil|partie|parte) {_COUNT}\b")
CHAPTER = regex.compile(  # a heading that no style marks as one
    rf"(?=\p{{Lu}})(?i:chapter|part|book|kapitel|chapitre|cap[ií]tulo|capitolo|глава) {_COUNT}"
    r"(?:\.|[.:—– -]+[\p{Lu}\"“][^.]{0,80}\.?)?"
    r"|(?=\p{Lu})(?i:prologue|epilogue|preface|foreword|afterword)\.?"
    r"|第[\d一二三四五六七八九十百千零]+[章回](?: .{0,30})?"
)
_CONTENTS = regex.compile(
    r"(?i)(?:table of )?contents\.?|inhalt(?:sverzeichnis)?|table des matières|目[录次]"
)
_NOTES = regex.compile(r"(?i)(?:foot|end)?notes[.:]?")
_MARKDOWN = regex.compile(r"[\\`*_\[\]<>&|~#]|^[-+=]|(?<=^\d+)[.)]")


@dataclass(frozen=True)
class Chapter:
    title: str  # plain text
    text: str  # Markdown, with its own heading; a blank line separates paragraphs


@dataclass(frozen=True)
class LeftOut:
    """Text of the file that is in no chapter. It is listed, and spoken only if the user asks for it."""

    kind: str  # one lower-case word for the user: "licence", "contents", "notes", "headers", "navigation"
    title: str  # plain text, such as "Notes to The Flood"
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


@dataclass(slots=True)
class Block:
    """A paragraph or a heading, in plain text."""

    text: str
    level: int = 0  # of a heading, from 1
    starts: str | None = None  # the title of the chapter that the book's own contents start here
    source: str | None = None  # its Markdown, if it was written in that

    @property
    def markdown(self) -> str:
        if self.source is not None:
            return self.source
        return f"{'#' * min(self.level, 6)} " * bool(self.level) + _MARKDOWN.sub(r"\\\g<0>", self.text)


def tidy(text: str | None) -> str:
    return " ".join((text or "").replace("\xad", "").split())


def declared_language(tag: str | None) -> str | None:
    try:
        return None if not tag or tag.lower() == "und" else language_code(tag)
    except InputError:
        return None


def chapters(found: Iterable[Block], title: str) -> tuple[Chapter, ...]:
    """Cut where the book's contents say, or else at its headings. `title` names what comes before those."""
    blocks = list(_limited(found))
    if not any(block.starts for block in blocks):
        _start_at_headings(blocks)
    groups: list[list[Block]] = []
    for block in blocks:
        if block.starts or not groups:
            groups.append([])
        groups[-1].append(block)
    made: list[Chapter] = []
    waiting: list[Block] = []  # headings with no text of their own, which open the next chapter
    for group in groups:
        name = group[0].starts or title
        if _is_apparatus(name, group):
            continue
        waiting += group
        if group is groups[-1] or not all(block.level for block in group):
            made.append(
                Chapter(name[:MAX_TITLE_CHARACTERS], "\n\n".join(block.markdown for block in waiting))
            )
            waiting = []
    return tuple(made)


def _limited(blocks: Iterable[Block]) -> Iterator[Block]:
    characters = 0
    for block in blocks:
        if (characters := characters + len(block.text)) > MAX_CHARACTERS:
            raise InputError(f"The book is too long; the limit is {MAX_CHARACTERS:,} characters.")
        block.text = tidy(without_note_marks(block.text))
        if block.text or block.source:
            yield block


def _start_at_headings(blocks: list[Block]) -> None:
    """At the highest level that repeats, and one below if that is the level of the parts."""
    if sum(bool(block.level) for block in blocks) < 2:
        for block in blocks:
            if not block.level and CHAPTER.fullmatch(block.text):
                block.level, block.source = 2, None
    counts = Counter(block.level for block in blocks if block.level and not PART.match(block.text))
    deepest = min((level for level in counts if counts[level] > 1), default=min(counts, default=6))
    for before, block in zip([None, *blocks], blocks, strict=False):
        # "Chapter 1" and the name under it are one title.
        if (
            block.level
            and before
            and before.starts
            and CHAPTER.fullmatch(before.text)
            and not (PART.match(before.text) or CHAPTER.fullmatch(block.text))
        ):
            before.starts = f"{before.text.rstrip('.:')}: {block.text}"
        elif 0 < block.level <= deepest:
            block.starts = block.text


def _is_apparatus(title: str, blocks: list[Block]) -> bool:
    """A table of contents, or the heading of notes that were left out."""
    if _CONTENTS.fullmatch(title):
        return all(
            len(line) <= MAX_TITLE_CHARACTERS
            for block in blocks
            for line in (block.source or block.text).split("\n")
        )
    return bool(_NOTES.fullmatch(title)) and all(block.level for block in blocks)
