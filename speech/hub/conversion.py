"""Checkpoints that are converted once for another runtime, and kept beside the downloads."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from speech.errors import ModelError
from speech.paths import atomic_path, cache_folder

_CHECKPOINT_SUFFIXES = {".json", ".safetensors", ".bin"}


def converted(folder: Path, convert: Callable[[Path, Path], None], recipe: str) -> Path:
    """The folder that `convert(folder, output)` makes, anew when a file or the `recipe` changes. Blocks."""
    if not (folder / "config.json").is_file():
        raise ModelError(f"{folder} does not hold a model: it has no config.json.")
    target = _versions(folder) / _fingerprint(folder, recipe)
    if not target.is_dir():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            # One conversion at a time, as each needs much memory.
            with FileLock(target.parent.with_name("converting.lock")):
                _replace_versions(folder, target, convert)
        except OSError as error:
            raise ModelError(f"The converted model cannot be written to {target}: {error}.") from error
    return target


def forget(folder: Path) -> None:
    """Delete what was converted from this checkpoint."""
    shutil.rmtree(_versions(folder), ignore_errors=True)


def _versions(folder: Path) -> Path:
    return cache_folder() / "converted" / _digest(str(folder.resolve()))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _fingerprint(folder: Path, recipe: str) -> str:
    files = [path for path in sorted(folder.iterdir()) if path.suffix in _CHECKPOINT_SUFFIXES]
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.is_file()]
    return _digest(f"{recipe} {stamps}")


def _replace_versions(folder: Path, target: Path, convert: Callable[[Path, Path], None]) -> None:
    """Make `target`, unless another thread or process got there first, and delete what it supersedes."""
    if target.is_dir():
        return
    for draft in target.parent.parent.glob("*/.*"):  # of any conversion that was killed
        shutil.rmtree(draft, ignore_errors=True)
    superseded = list(target.parent.iterdir())
    with atomic_path(target) as temporary:
        convert(folder, temporary)
    for path in superseded:
        shutil.rmtree(path, ignore_errors=True)
