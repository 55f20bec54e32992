"""The books that a visitor has opened in the page, with their corrections. Each stays until it is deleted."""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from speech.errors import InputError
from speech.library.documents.speech import book_of, source_record
from speech.library.storage import DamagedError, JsonFolder, StorageCheck, digest, storage_errors
from speech.text.books import Book

FORMAT = 2  # format 1 has no ticks and no left-out parts


class Shelf:
    def __init__(self, folder: Path, check_storage: StorageCheck = lambda: None) -> None:
        self._files = JsonFolder(folder, FORMAT, book_of, "This book", check_storage)
        self.remove = self._files.remove

    def add(self, book: Book, exactly: bool = False) -> str:
        """Its id. A book that was added before keeps its corrections, unless it is wanted `exactly` so."""
        book_id = digest(json.dumps(record := source_record(book)))
        if not exactly:
            with suppress(DamagedError):
                self._files.read(book_id)
                return book_id
        elif same := [other for other, shelved in self._books().items() if shelved == book]:
            return same[0]
        self._files.write(book_id := uuid.uuid4().hex if book_id in self._files else book_id, record)
        return book_id

    def get(self, book_id: str) -> Book:
        if book_id not in self._files:
            raise InputError("This book has been deleted. Open its file again.")
        return self._files.read(book_id)

    def change(self, book_id: str, changes: Mapping[int, Mapping[str, Any]]) -> None:
        """As `Book.changed`."""
        with storage_errors(), FileLock(self._files.folder / ".lock"):
            self._files.write(book_id, source_record(self.get(book_id).changed(changes)))

    def titles(self) -> dict[str, str]:
        """By id, the latest changed first."""
        return {
            id: book.title if isinstance(book, Book) else "A damaged book"
            for id, book in self._books().items()
        }

    def _books(self) -> dict[str, Book | DamagedError]:
        return self._files.all(order=lambda file: -file.stat().st_mtime)
