"""The books that are open in a visitor's pages. They lie on disk, so that a restart leaves them open."""

import json
import re
import uuid
from pathlib import Path

from speech.errors import InputError
from speech.library.documents.speech import book_of, source_record
from speech.library.entry import MALFORMED
from speech.paths import atomic_path
from speech.text.books import Book

MAX_BOOKS = 5  # a page that is closed leaves its book behind, so the oldest go

_ID = re.compile(r"[0-9a-f]{32}")


class Shelf:
    def __init__(self, visitor_folder: Path) -> None:
        self._folder = visitor_folder / "books"

    def put(self, book: Book, book_id: str | None = None) -> str:
        """Add a book, or replace one."""
        with atomic_path(path := self._path(book_id or uuid.uuid4().hex)) as draft:
            draft.write_text(json.dumps(source_record(book)), encoding="utf-8")
        for old in sorted(self._folder.glob("[!.]*"), key=lambda file: -file.stat().st_mtime)[MAX_BOOKS:]:
            old.unlink(missing_ok=True)
        return path.stem

    def get(self, book_id: str) -> Book:
        try:
            return book_of(json.loads(self._path(book_id).read_bytes()))
        except MALFORMED as error:
            raise InputError("This book is no longer open. Open its file again.") from error

    def remove(self, book_id: str) -> None:
        self._path(book_id).unlink(missing_ok=True)

    def _path(self, book_id: str) -> Path:
        if not _ID.fullmatch(book_id):
            raise InputError("There is no such book.")
        return self._folder / f"{book_id}.json"
