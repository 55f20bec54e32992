"""Downloads from Hugging Face. Whatever is in the cache is used without touching the network."""

import logging
import os
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import Timeout
from huggingface_hub import constants, scan_cache_dir

from speech.errors import ModelError
from speech.hub.failures import explained
from speech.hub.transfer import Transfer, blob_lock, repo_folder

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # its retries and hints are not the user's
if "HF_HUB_DISABLE_XET" not in os.environ:
    constants.HF_HUB_DISABLE_XET = True  # Xet runs in native threads; plain HTTP stops when `report` raises


def revisions(repo: str) -> list[Path]:
    return list(repo_folder(repo).glob("snapshots/*"))


def cached(repo: str, files: Sequence[str], revision: str = "") -> Path | None:
    """A downloaded revision that has all of `files`: this one, or else the newest."""
    whole = (folder for folder in revisions(repo) if all((folder / name).exists() for name in files))
    return max(whole, key=lambda folder: (folder.name == revision, folder.stat().st_mtime), default=None)


def present(repo: str) -> set[str]:
    """The names of the files that are in the cache, in any revision."""
    found = ((folder, path) for folder in revisions(repo) for path in folder.rglob("*"))
    return {path.relative_to(folder).as_posix() for folder, path in found if path.is_file()}


def partial_files(repo: str) -> list[Path]:
    """Those being written, and those that an interrupted download will resume."""
    return list(repo_folder(repo).glob("blobs/*.incomplete"))


def remove(repo: str, keep: Collection[str] = ()) -> None:
    """Delete a repository from the cache, but for the files named in `keep`."""
    folder = repo_folder(repo)
    try:
        cache = scan_cache_dir(constants.HF_HUB_CACHE)  # it knows which contents other repositories share
        unwanted = (
            file
            for found in cache.repos
            if found.repo_path == folder.resolve()
            for revision in found.revisions
            for file in revision.files
            if file.file_path.relative_to(revision.snapshot_path).as_posix() not in keep
        )
        cache.delete_files(*unwanted).execute()
        _discard_partial(repo, "*.incomplete")
        if not keep:
            shutil.rmtree(folder)
    except OSError as error:
        raise ModelError(f"{repo} cannot be removed from {folder}: {error.strerror}.") from error


def _discard_partial(repo: str, pattern: str) -> None:
    """But for those that are being written."""
    for path in repo_folder(repo).glob(f"blobs/{pattern}"):
        with suppress(Timeout), blob_lock(repo, path.name.partition(".")[0]).acquire(timeout=0):
            path.unlink(missing_ok=True)


def download_size(repo: str, files: Sequence[str]) -> int:
    transfer = Transfer(repo)
    with explained(repo):
        return sum(transfer.describe(name).size or 0 for name in files)


def download(
    repo: str, files: Sequence[str], report: Callable[[int], None] = lambda received: None, revision: str = ""
) -> Path:
    """The folder with `files`, all of one revision. `report` gets the bytes so far, and may raise to stop."""
    if folder := cached(repo, files, revision):
        return folder
    transfer = Transfer(repo, revision, report)
    with explained(repo):
        _discard_partial(repo, "*.*.incomplete")  # the hub's client names its own so, and never resumes them
        return [transfer.fetch(name) for name in files][-1]
