"""Reading and writing the library's versioned JSON files, and reporting a disk that fails."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeAlias, TypeVar, Union, get_args, get_origin, get_type_hints

from speech.errors import InputError, StorageError
from speech.paths import atomic_path

# What parsing a damaged file, or using its values, may raise.
MALFORMED = (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)

Value = TypeVar("Value")
StorageCheck: TypeAlias = Callable[[], None]  # raises if a library's visitor may store no more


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


@dataclass(frozen=True)
class JsonFolder(Generic[Value]):
    """A file for each value, named by an id from `digest`. The other fields are as for `read_json`."""

    folder: Path
    format: int
    build: Callable[[dict[str, Any]], Value]
    subject: str  # may hold `{}`, for the file's name
    check_storage: StorageCheck

    def __contains__(self, id: str) -> bool:
        return is_id(id) and self._path(id).exists()

    def read(self, id: str) -> Value:
        return read_json(path := self._path(id), self.format, self.build, self.subject.format(path.name))

    def all(self, order: Callable[[Path], Any] | None = None) -> dict[str, Value | DamagedError]:
        """By id. `order` is a sort key for the files, which otherwise go by name."""
        found: dict[str, Value | DamagedError] = {}
        for file in sorted((file for file in self.folder.glob("*.json") if is_id(file.stem)), key=order):
            try:
                found[file.stem] = self.read(file.stem)
            except DamagedError as error:
                found[file.stem] = error
        return found

    def write(self, id: str, fields: Mapping[str, Any]) -> None:
        self.check_storage()
        with storage_errors():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_json(self._path(id), self.format, fields)

    def remove(self, id: str) -> None:
        with storage_errors("It cannot be deleted"):
            self._path(id).unlink(missing_ok=True)

    def _path(self, id: str) -> Path:
        if not is_id(id):
            raise InputError(f"Nothing is stored under the id {id[:40]!r}.")
        return self.folder / f"{id}.json"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def is_id(text: str) -> bool:
    """Whether it has the form of a `digest`, or of a UUID's hex digits."""
    return bool(re.fullmatch(r"[0-9a-f]{32}", text))


def typed(value: Value) -> Value:
    """Check the plain fields of a dataclass that was filled from stored JSON. Raises `TypeError`."""
    kind: type = type(value)
    for name, types in _plain_fields(kind):
        if not isinstance(getattr(value, name), types):
            raise TypeError(f"The stored {name} has the wrong type.")
    return value


@cache
def _plain_fields(kind: type) -> list[tuple[str, tuple[Any, ...]]]:
    """Those that hold a text, a number, a switch or None, each with the types that JSON may give for it."""
    json_types: dict[Any, Any] = {str: str, int: int, float: (int, float), bool: bool, NoneType: NoneType}
    fields = []
    for name, hint in get_type_hints(kind).items():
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
