"""What was spoken, transcribed and said in calls. Each entry is written as it grows."""

import os
import re
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from speech.audio.encode import GrowingWav
from speech.errors import InputError, StorageError
from speech.events import Pcm
from speech.library.documents import Kind, Record
from speech.library.entry import DOCUMENTS, JOURNAL, MALFORMED, HistoryEntry, State, journal_line
from speech.paths import atomic_path, discard_abandoned_drafts, remove_folder

SYNC_SECONDS = 2.0  # between waits for the disk. Only a power cut loses what was written since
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
    ) -> "EntryWriter":
        """`settings` and `request` hold JSON values. Never blocks."""
        created = datetime.now(UTC)
        folder = self.folder / f"{created:%Y%m%d-%H%M%S%f}-{secrets.token_hex(4)}"
        return EntryWriter(HistoryEntry(folder, kind, created, settings, request, title=title))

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
        with _lock(self.get_closed(entry_id).folder):
            entry = replace(self.get(entry_id), **changes)
            if records:
                journal = [*entry.journal(), *records]
                entry = replace(entry, text=DOCUMENTS[entry.kind].replay(journal).text)
                with atomic_path(entry.folder / JOURNAL) as draft:
                    draft.write_bytes(b"".join(map(journal_line, journal)))
            entry.save()
        return entry

    def remove(self, entry_id: str) -> None:
        _remove(self._path(entry_id))

    def __contains__(self, entry_id: str) -> bool:
        return bool(_ID.fullmatch(entry_id)) and (self.folder / entry_id).is_dir()

    def list(self) -> list[HistoryEntry | Damaged]:
        """The closed entries, the newest first."""
        folders = sorted(self.folder.glob("*"), reverse=True)
        entries = (_read(folder) for folder in folders if folder.name in self)
        return [entry for entry in entries if isinstance(entry, Damaged) or entry.state != "open"]

    def _path(self, entry_id: str) -> Path:
        if entry_id not in self:
            raise InputError("That entry is no longer in the history.")
        return self.folder / entry_id


class EntryWriter:
    """Writes an entry on a thread of its own, so that a slow disk never holds up a live frame.

    It holds the entry's lock, which the system gives up if the process dies. After a write has failed,
    the next call raises `StorageError`, and what was written until then stays.
    """

    def __init__(self, entry: HistoryEntry) -> None:
        self.entry = entry
        self._thread = ThreadPoolExecutor(1, "antiphon-history")
        self._open = ExitStack()
        self._journal: BinaryIO | None = None
        self._audio: GrowingWav | None = None
        self._failure: Exception | None = None
        self._synced = time.monotonic()
        self._submit(self._create)

    def append(self, record: Record) -> None:
        self._submit(self._append, record)

    def write(self, pcm: Pcm, sample_rate: int) -> None:
        """More audio: `[samples]`, or `[samples, channels]`."""
        self._submit(self._write, pcm, sample_rate)

    def close(self, state: State, notes: dict[str, Any] | None = None) -> Future[None]:
        """`notes` join the settings. An entry with an empty document is removed."""
        closed = self._thread.submit(self._close, state, notes or {})
        self._thread.shutdown(wait=False)
        return closed

    def _submit(self, call: Callable[..., None], *args: Any) -> None:
        self._check()
        self._thread.submit(self._attempt, call, *args)

    def _check(self) -> None:
        if self._failure:
            cause = getattr(self._failure, "strerror", None) or self._failure
            raise StorageError(f"The work cannot be saved: {cause}. History has what came before.")

    # The rest runs on the writer's thread.

    def _attempt(self, call: Callable[..., None], *args: Any) -> None:
        if self._failure:
            return
        try:
            call(*args)
            if time.monotonic() - self._synced > SYNC_SECONDS:
                self._sync()
        except Exception as error:
            self._failure = error

    def _create(self) -> None:
        folder = self.entry.folder
        discard_abandoned_drafts(folder.parent)
        self._open.enter_context(_lock(folder))
        with atomic_path(folder) as draft:
            draft.mkdir()
            (draft / JOURNAL).touch()
            replace(self.entry, folder=draft).save()
        self._journal = self._open.enter_context((folder / JOURNAL).open("ab"))

    def _append(self, record: Record) -> None:
        assert self._journal
        self._journal.write(journal_line(record))
        self._journal.flush()

    def _write(self, pcm: Pcm, sample_rate: int) -> None:
        if self._audio is None:
            channels = pcm.shape[1] if pcm.ndim > 1 else 1
            self._audio = GrowingWav(self.entry.audio, sample_rate, channels, self.entry.kind == "speech")
            self._open.enter_context(self._audio.file)
        self._audio.write(pcm)

    def _sync(self) -> None:
        if self._audio:
            os.fsync(self._audio.file.fileno())
        if self._journal:
            os.fsync(self._journal.fileno())
        self._synced = time.monotonic()

    def _close(self, state: State, notes: dict[str, Any]) -> None:
        self._attempt(self._sync)
        entry = replace(self.entry, settings=self.entry.settings | notes)
        document = None
        try:
            with self._open:
                if self._journal:
                    document = entry.document(DOCUMENTS[entry.kind])
                    replace(entry, text=document.text, state="ended early" if self._failure else state).save()
        except OSError as error:  # left open without its lock, the entry counts as ended early
            self._failure = self._failure or error
        if document and document.empty:
            _remove(entry.folder)
        _lock_path(entry.folder).unlink(missing_ok=True)
        self._check()


def _lock_path(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.lock")


def _lock(folder: Path, timeout: float = -1) -> FileLock:
    return FileLock(_lock_path(folder), timeout)


def _remove(folder: Path) -> None:
    remove_folder(folder)
    _lock_path(folder).unlink(missing_ok=True)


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
    try:
        with _lock(entry.folder, timeout=0):
            entry = HistoryEntry.read(entry.folder)  # its writer may have closed it just now
            if entry.state == "open":
                entry = replace(entry, text=entry.document(DOCUMENTS[entry.kind]).text, state="ended early")
                with suppress(OSError):  # the disk may still be full
                    entry.save()
    except Timeout:
        return entry
    _lock_path(entry.folder).unlink(missing_ok=True)
    return entry
