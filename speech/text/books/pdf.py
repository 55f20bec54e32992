"""PDF with a text layer."""

import threading
from contextlib import closing
from pathlib import Path
from typing import Any

import regex

from speech.errors import InputError
from speech.text.books.book import Book, tidy
from speech.text.books.chapters import assemble
from speech.text.books.headings import PART
from speech.text.books.pdf_layout import PAGE_NUMBER, Bookmark, Layout
from speech.text.books.pdf_lines import read_pages

_PDFIUM = threading.Lock()  # the library is not thread-safe
_FILE_NAME = regex.compile(r"\.[a-z]{3,4}$|^(?i:untitled)\b")  # which programs leave as the title


def read_pdf(path: Path) -> Book:
    import pypdfium2 as pdfium

    try:
        with _PDFIUM, closing(pdfium.PdfDocument(path)) as document:
            pages, about, outline = (
                list(read_pages(document)),
                document.get_metadata_dict(),
                _outline(document),
            )
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise InputError(f"{path.name!r} is encrypted. Use a copy without a password or DRM.") from error
        raise InputError(f"{path.name!r} is damaged or cut off. Get a new copy.") from error
    with_text = sum(
        any(not line.omitted and not PAGE_NUMBER.fullmatch(line.text) for line in page) for page in pages
    )
    if with_text <= len(pages) / 10:
        raise InputError(f"{path.name!r} has no text, and seems to be scanned. Run it through OCR first.")
    title, author = (tidy(about.get(key)) or None for key in ("Title", "Author"))
    title = None if title and _FILE_NAME.search(title) else title
    return assemble(Layout(pages).blocks(outline), title, path.stem, author=author)


def _outline(document: Any) -> list[Bookmark]:
    """Those of the chapters."""
    marks = [(mark.level, mark.get_dest(), tidy(mark.get_title())) for mark in document.get_toc(max_depth=2)]
    top = [title for level, _, title in marks if level == 0]
    deepest = len(top) == 1 or any(map(PART.match, top))
    return [
        Bookmark(title, place.get_index(), _height(*place.get_view()))
        for level, place, title in marks
        if place and title and level <= deepest and place.get_index() in range(len(document))
    ]


def _height(mode: int, position: list[float]) -> float | None:
    """Where a view's top stands among its numbers depends on its mode: XYZ, FitH, FitR or FitBH."""
    index = {1: 1, 3: 0, 5: 3, 7: 0}.get(mode, len(position))
    return (position[index] or None) if index < len(position) else None
