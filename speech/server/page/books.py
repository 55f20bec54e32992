"""The routes to the books on a visitor's shelf."""

from itertools import accumulate
from typing import Annotated

from fastapi import APIRouter, Body, Response
from pydantic import BaseModel

from speech.errors import InputError
from speech.jobs.remake import chapter_title
from speech.library.documents.speech import Speech
from speech.server.page.jobs import uploaded_file
from speech.server.page.routes import PREFIX, SignedIn, json_response
from speech.server.page.session import Message
from speech.text.books import Book, Chapter, read_book
from speech.text.books.markdown import read_markdown
from speech.text.prepare import check_length
from speech.text.split import rough_duration, spoken_seconds

MAX_PLAIN_CHARACTERS = 50_000  # of a file with one chapter that is simply put in the text box

router = APIRouter(prefix=PREFIX + "/books")


class PartChange(BaseModel):
    title: str | None = None
    text: str | None = None
    spoken: bool | None = None


@router.get("")
def listing(visitor: SignedIn) -> Response:
    titles = visitor.books.titles()
    return json_response([{"id": book_id, "title": title} for book_id, title in titles.items()])


@router.post("/file")
def open_file(visitor: SignedIn, path: Annotated[str, Body(embed=True)]) -> Message:
    """A short text comes back as such. A file that was opened before has its corrections again."""
    book = read_book(uploaded_file(path))
    if len(book.parts) == 1 and len(book.text) <= MAX_PLAIN_CHARACTERS and not book.author:
        return {"text": book.text, "notice": book.notice}
    return {"id": visitor.books.add(book), "notice": book.notice}


@router.post("/text")
def open_text(visitor: SignedIn, text: Annotated[str, Body(embed=True)]) -> Message:
    """A typed text as a book, so that the parts which are left out can be ticked."""
    return {"id": visitor.books.add(read_markdown(text, "Typed text"))}


@router.post("/entry")
def open_entry(visitor: SignedIn, entry: Annotated[str, Body(embed=True)]) -> Message:
    """The book of a speech in the history, exactly as that has it."""
    if not isinstance(book := visitor.history.get_closed(entry).document(Speech).source, Book):
        raise InputError("This speech is not of a book.")
    return {"id": visitor.books.add(book, exactly=True)}


@router.get("/{book_id}")
def contents(visitor: SignedIn, book_id: str) -> Response:
    book = visitor.books.get(book_id)
    numbers = accumulate(isinstance(part, Chapter) for part in book.parts)
    parts = [
        {
            **vars(part),
            "number": int(number) if isinstance(part, Chapter) else None,
            "length": rough_duration(spoken_seconds(part.text)),
        }
        for number, part in zip(numbers, book.parts, strict=True)
    ]
    about = {"title": book.title, "author": book.author, "length": rough_duration(spoken_seconds(book.text))}
    return json_response({**about, "parts": parts})


@router.post("/{book_id}")
def change(visitor: SignedIn, book_id: str, changes: dict[int, PartChange]) -> None:
    """`changes` are by the index of their part."""
    fields = {index: part.model_dump(exclude_none=True) for index, part in changes.items()}
    for part in fields.values():
        if "title" in part:
            part["title"] = chapter_title(part["title"])
    check_length(sum(len(part.get("text", "")) for part in fields.values()))
    visitor.books.change(book_id, fields)


@router.post("/{book_id}/remove")
def remove(visitor: SignedIn, book_id: str) -> None:
    visitor.books.remove(book_id)
