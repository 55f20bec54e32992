"""Files on their way into the Hugging Face cache. The hub's own client cannot resume one after a failure."""

import hashlib
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from huggingface_hub import HfFileMetadata, constants, errors, get_hf_file_metadata, get_session, hf_hub_url
from huggingface_hub.file_download import are_symlinks_supported, hf_hub_download
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, httpx

from speech.errors import ModelError
from speech.hub.failures import FAILURES, is_temporary, retry_after, status_of

Out = TypeVar("Out")

PAUSES = (0.5, 1, 2, 4, 8)  # seconds between attempts that bring nothing new
FIRST_PAUSES = 2  # how many of them before the hub has answered at all
POLL_SECONDS = 0.25
SHA256 = re.compile(r"[0-9a-f]{64}")  # the ETag of a large file

log = logging.getLogger(__name__)


def repo_folder(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"


def blob_lock(repo: str, etag: str) -> FileLock:
    """Every program that shares the cache holds this while it writes the file."""
    return FileLock(Path(constants.HF_HUB_CACHE) / ".locks" / repo_folder(repo).name / f"{etag}.lock")


class Transfer:
    """Files of one commit. `report` gets the bytes so far, and may raise to stop."""

    def __init__(self, repo: str, revision: str = "", report: Callable[[int], None] = lambda _: None) -> None:
        self._repo, self._revision, self._report = repo, revision, report
        self._commit = ""  # known from the first answer on
        self._finished = 0  # bytes in whole files
        self._received = 0  # the most that there has been of the present file
        self._dropped = self._told = False

    def describe(self, name: str) -> HfFileMetadata:
        try:
            found = self._persist(lambda: get_hf_file_metadata(self._url(name)))
        except errors.HfHubHTTPError as error:
            if self._commit or not self._revision or status_of(error) != 404:
                raise
            pinned, self._revision = self._revision, ""
            found = self.describe(name)
            log.warning("%s no longer has revision %s, so its newest is used.", self._repo, pinned[:8])
        # Both become file names. A captive portal sends neither.
        if not all(re.fullmatch(r"\w[\w.-]*", part or "") for part in (found.commit_hash, found.etag)):
            raise errors.FileMetadataError("The answer is not from a hub.")
        self._commit = self._commit or str(found.commit_hash)
        return found

    def fetch(self, name: str) -> Path:
        """Gives the commit's folder."""
        found = self.describe(name)
        folder = repo_folder(self._repo) / "snapshots" / self._commit
        blob = repo_folder(self._repo) / "blobs" / str(found.etag)
        partial = blob.with_name(f"{blob.name}.incomplete")
        by_xet = found.xet_file_data and not constants.HF_HUB_DISABLE_XET
        with self._locked(blob.name, partial):
            if not (by_xet or blob.exists() or (folder / name).exists()):
                blob.parent.mkdir(parents=True, exist_ok=True)
                self._complete(name, partial, found)
                # Without links, as on most Windows machines, the client would keep the file twice.
                target = blob if are_symlinks_supported(constants.HF_HUB_CACHE) else folder / name
                target.parent.mkdir(parents=True, exist_ok=True)
                partial.replace(target)
        path = Path(hf_hub_download(self._repo, name, revision=self._commit))  # links it into the folder
        self._finished, self._received = self._finished + path.stat().st_size, 0
        self._progress(0)
        return path.parents[name.count("/")]

    def _url(self, name: str) -> str:
        return hf_hub_url(self._repo, name, revision=self._commit or self._revision or None)

    @contextmanager
    def _locked(self, etag: str, partial: Path) -> Iterator[None]:
        """While another stream or process fetches the same file, its progress is ours."""
        lock = blob_lock(self._repo, etag)
        while not lock.is_locked:
            try:
                lock.acquire(POLL_SECONDS)
            except Timeout:
                self._progress(_size(partial))
        try:
            yield
        finally:
            lock.release()

    def _complete(self, name: str, partial: Path, found: HfFileMetadata) -> None:
        inherited = self._received = _size(partial)
        try:
            self._persist(lambda: self._append(name, partial, found.size))
        except httpx.TransportError as error:
            raise ModelError(
                f"The connection dropped during the download of {self._repo}. "
                "Check the network and try again: it resumes where it stopped."
            ) from error
        # A power cut can leave a file of the right length with the wrong end.
        if inherited and SHA256.fullmatch(str(found.etag)) and _sha256(partial) != found.etag:
            partial.unlink()
            self._complete(name, partial, found)

    def _append(self, name: str, partial: Path, size: int | None) -> None:
        start = _size(partial) if size and _size(partial) <= size else 0
        if start and start == size:
            return
        headers = build_hf_headers() | {"Accept-Encoding": "identity"}
        headers |= {"Range": f"bytes={start}-"} if start else {}
        timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
        with get_session().stream("GET", self._url(name), headers=headers, timeout=timeout) as response:
            hf_raise_for_status(response)
            resumed = response.status_code == 206  # a mirror may ignore the range
            with partial.open("ab" if resumed else "wb") as file:
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    file.flush()
                    self._progress(file.tell())
        if size is not None and _size(partial) != size:
            raise httpx.ReadError("The file has the wrong length.")
        if self._dropped and not self._told:
            self._told = True
            log.warning("The connection dropped during the download of %s, which was resumed.", self._repo)

    def _persist(self, attempt: Callable[[], Out]) -> Out:
        """Ask again after a temporary failure, for as long as that brings more of the file."""
        pauses: Iterator[float] = iter(PAUSES if self._commit else PAUSES[:FIRST_PAUSES])
        while True:
            before = self._received
            try:
                return attempt()
            except FAILURES as error:
                if self._received > before:
                    pauses, self._dropped = iter(PAUSES), True
                if not is_temporary(error) or (pause := next(pauses, None)) is None:
                    raise
                until = time.monotonic() + max(pause, retry_after(error))
            while (left := until - time.monotonic()) > 0:
                time.sleep(min(left, POLL_SECONDS))
                self._progress(self._received)

    def _progress(self, received: int) -> None:
        self._received = max(self._received, received)
        self._report(self._finished + self._received)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
