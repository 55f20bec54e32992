"""Which files `transcribe -o` has written and from what, so that it overwrites no one's work."""

import hashlib
import os
from pathlib import Path
from typing import Any

from speech.library.storage import DamagedError, read_json, write_json
from speech.paths import atomic_path, home

FORMAT = 1


class Output:
    """A file that is made from an `input` with some `settings`, which are JSON values."""

    def __init__(self, path: Path, input: Path, settings: dict[str, Any]) -> None:
        self.path = path
        self._made_from = {"input": [str(input), *_stamp(input)], "settings": settings}
        self._receipt = home() / "outputs" / f"{_digest(os.fsencode(path.resolve()))[:32]}.json"

    @property
    def protected(self) -> bool:
        """It exists, and has been edited or was not written by this app."""
        return self.path.exists() and self._read_receipt().get("digest") != _digest(self.path.read_bytes())

    @property
    def up_to_date(self) -> bool:
        """It was made from the same input with the same settings. It may have been edited since."""
        receipt = self._read_receipt()
        if not self.path.exists() or receipt.get("made_from") != self._made_from:
            return False
        return self.protected or receipt.get("stamp") == _stamp(self.path)

    def write(self, content: bytes) -> None:
        with atomic_path(self.path) as draft:
            draft.write_bytes(content)
        receipt = {"made_from": self._made_from, "digest": _digest(content), "stamp": _stamp(self.path)}
        write_json(self._receipt, FORMAT, receipt)

    def _read_receipt(self) -> dict[str, Any]:
        try:
            return read_json(self._receipt, FORMAT, dict, "This receipt")
        except DamagedError:
            return {}


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
