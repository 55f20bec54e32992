"""The books that a visitor has opened in the page, with their corrections. Each stays until it is deleted."""

import hashlib
import json
import re
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from speech.errors import InputError
from speech.library.documents.speech import book_of, source_record
from speech.library.storage import DamagedError, read_json, storage_errors, write_json
from speech.text.books import Book

FORMAT = 2  # format 1 has no ticks and no left-out parts
BOOKS = "books"  # the folder, within the data folder

_ID = re.compile(r"[0-9a-f]{32}")


class Shelf:
    def __init__(self, visitor_folder: Path) -> None:
        self._folder = visitor_folder / BOOKS

    def add(self, book: Book, exactly: bool = False) -> str:
        """Its id. A book that was added before keeps its corrections, unless it is wanted `exactly` so."""
        book_id = hashlib.sha256(json.dumps(source_record(book)).encode()).hexdigest()[:32]
        with suppress(DamagedError):
            if self._path(book_id).exists() and (not exactly or self.get(book_id) == book):
                return book_id
        if same := [other for other, shelved in self._books().items() if shelved == book] if exactly else []:
            return same[0]
        book_id = uuid.uuid4().hex if self._path(book_id).exists() else book_id
        write_json(self._path(book_id), FORMAT, source_record(book))
        return book_id

    def get(self, book_id: str) -> Book:
        if not self._path(book_id).exists():
            raise InputError("This book has been deleted. Open its file again.")
        return read_json(self._path(book_id), FORMAT, book_of, "This book")

    def change(self, book_id: str, changes: Mapping[int, Mapping[str, Any]]) -> None:
        """As `Book.changed`."""
        with storage_errors(), FileLock(self._folder / ".lock"):
            write_json(self._path(book_id), FORMAT, source_record(self.get(book_id).changed(changes)))

    def titles(self) -> dict[str, str]:
        """By id, the latest changed first."""
        return {book_id: book.title if book else "A damaged book" for book_id, book in self._books().items()}

    def remove(self, book_id: str) -> None:
        self._path(book_id).unlink(missing_ok=True)

    def _books(self) -> dict[str, Book | None]:
        files = sorted(self._folder.glob("[!.]*.json"), key=lambda file: -file.stat().st_mtime)
        books: dict[str, Book | None] = {file.stem: None for file in files if _ID.fullmatch(file.stem)}
        for book_id in books:
            with suppress(InputError):
                books[book_id] = self.get(book_id)
        return books

    def _path(self, book_id: str) -> Path:
        if not _ID.fullmatch(book_id):
            raise InputError("There is no such book.")
        return self._folder / f"{book_id}.json"
