"""Reading and writing the library's versioned JSON files, and reporting a disk that fails."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from speech.errors import InputError, StorageError
from speech.paths import atomic_path

# What parsing a damaged file, or using its values, may raise.
MALFORMED = (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)

Value = TypeVar("Value")


class DamagedError(InputError):
    """A stored file cannot be used."""

    def __init__(self, subject: str, *, newer: bool = False) -> None:
        self.newer = newer
        self.reason = "was saved by a newer version of Antiphon" if newer else "is damaged"
        super().__init__(f"{subject} {self.reason}.")


def parse_json(content: bytes) -> Any:
    """Raises one of `MALFORMED`, also for NaN and Infinity, which are no JSON."""
    return json.loads(content, parse_constant=int)


def read_json(path: Path, newest: int, build: Callable[[dict[str, Any]], Value], subject: str) -> Value:
    """`build` makes the value from the file's fields, whose `format` is at most `newest`.

    Raises `DamagedError`, also for a missing file. Its message begins with `subject`, such as "This voice".
    """
    try:
        fields = parse_json(path.read_bytes())
        if fields.get("format", 1) <= newest:
            return build(fields)
    except MALFORMED as error:
        raise DamagedError(subject) from error
    raise DamagedError(subject, newer=True)


def write_json(path: Path, format: int, fields: Mapping[str, Any]) -> None:
    """Replace the file in one step. Only its owner can read it. Raises `StorageError`."""
    text = json.dumps({"format": format, **fields}, ensure_ascii=False, indent=1)
    with storage_errors(), atomic_path(path) as draft:
        draft.touch(mode=0o600)
        draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")  # for lone surrogates


def typed(value: Value) -> Value:
    """Check the plain fields of a dataclass that was filled from stored JSON. Raises `TypeError`."""
    dataclass: type = type(value)
    for name, types in _plain_fields(dataclass):
        if not isinstance(getattr(value, name), types):
            raise TypeError(f"The stored {name} has the wrong type.")
    return value


@cache
def _plain_fields(dataclass: type) -> list[tuple[str, tuple[Any, ...]]]:
    """Those that hold a text, a number, a switch or None, each with the types that JSON may give for it."""
    json_types: dict[Any, Any] = {str: str, int: int, float: (int, float), bool: bool, NoneType: NoneType}
    fields = []
    for name, hint in get_type_hints(dataclass).items():
        members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        members = tuple(type(get_args(each)[0]) if get_origin(each) is Literal else each for each in members)
        if all(member in json_types for member in members):
            fields.append((name, tuple(json_types[member] for member in members)))
    return fields


@contextmanager
def storage_errors(situation: str = "The work cannot be saved") -> Iterator[None]:
    """Turn an `OSError` into a `StorageError`, whose message names the cause and no path."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"{situation}: {error.strerror or 'the disk cannot be used'}.") from error
