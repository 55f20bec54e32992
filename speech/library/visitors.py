"""Whose voices and history a request works with: the owner's, or a public visitor's own."""

import hashlib
import math
import os
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from speech.audio.clip import Clip
from speech.errors import StorageError
from speech.library.history import History
from speech.library.personas import Persona, PersonaLibrary
from speech.library.voices import SavedVoice, VoiceLibrary
from speech.library.voices_format import Manifest
from speech.paths import home
from speech.runtime.quota import Identity, over_quota

GRACE_SECONDS = 15 * 60  # long enough to reload the page or to ride out a bad connection
VISITOR_BYTES = 300 * 10**6  # of voices, history and uploads together
MIN_FREE_BYTES = 10**9  # of the disk, which no visitor gets


class QuotaError(StorageError):
    """A public visitor may store no more."""

    code = "quota"


@dataclass(frozen=True)
class Visitor:
    folder: Path
    identity: Identity | None = field(default=None, compare=False)  # None is the owner, who has no quota

    def check_room(self) -> None:
        """Raises `QuotaError` if they may store nothing more. Blocks."""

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


@dataclass(frozen=True, kw_only=True)
class Guest(Visitor):
    identity: Identity = field(compare=False)
    guests: "Guests" = field(compare=False)

    def check_room(self) -> None:
        self.guests.check_room(self)

    @property
    def voices(self) -> VoiceLibrary:
        return _GuestVoices(self)

    @property
    def personas(self) -> PersonaLibrary:
        return _GuestPersonas(self)


class _GuestVoices(VoiceLibrary):
    def __init__(self, guest: Guest) -> None:
        super().__init__(guest.folder / "voices")
        self._guest = guest

    def _store(self, manifest: Manifest, clip: Clip) -> SavedVoice:
        self._guest.check_room()
        return super()._store(manifest, clip)


class _GuestPersonas(PersonaLibrary):
    def __init__(self, guest: Guest) -> None:
        super().__init__(guest.folder / "personas")
        self._guest = guest

    def save(self, name: str, instructions: str, settings: Mapping[str, Any] | None = None) -> Persona:
        self._guest.check_room()
        return super().save(name, instructions, settings)


@dataclass(eq=False)
class Upload:
    """Bytes of a guest that lie outside their folder."""

    identity: Identity
    size: int = 0
    expires: float = math.inf  # by `time.monotonic`


class Guests:
    """A private folder for each public visitor, which is deleted some time after they have left."""

    def __init__(self, grace_seconds: float = GRACE_SECONDS, visitor_bytes: int = VISITOR_BYTES) -> None:
        self._grace_seconds, self._visitor_bytes = grace_seconds, visitor_bytes
        self._root = tempfile.TemporaryDirectory(prefix="antiphon-visitors-", ignore_cleanup_errors=True)
        self._lock = threading.Lock()
        self._connections: Counter[Path] = Counter()
        self._left: dict[Path, float] = {}
        self._keepers: dict[Path, Identity] = {}  # of the folders that may hold something
        self._uploads: set[Upload] = set()

    @contextmanager
    def present(self, secret: str, address: str = "", *, returning: bool = True) -> Iterator[Guest]:
        """The visitor who holds this secret. The folder's name, which a page may show, does not reveal it.

        One who is not `returning` has only just been given the secret, and may never send it back.
        """
        folder = Path(self._root.name) / hashlib.sha256(secret.encode()).hexdigest()[:32]
        with self._lock:
            self._connections[folder] += 1
            self._left.pop(folder, None)
        try:
            yield Guest(folder, identity=Identity(address, folder.name if returning else ""), guests=self)
        finally:
            with self._lock:
                self._connections[folder] -= 1
                if not self._connections[folder]:
                    del self._connections[folder]
                    self._left[folder] = time.monotonic()

    def check_room(self, guest: Guest) -> None:
        """Raises if the guest, their address or the disk is full. Blocks."""
        who = guest.identity
        with self._lock:
            self._keepers[guest.folder] = who
            folders = [(other, path) for path, other in self._keepers.items() if other.address == who.address]
            uses = [(upload.identity, upload.size) for upload in self._uploads]
        uses += [(other, _size(path)) for other, path in folders]
        words = f"{self._visitor_bytes / 10**6:g} MB of voices, history and uploads"
        if refusal := over_quota(who, uses, self._visitor_bytes, words):
            raise QuotaError(f"{refusal} Delete some, send a smaller file, or try again later.")
        if shutil.disk_usage(self._root.name).free < MIN_FREE_BYTES:
            raise QuotaError("This public app's disk is full. Try again later.")

    @contextmanager
    def uploading(self, guest: Guest) -> Iterator[Upload]:
        """It counts until the block ends, or else until the time that the block gives it."""
        upload = Upload(guest.identity)
        with self._lock:
            self._uploads.add(upload)
        try:
            yield upload
        finally:
            if upload.expires == math.inf:
                with self._lock:
                    self._uploads.remove(upload)

    def sweep(self) -> None:
        """Delete the folders of those who have been gone for the time of grace."""
        now = time.monotonic()
        with self._lock:
            self._uploads = {upload for upload in self._uploads if upload.expires > now}
            for folder in [path for path, left in self._left.items() if left <= now - self._grace_seconds]:
                del self._left[folder]
                self._keepers.pop(folder, None)
                shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        self._root.cleanup()


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # it has just been deleted
                size += Path(parent, name).stat().st_size
    return size
