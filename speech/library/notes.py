"""The documents that calls answer from: the text of each in a file, under a digest of its name and text."""

from collections.abc import Sequence
from pathlib import Path

from speech.errors import InputError
from speech.library.storage import JsonFolder, StorageCheck, digest, typed
from speech.notes import Note

FORMAT = 1


class NoteLibrary:
    def __init__(self, folder: Path, check_storage: StorageCheck = lambda: None) -> None:
        self.vectors = folder / "vectors"  # the index's cache
        self._files = JsonFolder(
            folder,
            FORMAT,
            lambda kept: typed(Note(kept["name"], kept["text"])),
            "One of the notes",
            check_storage,
        )
        self.remove = self._files.remove

    def list(self) -> Sequence[tuple[str, Note | None]]:
        """Each id with its note, by name. A damaged one is None."""
        found = ((id, note if isinstance(note, Note) else None) for id, note in self._files.all().items())
        return sorted(found, key=lambda item: (item[1].name.casefold() if item[1] else "", item[0]))

    def get(self, note_id: str) -> Note:
        if note_id not in self._files:
            raise InputError("One of the notes has been removed. Choose the notes again.")
        return self._files.read(note_id)

    def add(self, note: Note) -> str:
        self._files.write(
            note_id := digest(f"{note.name}\n{note.text}"), {"name": note.name, "text": note.text}
        )
        return note_id
