"""Reading and writing the library's versioned JSON files, and reporting a disk that fails."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from speech.errors import InputError, StorageError
from speech.paths import atomic_path

# What parsing a damaged file, or using its values, may raise.
MALFORMED = (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)

Value = TypeVar("Value")


class DamagedError(InputError):
    """A stored file cannot be used."""

    def __init__(self, subject: str, reason: str = "is damaged") -> None:
        super().__init__(f"{subject} {reason}.")
        self.reason = reason


def read_json(path: Path, newest: int, build: Callable[[dict[str, Any]], Value], subject: str) -> Value:
    """`build` makes the value from the file's fields, whose `format` is at most `newest`.

    Raises `DamagedError`, also for a missing file. Its message begins with `subject`, such as "This voice".
    """
    try:
        fields = json.loads(path.read_bytes())
        if fields.get("format", 1) <= newest:
            return build(fields)
    except MALFORMED as error:
        raise DamagedError(subject) from error
    raise DamagedError(subject, "was saved by a newer version of Antiphon")


def write_json(path: Path, format: int, fields: Mapping[str, Any]) -> None:
    """Replace the file in one step. Only its owner can read it. Raises `StorageError`."""
    text = json.dumps({"format": format, **fields}, ensure_ascii=False, indent=1)
    with storage_errors(), atomic_path(path) as draft:
        draft.touch(mode=0o600)
        draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")  # for lone surrogates


@contextmanager
def storage_errors(situation: str = "The work cannot be saved") -> Iterator[None]:
    """Turn an `OSError` into a `StorageError`, whose message names the cause and no path."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"{situation}: {error.strerror or 'the disk cannot be used'}.") from error
