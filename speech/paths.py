"""Where the app keeps things, and how it writes them."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
import regex

_DRAFT = ".antiphon-draft-"
ABANDONED_SECONDS = 3600


def home() -> Path:
    """The user's voices and history."""
    return Path(os.environ.get("ANTIPHON_HOME") or platformdirs.user_data_dir("antiphon", appauthor=False))


def cache_folder() -> Path:
    """What is made from downloads, and can be made again. It lies beside them in the Hugging Face cache."""
    from huggingface_hub import cached_assets_path

    return cached_assets_path("antiphon")


def file_stem(text: str) -> str:
    """Its first words, in letters, marks and digits that any system takes."""
    return "-".join(regex.findall(r"\w+", text)[:8])[:60]


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """A hidden sibling to make a file or folder at. It becomes `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_beside(target)
    try:
        yield draft
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
        draft.replace(target)
    finally:
        _discard(draft)


def remove_folder(folder: Path) -> None:
    """It vanishes in one step. If deleting is interrupted, the rest counts as an abandoned draft."""
    _discard(folder.rename(_draft_beside(folder)))
    discard_abandoned_drafts(folder.parent)


def discard_abandoned_drafts(folder: Path, seconds: float = ABANDONED_SECONDS) -> None:
    """Those that a killed process left. A recent one may be another process's work."""
    for draft in folder.glob(f"{_DRAFT}*"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > seconds:
                _discard(draft)


def _draft_beside(target: Path) -> Path:
    return target.with_name(f"{_DRAFT}{uuid.uuid4().hex}{target.suffix}")


def _discard(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)
