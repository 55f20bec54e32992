"""A history entry's journal: one JSON record on each line. Damage to a line costs only that record."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from speech.library.documents import Document, Record
from speech.library.storage import MALFORMED, parse_json

# Each record that a document refuses costs another replay. After so many, all later ones are left out.
MAX_REFUSED = 50

Doc = TypeVar("Doc", bound=Document)


@dataclass(frozen=True)
class Replay(Generic[Doc]):
    document: Doc
    records: list[Record]  # that it was made from
    damaged: bool  # some were left out


def journal_line(record: Record) -> bytes:
    return json.dumps(record).encode() + b"\n"


def provisional_record(record: Record) -> Record:
    """It counts only while it is the last."""
    return {"type": "provisional", "record": record}


def read_lines(path: Path, *, complete: bool) -> list[Record | None]:
    """None stands for a damaged line. Unless the journal is `complete`, a kill may have cut its last one."""
    *whole, rest = path.read_bytes().split(b"\n")
    cut_by_a_kill = not complete and rest.startswith(b"{")
    return [*map(_record, whole), *([None] if rest and not cut_by_a_kill else [])]


def last_provisional(path: Path) -> list[Record]:
    """The provisional record that counts, if there is one."""
    with suppress(*MALFORMED):
        if (last := _record(path.read_bytes().rsplit(b"\n", 2)[-2])) and last["type"] == "provisional":
            return [last["record"]]
    return []


def append_lines(path: Path, records: Iterable[Record]) -> None:
    """It first removes a last line that is cut off."""
    with path.open("rb+") as journal:
        journal.seek(max(journal.seek(0, os.SEEK_END) - 1, 0))
        if journal.read(1) not in (b"\n", b""):
            journal.seek(0)
            journal.truncate(journal.seek(journal.read().rfind(b"\n") + 1))
        journal.write(b"".join(map(journal_line, records)))
        journal.flush()
        os.fsync(journal.fileno())


def replay(kind: type[Doc], lines: Sequence[Record | None], provisional: bool = True) -> Replay[Doc]:
    """The document of all records that can be used."""
    records = [line for line in lines if line and line["type"] != "provisional"]
    if provisional and lines and (last := lines[-1]) and last["type"] == "provisional":
        records.append(last.get("record", {}))
    refused = 0
    while True:
        rest: Iterator[Record] = iter(records)
        try:
            return Replay(kind.replay(rest), records, bool(refused) or None in lines)
        except MALFORMED:
            if not records:
                raise
            culprit = max(len(records) - sum(1 for _ in rest) - 1, 0)
            refused += 1
            del records[culprit : culprit + 1 if refused < MAX_REFUSED else None]


def _record(line: bytes) -> Record | None:
    with suppress(*MALFORMED):
        if isinstance((record := parse_json(line))["type"], str):
            return record
    return None
