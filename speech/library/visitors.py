"""Whose voices and history a request works with: the owner's, or a public visitor's own."""

import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from speech.library.history import History
from speech.library.notes import NoteLibrary
from speech.library.personas import PersonaLibrary
from speech.library.quota import Identity, Limits, Quota
from speech.library.shelf import Shelf
from speech.library.storage import digest
from speech.library.voices import VoiceLibrary
from speech.paths import home


@dataclass(frozen=True)
class Visitor:
    folder: Path
    identity: Identity | None = field(default=None, compare=False)  # None is the owner, who has no quota

    def check_storage(self) -> None:
        """Raises `QuotaError` if they may store nothing more. Blocks."""

    def check_text(self, text: str) -> None:
        """Raises `InputError` if it is longer than they may send."""

    @property
    def voices(self) -> VoiceLibrary:
        return VoiceLibrary(self.folder / "voices", self.check_storage)

    @property
    def personas(self) -> PersonaLibrary:
        return PersonaLibrary(self.folder / "personas", self.check_storage)

    @property
    def notes(self) -> NoteLibrary:
        return NoteLibrary(self.folder / "notes", self.check_storage)

    @property
    def books(self) -> Shelf:
        return Shelf(self.folder / "books", self.check_storage)

    @property
    def history(self) -> History:
        return History(self.folder / "history")


def owner() -> Visitor:
    return Visitor(home())


@dataclass(frozen=True, kw_only=True)
class Guest(Visitor):
    identity: Identity = field(compare=False)
    quota: Quota = field(compare=False)

    def check_storage(self) -> None:
        self.quota.check_storage(self.identity, self.folder)

    def check_text(self, text: str) -> None:
        self.quota.check_text(text)


class Guests:
    """A private folder for each public visitor, which is deleted some time after they have left."""

    def __init__(self, limits: Limits | None = None) -> None:
        self.quota = Quota(limits or Limits())
        self._root = tempfile.TemporaryDirectory(prefix="antiphon-visitors-", ignore_cleanup_errors=True)
        self._lock = threading.Lock()
        self._connections: Counter[Path] = Counter()
        self._left: dict[Path, float] = {}

    @contextmanager
    def present(self, secret: str, address: str = "", *, returning: bool = True) -> Iterator[Guest]:
        """The visitor who holds this secret. The folder's name, which a page may show, does not reveal it.

        One who is not `returning` has only just been given the secret, and may never send it back.
        """
        folder = Path(self._root.name) / digest(secret)
        with self._lock:
            self._connections[folder] += 1
            self._left.pop(folder, None)
        try:
            yield Guest(
                folder, identity=Identity(address, folder.name if returning else ""), quota=self.quota
            )
        finally:
            with self._lock:
                self._connections[folder] -= 1
                if not self._connections[folder]:
                    del self._connections[folder]
                    self._left[folder] = time.monotonic()

    def sweep(self) -> None:
        """Delete the folders of those who have been gone for the time of grace."""
        before = time.monotonic() - self.quota.limits.grace_seconds
        with self._lock:
            for folder in [path for path, left in self._left.items() if left <= before]:
                del self._left[folder]
                self.quota.forget(folder)
                shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        self._root.cleanup()
