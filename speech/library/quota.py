"""What the visitors of a public app may take, and what each of them holds now."""

import asyncio
import math
import os
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from speech.errors import BusyError, InputError, StorageError

Resource: TypeAlias = Literal["requests and sockets", "pieces of work", "call", "live transcription"]


@dataclass(frozen=True)
class Limits:
    calls: int = 4  # at once, of all visitors
    call_seconds: float = 600
    idle_seconds: float = 60  # of a live stream without audio, or a socket without messages
    grace_seconds: float = 15 * 60  # for which a visitor's folder outlasts them, as through a reload
    free_bytes: int = 10**9  # of the disk, which no visitor gets
    # A household or an office shares an address. So does a client that takes new cookies to look new.
    visitors_per_address: int = 3
    # Of each visitor:
    connections: int = 8  # open sockets, and requests to the API
    streams: int = 6  # that run or are queued, of any job
    live_streams: int = 1  # of each job: a call, and captions
    characters: int = 20_000  # in one text
    stored_bytes: int = 300 * 10**6  # of voices, history and uploads together


@dataclass(frozen=True)
class Identity:
    """Whom the limits count against."""

    address: str
    cookie: str = ""  # a digest. Those who send none count as one visitor for each address


class QuotaError(StorageError):
    """A public visitor may store no more."""

    code = "quota"


@dataclass(eq=False)
class Upload:
    """Bytes of a visitor that lie outside their folder."""

    who: Identity
    size: int = 0
    expires: float = math.inf  # by `time.monotonic`


@dataclass(eq=False)
class _Hold:
    who: Identity
    resource: Resource
    task: asyncio.Task[object] | None = field(default_factory=asyncio.current_task)

    @property
    def ending(self) -> bool:
        """It no longer counts, so that a caller can hang up and call again at once."""
        return bool(self.task and self.task.cancelling())


class Quota:
    """One for an app. Safe to use from any thread."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._lock = threading.Lock()
        self._holds: set[_Hold] = set()
        self._uploads: set[Upload] = set()
        self._folders: dict[Path, Identity] = {}  # those that may hold something

    @contextmanager
    def holding(self, who: Identity, resource: Resource) -> Iterator[None]:
        """One more of a resource, for the running task. Raises `BusyError` if that is too many."""
        limits, hold = self.limits, _Hold(who, resource)
        counts = {"requests and sockets": limits.connections, "pieces of work": limits.streams}
        limit = counts.get(resource, limits.live_streams)
        with self._lock:
            uses = [
                (each.who, 1)
                for each in (*self._holds, hold)
                if each.resource == resource and not each.ending
            ]
            if resource == "call" and len(uses) > limits.calls:
                raise BusyError(f"This public app takes {limits.calls} calls at once. Try again soon.")
            if refusal := self._refusal(who, uses, limit, f"{limit} {resource} at once"):
                raise BusyError(f"{refusal} Try again when one has ended.")
            self._holds.add(hold)
        try:
            yield
        finally:
            with self._lock:
                self._holds.remove(hold)

    def check_text(self, text: str) -> None:
        if len(text) > (limit := self.limits.characters):
            raise InputError(f"The text has {len(text):,} characters; this public app takes {limit:,}.")

    def check_storage(self, who: Identity, folder: Path) -> None:
        """Raises `QuotaError` if the visitor, their address or the disk is full. Blocks."""
        with self._lock:
            self._folders[folder] = who
            folders = [(other, path) for path, other in self._folders.items() if other.address == who.address]
            self._uploads = {upload for upload in self._uploads if upload.expires > time.monotonic()}
            uses = [(upload.who, upload.size) for upload in self._uploads]
        uses += [(other, _size(path)) for other, path in folders]
        limit = self.limits.stored_bytes
        if refusal := self._refusal(who, uses, limit, f"{limit / 10**6:g} MB of voices, history and uploads"):
            raise QuotaError(f"{refusal} Delete some, send a smaller file, or try again later.")
        if shutil.disk_usage(folder.parent).free < self.limits.free_bytes:
            raise QuotaError("This public app's disk is full. Try again later.")

    @contextmanager
    def uploading(self, who: Identity) -> Iterator[Upload]:
        """It counts until the block ends, or else until the time that the block gives it."""
        with self._lock:
            self._uploads.add(upload := Upload(who))
        try:
            yield upload
        finally:
            if upload.expires == math.inf:
                with self._lock:
                    self._uploads.remove(upload)

    def forget(self, folder: Path) -> None:
        with self._lock:
            self._folders.pop(folder, None)

    def _refusal(self, who: Identity, uses: Iterable[tuple[Identity, int]], limit: int, words: str) -> str:
        """A sentence on the limit that these amounts exceed, or else nothing. `words` spell it out."""
        nearby = [(other, amount) for other, amount in uses if other.address == who.address]
        if sum(amount for other, amount in nearby if other == who) > limit:
            return f"This public app allows each visitor {words}."
        if sum(amount for _, amount in nearby) > (visitors := self.limits.visitors_per_address) * limit:
            return f"This public app allows each address {visitors} times {words}."
        return ""


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # it has just been deleted
                size += Path(parent, name).stat().st_size
    return size
