"""Downloads from Hugging Face. Whatever is in the cache is used without touching the network."""

import errno
import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from huggingface_hub import constants, errors, hf_hub_download, scan_cache_dir
from tqdm import tqdm

from speech.errors import GatedError, ModelError

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # its retries and hints are not the user's
if "HF_HUB_DISABLE_XET" not in os.environ:
    constants.HF_HUB_DISABLE_XET = True  # Xet runs in native threads; plain HTTP stops when `report` raises


def revisions(repo: str) -> list[Path]:
    return list(_repo_folder(repo).glob("snapshots/*"))


def cached(repo: str, files: Sequence[str]) -> Path | None:
    """The newest downloaded revision that has all of `files`."""
    whole = (folder for folder in revisions(repo) if all((folder / name).exists() for name in files))
    return max(whole, key=lambda folder: folder.stat().st_mtime, default=None)


def present(repo: str) -> set[str]:
    """The names of the files that are in the cache, in any revision."""
    found = ((folder, path) for folder in revisions(repo) for path in folder.rglob("*"))
    return {path.relative_to(folder).as_posix() for folder, path in found if path.is_file()}


def partial_files(repo: str) -> list[Path]:
    """Those being written, and those that a killed process left behind."""
    return list(_repo_folder(repo).glob("blobs/*.incomplete"))


def remove(repo: str, keep: Collection[str] = ()) -> None:
    """Delete a repository from the cache, but for the files named in `keep`."""
    folder = _repo_folder(repo)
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
        _discard_abandoned(repo)
        if not keep:
            shutil.rmtree(folder)
    except OSError as error:
        raise ModelError(f"{repo} cannot be removed from {folder}: {error.strerror}.") from error


def _discard_abandoned(repo: str) -> None:
    """The client never resumes a partial file. While it writes one, it holds that file's lock."""
    locks = Path(constants.HF_HUB_CACHE) / ".locks" / _repo_folder(repo).name
    for path in partial_files(repo):
        with suppress(Timeout), FileLock(locks / f"{path.name.partition('.')[0]}.lock", timeout=0):
            path.unlink(missing_ok=True)


def _repo_folder(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"


def download_size(repo: str, files: Sequence[str]) -> int:
    with _explained(repo):
        return sum(hf_hub_download(repo, name, dry_run=True).file_size or 0 for name in files)


def download(repo: str, files: Sequence[str], report: Callable[[int], None] = lambda received: None) -> Path:
    """The folder with `files`, all of one revision. `report` gets the bytes so far, and may raise to stop."""
    if folder := cached(repo, files):
        return folder
    finished = 0

    class Reporter(tqdm):
        def __init__(self, *args: Any, initial: int = 0, **kwargs: Any) -> None:
            super().__init__(disable=True)
            self.received = initial

        def update(self, n: float | None = 1) -> None:
            self.received += int(n or 0)
            report(finished + self.received)

    with _explained(repo):
        _discard_abandoned(repo)
        for name in files:
            revision = folder.name if folder else None
            path = Path(hf_hub_download(repo, name, revision=revision, tqdm_class=Reporter))
            folder = path.parents[name.count("/")]
            finished += path.stat().st_size
    assert folder is not None
    return folder


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except (OSError, errors.HfHubHTTPError, errors.HFValidationError, errors.DryRunError) as error:
        raise _explain(repo, error) from error


def _explain(repo: str, error: BaseException) -> ModelError:
    # The client wraps the server's answer when it has no cached copy to fall back on.
    answer = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
    status = answer.response.status_code if isinstance(answer, errors.HfHubHTTPError) else None
    if isinstance(answer, errors.GatedRepoError) or status == 403:
        return GatedError(
            f"Hugging Face refused access to {repo}. Accept its licence at https://huggingface.co/{repo}, "
            "make a read token at https://huggingface.co/settings/tokens, set HF_TOKEN to it "
            "and start the app again."
        )
    if status in (401, 404) or isinstance(error, errors.HFValidationError):
        return ModelError(f"Hugging Face has no repository {repo} with the files needed. Check the name.")
    if getattr(error, "errno", None) == errno.ENOSPC:
        return ModelError(
            f"The disk is too full for {repo}. Free some space, or set HF_HOME to another disk."
        )
    if isinstance(error, PermissionError):
        return ModelError(
            f"{repo} cannot be saved in {constants.HF_HUB_CACHE}. Set HF_HOME to another folder."
        )
    return ModelError(f"{repo} is not downloaded yet, and Hugging Face cannot be reached. Check the network.")
