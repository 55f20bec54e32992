"""What was spoken, transcribed and said in calls. Each entry is written as it grows."""

import re
import secrets
import time
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import Timeout

from speech.errors import InputError, StorageError
from speech.library.documents import Kind, Record
from speech.library.entry import DOCUMENTS, FORMAT, JOURNAL, HistoryEntry
from speech.library.journal import last_provisional
from speech.library.storage import DamagedError, storage_errors
from speech.library.writer import EntryWriter, locked
from speech.paths import discard_abandoned_drafts, finish_removals, is_removed, remove_folder

CLOSING_SECONDS = 10.0  # that a reader waits for an entry whose job has just been cancelled

_ID = re.compile(r"\d{8}-\d{12}-[0-9a-f]{8}")  # sorts by time
_ACCENTS = re.compile("[\u0300-\u036f]")


@dataclass(frozen=True)
class Damaged:
    """An entry whose manifest cannot be read. It can still be salvaged or removed."""

    id: str
    reason: str  # a sentence
    salvageable: bool = True  # unless a newer version wrote it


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
            raise InputError(entry.reason)
        return entry

    def salvage(self, entry_id: str) -> HistoryEntry:
        """A closed entry. If its manifest is damaged, what its journal and its audio hold."""
        found = _read(folder := self._path(entry_id))
        if not isinstance(found, Damaged) or not found.salvageable:
            return self.get_closed(entry_id)
        created = datetime.strptime(entry_id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
        guesses = [
            HistoryEntry(folder, kind, created, {}, {}, state="complete", damaged=True) for kind in DOCUMENTS
        ]
        texts = [replace(entry, text=entry.document(DOCUMENTS[entry.kind]).text) for entry in guesses]
        return max(reversed(texts), key=lambda entry: len(entry.text))  # a call, if none has any

    def get_closed(self, entry_id: str) -> HistoryEntry:
        deadline = time.monotonic() + CLOSING_SECONDS
        while (entry := self.get(entry_id)).state == "open":
            if time.monotonic() > deadline:
                raise InputError("This entry is still being recorded.")
            time.sleep(0.05)
        return entry

    def amend(self, entry_id: str, **changes: Any) -> HistoryEntry:
        """Change fields of a closed entry, such as its `title`."""
        with storage_errors(), locked(self.get_closed(entry_id).folder):
            (entry := replace(self.get(entry_id), **changes)).save()
        return entry

    def append(self, entry_id: str, records: Sequence[Record], text_changed: bool | str = False) -> None:
        """Add records to a closed entry's journal. Unless its text has changed, only they are written.

        A caller that knows the new text gives it as `text_changed`, which saves a replay.
        """
        entry = self.get_closed(entry_id)
        with storage_errors(), locked(entry.folder):
            if entry.format < FORMAT:  # so that an older release refuses the entry, and does not misread it
                self.get(entry_id).save()
            entry.append_records([*last_provisional(entry.folder / JOURNAL), *records])
            if isinstance(text_changed, str):
                replace(self.get(entry_id), text=text_changed).save()
            elif text_changed:
                replace(self.get(entry_id), text=entry.document(DOCUMENTS[entry.kind]).text).save()

    def remove(self, entry_id: str) -> None:
        folder = self._path(entry_id)
        with storage_errors("The entry cannot be deleted"):
            try:
                with locked(folder, CLOSING_SECONDS):
                    remove_folder(folder)
            except Timeout as error:
                raise InputError("This entry is still being recorded.") from error

    def __contains__(self, entry_id: str) -> bool:
        folder = self.folder / entry_id
        return bool(_ID.fullmatch(entry_id)) and folder.is_dir() and not is_removed(folder)

    def find(
        self, kind: Kind | None = None, words: str = "", also: str = ""
    ) -> Iterator[HistoryEntry | Damaged]:
        """The closed entries with all these words in their title, text or settings, the newest first.

        The one with the id `also` needs none of the words. Each is read only when it is asked for.
        """
        wanted = _folded(words).split()
        for name in sorted((path.name for path in self.folder.glob("*")), reverse=True):
            if name not in self:
                continue
            entry = _read(self.folder / name)
            if isinstance(entry, Damaged):
                if not (kind or wanted) and name in self:  # not one that was deleted meanwhile
                    yield entry
            elif (
                entry.state != "open"
                and kind in (None, entry.kind)
                and _mentions(entry, [] if name == also else wanted)
            ):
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
        finish_removals(self.folder)

    def list(self) -> list[HistoryEntry | Damaged]:
        return [*self.find()]

    def _path(self, entry_id: str) -> Path:
        if entry_id not in self:
            raise InputError("That entry is no longer in the history.")
        return self.folder / entry_id


def _mentions(entry: HistoryEntry, words: list[str]) -> bool:
    if not words:
        return True
    settings = (value for value in entry.settings.values() if isinstance(value, str))
    content = _folded(" ".join([entry.title, entry.text, *settings]))
    return all(word in content for word in words)


def _folded(text: str) -> str:
    """Without case and accents."""
    return (
        text.lower() if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    )


def _read(folder: Path) -> HistoryEntry | Damaged:
    try:
        entry = HistoryEntry.read(folder)
        return _recovered(entry) if entry.state == "open" else entry
    except DamagedError as error:
        return Damaged(folder.name, str(error), not error.newer)


def _recovered(entry: HistoryEntry) -> HistoryEntry:
    """An open entry that nobody holds has lost its writer, and is closed as ended early."""
    # `Timeout` is an `OSError`, and the disk may be read-only.
    with suppress(OSError), locked(entry.folder, timeout=0):
        entry = HistoryEntry.read(entry.folder)  # its writer may have closed it just now
        if entry.state == "open":
            found = entry.replay(DOCUMENTS[entry.kind])
            if found.damaged and not (found.document.text or entry.seconds):
                raise DamagedError("This history entry")
            entry = replace(entry, text=found.document.text, state="ended early", damaged=found.damaged)
            discard_abandoned_drafts(entry.folder, seconds=0)
            with suppress(StorageError):  # the disk may still be full
                entry.save()
    return entry
