"""The check that every command makes on a file that it is told to write, before any work begins."""

import os
from collections.abc import Iterable
from pathlib import Path

from speech.errors import InputError


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise if `path` cannot be written, or is one of `inputs` under any name or link."""
    target = Path(os.path.realpath(path))
    folder = next((parent for parent in target.parents if parent.exists()), target)
    if target.is_dir():
        cause = "it is a folder"
    elif not folder.is_dir() or not os.access(folder, os.W_OK):
        cause = f"{str(folder)!r} is no folder that you may write to"
    elif target.exists() and (same := [each for each in inputs if each.exists() and each.samefile(target)]):
        cause = f"that would destroy the input {str(same[0])!r}. Choose another name"
    else:
        return
    raise InputError(f"Cannot write {str(path)!r}: {cause}.")
