"""Whose voices and history a request works with: the owner's, or a public visitor's own."""

import hashlib
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from speech.library.history import History
from speech.library.personas import PersonaLibrary
from speech.library.voices import VoiceLibrary
from speech.paths import home

GRACE_SECONDS = 15 * 60  # long enough to reload the page or to ride out a bad connection


@dataclass(frozen=True)
class Visitor:
    folder: Path

    @property
    def voices(self) -> VoiceLibrary:
        return VoiceLibrary(self.folder / "voices")

    @property
    def personas(self) -> PersonaLibrary:
        return PersonaLibrary(self.folder / "personas")

    @property
    def history(self) -> History:
        return History(self.folder / "history")


def owner() -> Visitor:
    return Visitor(home())


class Guests:
    """A private folder for each public visitor, which is deleted some time after they have left."""

    def __init__(self, grace_seconds: float = GRACE_SECONDS) -> None:
        self._grace_seconds = grace_seconds
        self._root = tempfile.TemporaryDirectory(prefix="antiphon-visitors-", ignore_cleanup_errors=True)
        self._lock = threading.Lock()
        self._connections: Counter[Visitor] = Counter()
        self._left: dict[Visitor, float] = {}

    @contextmanager
    def present(self, secret: str) -> Iterator[Visitor]:
        """The visitor who holds this secret. The folder's name, which a page may show, does not reveal it."""
        visitor = Visitor(Path(self._root.name) / hashlib.sha256(secret.encode()).hexdigest()[:32])
        with self._lock:
            self._connections[visitor] += 1
            self._left.pop(visitor, None)
        try:
            yield visitor
        finally:
            with self._lock:
                self._connections[visitor] -= 1
                if not self._connections[visitor]:
                    del self._connections[visitor]
                    self._left[visitor] = time.monotonic()

    def sweep(self) -> None:
        """Delete the folders of those who have been gone for the time of grace."""
        deadline = time.monotonic() - self._grace_seconds
        with self._lock:
            for visitor in [visitor for visitor, left in self._left.items() if left <= deadline]:
                del self._left[visitor]
                shutil.rmtree(visitor.folder, ignore_errors=True)

    def close(self) -> None:
        self._root.cleanup()
