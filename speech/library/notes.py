"""The documents that calls answer from: the text of each in a file, under a digest of its name and text."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from speech.errors import InputError
from speech.library.storage import read_json, storage_errors, typed, write_json
from speech.notes import Note

FORMAT = 1
ID = re.compile(r"[0-9a-f]{32}")


class NoteLibrary:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.vectors = folder / "vectors"  # the index's cache

    def list(self) -> Sequence[tuple[str, Note | None]]:
        """Each id with its note, by name. A damaged one is None."""
        found: dict[str, Note | None] = {}
        for file in self.folder.glob("[0-9a-f]*.json"):
            found[file.stem] = None
            with suppress(InputError):
                found[file.stem] = self.get(file.stem)
        return sorted(found.items(), key=lambda item: (item[1].name.casefold() if item[1] else "", item[0]))

    def get(self, note_id: str) -> Note:
        if not (file := self._file(note_id)).exists():
            raise InputError("One of the notes has been removed. Choose the notes again.")
        return read_json(
            file, FORMAT, lambda kept: typed(Note(kept["name"], kept["text"])), "One of the notes"
        )

    def add(self, note: Note) -> str:
        note_id = hashlib.sha256(f"{note.name}\n{note.text}".encode(errors="replace")).hexdigest()[:32]
        with storage_errors("The notes cannot be saved"):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_json(self._file(note_id), FORMAT, {"name": note.name, "text": note.text})
        return note_id

    def remove(self, note_id: str) -> None:
        with storage_errors("The notes cannot be removed"):
            self._file(note_id).unlink(missing_ok=True)

    def _file(self, note_id: str) -> Path:
        if not ID.fullmatch(note_id):
            raise InputError(f"There are no notes with the id {note_id[:40]!r}.")
        return self.folder / f"{note_id}.json"
