"""What was spoken, transcribed and said in calls. Each entry is written as it grows."""

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import Timeout

from speech.errors import InputError
from speech.library.documents import Kind, Record
from speech.library.entry import DOCUMENTS, FORMAT, MALFORMED, HistoryEntry
from speech.library.storage import storage_errors
from speech.library.writer import EntryWriter, locked
from speech.paths import discard_abandoned_drafts, remove_folder

CLOSING_SECONDS = 10.0  # that a reader waits for an entry whose job has just been cancelled

_ID = re.compile(r"\d{8}-\d{12}-[0-9a-f]{8}")  # sorts by time


@dataclass(frozen=True)
class Damaged:
    """An entry that cannot be read. It can still be removed."""

    id: str
    reason: str


class History:
    """A folder per entry, under a generated id. Several threads and processes may share it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def begin(
        self, kind: Kind, settings: dict[str, Any], request: dict[str, Any], title: str = ""
    ) -> EntryWriter:
        """`settings` and `request` hold JSON values. Never blocks."""
        created = datetime.now(UTC)
        folder = self.folder / f"{created:%Y%m%d-%H%M%S%f}-{secrets.token_hex(4)}"
        return EntryWriter(HistoryEntry(folder, kind, created, settings, request, title=title))

    def reopen(self, entry_id: str) -> EntryWriter:
        """Go on writing an entry, after its last record and its last sample."""
        return EntryWriter(self.get_closed(entry_id))

    def get(self, entry_id: str) -> HistoryEntry:
        """Also one that is still open."""
        entry = _read(self._path(entry_id))
        if isinstance(entry, Damaged):
            raise InputError(f"This history entry cannot be opened: {entry.reason}.")
        return entry

    def get_closed(self, entry_id: str) -> HistoryEntry:
        deadline = time.monotonic() + CLOSING_SECONDS
        while (entry := self.get(entry_id)).state == "open":
            if time.monotonic() > deadline:
                raise InputError("This entry is still being recorded.")
            time.sleep(0.05)
        return entry

    def amend(self, entry_id: str, records: Sequence[Record] = (), **changes: Any) -> HistoryEntry:
        """Add records to a closed entry's journal, and change fields such as its `title`."""
        with locked(self.get_closed(entry_id).folder):
            entry = replace(self.get(entry_id), **changes)
            if records:
                journal = [*entry.journal(), *records]
                entry = replace(entry, text=DOCUMENTS[entry.kind].replay(journal).text)
                entry.save_journal(journal)
            entry.save()
        return entry

    def append(self, entry_id: str, records: Sequence[Record], text_changed: bool = False) -> None:
        """Add records to a closed entry's journal. Unless its text has changed, only they are written."""
        entry = self.get_closed(entry_id)
        with storage_errors(), locked(entry.folder):
            if entry.format < FORMAT:  # so that an older release refuses the entry, and does not misread it
                self.get(entry_id).save()
            entry.append_records(records)
            if text_changed:
                replace(self.get(entry_id), text=entry.document(DOCUMENTS[entry.kind]).text).save()

    def remove(self, entry_id: str) -> None:
        folder = self._path(entry_id)
        try:
            with locked(folder, CLOSING_SECONDS):
                remove_folder(folder)
        except Timeout as error:
            raise InputError("This entry is still being recorded.") from error

    def __contains__(self, entry_id: str) -> bool:
        return bool(_ID.fullmatch(entry_id)) and (self.folder / entry_id).is_dir()

    def find(self, kind: Kind | None = None, words: str = "") -> Iterator[HistoryEntry | Damaged]:
        """The closed entries with all these words in their title, text or settings, the newest first.

        Each is read only when it is asked for.
        """
        wanted = words.casefold().split()
        for name in sorted((path.name for path in self.folder.glob("*")), reverse=True):
            if name not in self:
                continue
            entry = _read(self.folder / name)
            if isinstance(entry, Damaged):
                if not (kind or wanted) and name in self:  # not one that was deleted meanwhile
                    yield entry
            elif entry.state != "open" and kind in (None, entry.kind) and _mentions(entry, wanted):
                yield entry

    @property
    def version(self) -> int:
        """Changes with every change to an entry, since each makes and removes a lock file in the folder."""
        return self.folder.stat().st_mtime_ns if self.folder.exists() else 0

    def recover(self) -> None:
        """Close the entries that a killed process left open, and delete its drafts and locks."""
        for lock in self.folder.glob(".*.lock"):
            with suppress(Timeout, OSError), locked(folder := self.folder / lock.stem[1:], timeout=0):
                discard_abandoned_drafts(folder, seconds=0)
            _read(folder)
        discard_abandoned_drafts(self.folder)

    def list(self) -> list[HistoryEntry | Damaged]:
        return [*self.find()]

    def _path(self, entry_id: str) -> Path:
        if entry_id not in self:
            raise InputError("That entry is no longer in the history.")
        return self.folder / entry_id


def _mentions(entry: HistoryEntry, words: list[str]) -> bool:
    if not words:
        return True
    content = " ".join([entry.title, entry.text, *map(str, entry.settings.values())]).casefold()
    return all(word in content for word in words)


def _read(folder: Path) -> HistoryEntry | Damaged:
    try:
        entry = HistoryEntry.read(folder)
        return _recovered(entry) if entry.state == "open" else entry
    except InputError as error:
        return Damaged(folder.name, str(error))
    except MALFORMED:
        return Damaged(folder.name, "its record is damaged")


def _recovered(entry: HistoryEntry) -> HistoryEntry:
    """An open entry that nobody holds has lost its writer, and is closed as ended early."""
    with suppress(Timeout), locked(entry.folder, timeout=0):
        entry = HistoryEntry.read(entry.folder)  # its writer may have closed it just now
        if entry.state == "open":
            entry = replace(entry, text=entry.document(DOCUMENTS[entry.kind]).text, state="ended early")
            with suppress(OSError):  # the disk may still be full
                discard_abandoned_drafts(entry.folder, seconds=0)
                entry.save()
    return entry
