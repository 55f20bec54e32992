"""The paragraphs and headings that a reader finds in a file."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import regex

from speech.text.tags import SOUND_TAG

Omission: TypeAlias = Literal[
    "licence",
    "credits",
    "contents",
    "links",
    "notes",
    "headers",
    "numbers",
    "furniture",
    "hidden",
    "code",
    "reasoning",
]

# Only what Markdown would take for a mark, so that a text box shows no needless backslash.
_MARKS = regex.compile(
    rf"(?:{SOUND_TAG.pattern})(*SKIP)(*FAIL)"
    r"|\\(?=[[:punct:]])|`|\](?=\()|^\[(?=[^\]]*\]:)|<(?=[a-zA-Z/!?])|&(?=#?\w+;)|~(?=~)"
    r"|^(?:[-+*](?=[ *-]|$)|#(?=#* )|>)"
)
_PAIRED = [regex.compile(pattern) for pattern in (r"(?<!\\)\*(?<! \*(?= ))", r"(?<![^\W_])_|_(?![^\W_])")]


@dataclass(slots=True)
class Block:
    text: str  # plain
    level: int = 0  # of a heading, from 1
    starts: str | None = None  # the title of the chapter that starts here
    source: str | None = None  # its Markdown, if it was written in that
    omitted: Omission | None = None  # why it is listed and not spoken

    @property
    def markdown(self) -> str:
        if self.source is not None:
            return self.source
        text = _MARKS.sub(r"\\\g<0>", self.text)
        for marks in _PAIRED:
            text = marks.sub(r"\\\g<0>", text) if len(marks.findall(text)) > 1 else text
        return f"{'#' * min(self.level, 6)} " * bool(self.level) + text

    @property
    def lines(self) -> list[str]:
        return self.source.split("\n") if self.source and not self.level else [self.text]
