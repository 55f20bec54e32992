"""Speech, transcripts and calls: the jobs' results, and what the history holds.

A document is stored as a journal, a list of JSON records that only grows, and is read by replaying that.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, Self, TypeAlias

Kind: TypeAlias = Literal["speech", "transcript", "call"]
Record: TypeAlias = dict[str, Any]  # with a "type". Stored records must be understood by every later release


class Document(Protocol):
    kind: ClassVar[Kind]
    formats: ClassVar[tuple[str, ...]]  # that `export` writes

    @classmethod
    def replay(cls, journal: Iterable[Record]) -> Self:
        """It reads one record at a time, and raises at once for a malformed one, which is then left out."""

    @staticmethod
    def journal_of_format_1(folder: Path) -> Iterator[Record]:
        """From the files of a history entry of format 1."""

    @property
    def text(self) -> str:
        """What the history shows and searches."""

    @property
    def empty(self) -> bool:
        """There is nothing worth keeping."""

    def export(self, format: str) -> str: ...
