"""Books and documents as chapters of Markdown."""

from pathlib import Path

import regex

from speech.errors import InputError
from speech.text.books.archive import Archive
from speech.text.books.book import Book, Chapter, Cover
from speech.text.books.docx import read_docx
from speech.text.books.epub import read_epub
from speech.text.books.html import read_html
from speech.text.books.markdown import read_markdown
from speech.text.books.pdf import read_pdf
from speech.text.files import decode, read_bytes
from speech.text.prepare import check_length

__all__ = ["SUFFIXES", "Book", "Chapter", "Cover", "read_book"]

SUFFIXES = (
    ".epub",
    ".docx",
    ".pdf",
    ".html",
    ".htm",
    ".xhtml",
    ".md",
    ".markdown",
    ".txt",
)  # for file pickers

_OLE = b"\xd0\xcf\x11\xe0"  # Word's old format, and the wrapper of an encrypted DOCX
_HTML = regex.compile(r"(?is)\s*(?:<\?xml.*?>\s*)?(?:<!--.*?-->\s*)?<(?:!doctype html|html|head|body)\b")


def read_book(path: Path) -> Book:
    """Read EPUB, DOCX, PDF, HTML, Markdown or plain text, told apart by content. Raises `InputError`."""
    book = _read(path, read_bytes(path, 1024))
    if not book.chapters:
        raise InputError(f"{path.name!r} has no text to speak.")
    check_length(sum(len(chapter.text) for chapter in book.chapters))
    return book


def _read(path: Path, start: bytes) -> Book:
    if start.lstrip().startswith(b"%PDF-"):
        return read_pdf(path)
    if start.startswith(_OLE):
        raise InputError(
            f"{path.name!r} has a password, or is in Word's old format. Save it as a plain DOCX."
        )
    if start[60:68] == b"BOOKMOBI":
        raise InputError(f"{path.name!r} is a Kindle book. Use an EPUB without DRM.")
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with Archive.open(path) as archive:
            if "META-INF/container.xml" in archive:
                return read_epub(archive, path.stem)
            if "_rels/.rels" in archive or "word/document.xml" in archive:
                return read_docx(archive, path.stem)
        raise InputError(f"{path.name!r} is an archive, but neither an EPUB nor a DOCX.")
    suffix = path.suffix.lower()
    text = decode(read_bytes(path), path.name)
    if _HTML.match(text[:4000]) or suffix in (".html", ".htm", ".xhtml"):
        return read_html(text, path.stem)
    return read_markdown(text, path.stem)
