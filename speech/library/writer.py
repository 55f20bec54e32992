"""Writing a history entry as it grows, under a lock that tells others that its writer is alive."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from speech.audio.encode import FORMATS, AudioWriter
from speech.audio.growing import GrowingWav
from speech.errors import StorageError
from speech.events import Pcm
from speech.library.documents import Record
from speech.library.entry import DOCUMENTS, JOURNAL, HistoryEntry, State
from speech.library.journal import journal_line
from speech.paths import atomic_path, discard_abandoned_drafts, remove_folder

SYNC_SECONDS = 2.0  # between waits for the disk. Only a power cut loses what was written since
KEPT_SECONDS = 5.0  # of audio, from which work is kept even without a word, unless a file has it too


@contextmanager
def locked(folder: Path, timeout: float = -1) -> Iterator[None]:
    """An entry's lock, which the system gives up if the process dies. Raises `filelock.Timeout`."""
    path = folder.with_name(f".{folder.name}.lock")
    with FileLock(path, timeout):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes it on release
                path.unlink()


class EntryWriter:
    """Begins an entry, or goes on with a closed one. A thread of its own writes, so a slow disk holds up
    no live frame.

    After a write has failed, the next call raises `StorageError`, and what was written until then stays.
    """

    def __init__(self, entry: HistoryEntry) -> None:
        self.entry = replace(entry, state="open")
        self._thread = ThreadPoolExecutor(1, "antiphon-history")
        self._lock, self._files = ExitStack(), ExitStack()
        self._journal: BinaryIO | None = None
        self._audio: GrowingWav | None = None
        self._failure: Exception | None = None
        self._synced = time.monotonic()
        self._submit(self._open, self._create if entry.state == "open" else self._reopen)
        self.opened = self._thread.submit(self._check)  # done once the folder is there, and locked

    def append(self, record: Record) -> None:
        self._submit(self._append, record)

    def write(self, pcm: Pcm, sample_rate: int) -> None:
        """More audio: `[samples]`, or `[samples, channels]`."""
        self._submit(self._write, pcm, sample_rate)

    def close(self, state: State, notes: dict[str, Any] | None = None, live: bool = False) -> Future[None]:
        """`notes` join the settings. An entry with nothing worth keeping is removed.

        The audio of `live` work exists nowhere else.
        """
        closed = self._thread.submit(self._close, state, notes or {}, live)
        self._thread.shutdown(wait=False)
        return closed

    def _submit(self, call: Callable[..., None], *args: Any) -> None:
        self._check()
        self._thread.submit(self._attempt, call, *args)

    def _check(self) -> None:
        if self._failure:
            cause = getattr(self._failure.__cause__ or self._failure, "strerror", None) or self._failure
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

    def _open(self, prepare: Callable[[], None]) -> None:
        with ExitStack() as lock:
            lock.enter_context(locked(self.entry.folder))
            prepare()
            self._journal = self._files.enter_context((self.entry.folder / JOURNAL).open("ab"))
            self._lock = lock.pop_all()

    def _create(self) -> None:
        discard_abandoned_drafts(self.entry.folder.parent)
        with atomic_path(self.entry.folder) as draft:
            draft.mkdir(mode=0o700)
            (draft / JOURNAL).touch()
            replace(self.entry, folder=draft).save()

    def _reopen(self) -> None:
        entry = self.entry
        entry.append_records([])  # which removes a line that a kill cut off
        entry.save()
        for export in {entry.audio.with_suffix(f".{format}") for format in FORMATS} - {entry.audio}:
            export.unlink(missing_ok=True)
        if entry.kind != "speech" and entry.seconds:  # speech has a file for each take
            self._audio = GrowingWav(entry.audio)
            self._files.enter_context(self._audio.file)

    def _append(self, record: Record) -> None:
        assert self._journal
        self._journal.write(journal_line(record))
        self._journal.flush()

    def _write(self, pcm: Pcm, sample_rate: int) -> None:
        if self._audio is None:
            channels = pcm.shape[1] if pcm.ndim > 1 else 1
            AudioWriter(
                self.entry.audio, sample_rate, channels, self.entry.kind == "speech", long=True
            ).close()
            self._audio = GrowingWav(self.entry.audio)
            self._files.enter_context(self._audio.file)
        self._audio.write(pcm)

    def _sync(self) -> None:
        if self._audio:
            os.fsync(self._audio.file.fileno())
        if self._journal:
            os.fsync(self._journal.fileno())
        self._synced = time.monotonic()

    def _close(self, state: State, notes: dict[str, Any], live: bool) -> None:
        self._attempt(self._sync)
        try:
            with self._lock:
                self._files.close()
                if self._journal:
                    self._finish("ended early" if self._failure else state, notes, live)
        except (OSError, StorageError) as error:  # open and unlocked, the entry counts as ended early
            self._failure = self._failure or error
        self._check()

    def _finish(self, state: State, notes: dict[str, Any], live: bool) -> None:
        entry, seconds = self.entry, self.entry.seconds
        found = entry.replay(DOCUMENTS[entry.kind])
        document = found.document
        wordless = document.empty or not (document.text or seconds)  # such as a call that never began
        keeps_audio = seconds >= KEPT_SECONDS and (live or state != "complete")
        if wordless and not keeps_audio and not found.damaged:
            remove_folder(entry.folder)
        else:
            settings = entry.settings | notes
            replace(entry, settings=settings, text=document.text, state=state, damaged=found.damaged).save()
