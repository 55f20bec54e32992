"""Where the app keeps things, and how it writes them."""

import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
import regex

_DRAFT = ".antiphon-draft-"
_REMOVED = ".antiphon-removed"
ABANDONED_SECONDS = 3600
# On Windows a rename fails while a virus scanner or a reader has the file open. These are the waits for them.
RENAME_WAITS_SECONDS = (0.01, 0.05, 0.1, 0.3, 0.5, 1.0)


def home() -> Path:
    """The folder of the user's voices and history, which only they can open."""
    folder = Path(os.environ.get("ANTIPHON_HOME") or platformdirs.user_data_dir("antiphon", appauthor=False))
    with suppress(OSError):  # whoever writes to it says why that fails
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (mode := folder.stat().st_mode) & 0o077 and not mode & stat.S_ISVTX:  # such as /tmp
            folder.chmod(mode & 0o700)
    return folder


def cache_folder() -> Path:
    """What is made from downloads, and can be made again. It lies beside them in the Hugging Face cache."""
    from huggingface_hub import cached_assets_path

    return cached_assets_path("antiphon")


def file_stem(text: str) -> str:
    """Its first words, in letters, marks and digits that any system takes."""
    return "-".join(regex.findall(r"\w+", text)[:8])[:60]


@contextmanager
def atomic_path(target: Path, name: str = "") -> Iterator[Path]:
    """A hidden sibling to make a file or folder at. It becomes `target` only if the block succeeds.

    With a `name`, it takes the place of the draft that a killed run of that name has left.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_beside(target, name)
    try:
        yield draft
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
        rename(draft, target)
    finally:
        _discard(draft)


def rename(source: Path, target: Path) -> None:
    """It replaces a file at `target`."""
    for seconds in RENAME_WAITS_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)


def remove_folder(folder: Path) -> None:
    """It vanishes in one step. If deleting is interrupted, the rest counts as an abandoned draft.

    Windows cannot move a folder with an open file. Its other files then go, and it stays as `is_removed`.
    """
    try:
        rename(folder, draft := _draft_beside(folder))
    except PermissionError:
        (folder / _REMOVED).touch()
        _empty(folder)
    else:
        _discard(draft)
    discard_abandoned_drafts(folder.parent)


def is_removed(folder: Path) -> bool:
    return (folder / _REMOVED).exists()


def finish_removals(parent: Path) -> None:
    for mark in parent.glob(f"*/{_REMOVED}"):
        if _empty(mark.parent):
            _discard(mark.parent)


def _empty(folder: Path) -> bool:
    """Delete all but the mark of its removal. Tells whether that worked."""
    for path in {*folder.iterdir()} - {folder / _REMOVED}:
        with suppress(OSError):
            _discard(path)
    return len([*folder.iterdir()]) == 1


def discard_abandoned_drafts(folder: Path, seconds: float = ABANDONED_SECONDS) -> None:
    """Those that a killed process left. A recent one may be another process's work."""
    for draft in folder.glob(f"{_DRAFT}*"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > seconds:
                _discard(draft)


def _draft_beside(target: Path, name: str = "") -> Path:
    return target.with_name(f"{_DRAFT}{name or uuid.uuid4().hex}{target.suffix}")


def _discard(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)
