"""Books and documents as chapters of Markdown."""

from dataclasses import replace
from pathlib import Path

import regex

from speech.errors import InputError
from speech.text.books.archive import Archive
from speech.text.books.article import read_html
from speech.text.books.book import Book, Chapter, Cover
from speech.text.books.chapters import assemble
from speech.text.books.docx import read_docx
from speech.text.books.epub import read_epub
from speech.text.books.markdown import read_markdown, read_pasted
from speech.text.books.pdf import read_pdf
from speech.text.books.subtitles import IS_SUBTITLES, subtitle_blocks
from speech.text.files import decode, read_bytes, unreadable
from speech.text.prepare import check_length

__all__ = ["SUFFIXES", "Book", "Chapter", "Cover", "read_book", "read_pasted"]

SUFFIXES = (".epub", ".docx", ".pdf", ".html", ".htm", ".xhtml", ".md", ".markdown", ".txt", ".srt", ".vtt")

_ARCHIVES = {  # by a member
    "META-INF/manifest.xml": "OpenDocument",
    "ppt/presentation.xml": "PowerPoint",
    "xl/workbook.xml": "Excel",
    "Index/Document.iwa": "Apple's Pages",
}
_OLE = b"\xd0\xcf\x11\xe0"  # Word's old format, and the wrapper of an encrypted DOCX
_HTML = regex.compile(r"(?is)\s*(?:<\?xml.*?>\s*)?(?:<!--.*?-->\s*){0,3}<(?:!doctype html|html|head|body)\b")


def read_book(path: Path) -> Book:
    """Read any of the formats, which are told apart by content. Raises `InputError`."""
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
            if kind := next((kind for member, kind in _ARCHIVES.items() if member in archive), None):
                raise unreadable(path.name, kind)
            if "_rels/.rels" in archive or "word/document.xml" in archive:
                return read_docx(archive, path.stem)
        raise InputError(f"{path.name!r} is an archive, but neither an EPUB nor a DOCX.")
    text, notice = decode(read_bytes(path), path.name)
    if _HTML.match(text[:4000]) or path.suffix.lower() in (".html", ".htm", ".xhtml"):
        book = read_html(text, path.stem)
    elif IS_SUBTITLES.match(text):
        book = assemble(subtitle_blocks(text), None, path.stem)
    else:
        book = read_markdown(text, path.stem)
    return replace(book, notice=notice)
