"""PDF with a text layer. A PDF has only placed letters, so paragraphs are found from the layout."""

import statistics
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import regex

from speech.errors import InputError
from speech.text.books.book import CHAPTER, MAX_TITLE_CHARACTERS, PART, Block, Book, chapters, tidy
from speech.text.clean import raised
from speech.text.prepare import MAX_CHARACTERS

_PDFIUM = threading.Lock()  # the library is not thread-safe
_LARGER, _SMALLER = 1.15, 0.92  # of the body's size: a heading, and a footnote

_RUN = regex.compile(
    r"(\s*)(\d+|[^\s\d\x02]*\x02|[^\s\d\x02]+)"
)  # PDFium gives \x02 for a line's last hyphen
_PAGE_NUMBER = regex.compile(
    r"(?i)[-–—\[( ]*(?:page |p\. ?|seite )?(?:\d{1,4}|(?-i:[ivxl]{1,7}))(?: ?(?:of|/) ?\d+)?[-–—\]) ]*"
)
_NOTE = regex.compile(r"[\d⁰¹²³⁴-⁹*†‡]")
_ITEM = regex.compile(r"(?:\d{1,2}|[IVX]{1,5})[.)] \p{Lu}")
_CONTENTS_LINE = regex.compile(r"(?:\. ?){4,}\d{1,4}$")
_SENTENCE_END = regex.compile(r"(?r)[\p{Sentence_Terminal}…:][\"'”’»)]*[⁰¹²³⁴-⁹]*$")
_WORD = regex.compile(r"\p{L}+(?:-\p{L}+)*")
_BROKEN_WORD = regex.compile(r"(\p{L}*)[-\xad]\n(\p{L}*)")
_UNSPACED_WRAP = regex.compile(r"(?<=[\p{Han}\p{Hiragana}\p{Katakana}、。，—])\n")
_COMPOUND_START = regex.compile(r"(?i)well|self|half|ill|(?:twen|thir|for|fif|six|seven|eigh|nine)ty")


@dataclass(slots=True)
class _Line:
    """In points, with y upwards."""

    text: str
    page: int
    left: float
    right: float
    y: float
    size: float


def read_pdf(path: Path) -> Book:
    import pypdfium2 as pdfium

    try:
        with _PDFIUM, closing(pdfium.PdfDocument(path)) as document:
            pages, about, outline = list(_pages(document)), document.get_metadata_dict(), _outline(document)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise InputError(f"{path.name!r} is encrypted. Use a copy without a password or DRM.") from error
        raise InputError(f"{path.name!r} is damaged or cut off. Get a new copy.") from error
    with_text = sum(any(not _PAGE_NUMBER.fullmatch(line.text) for line in page) for page in pages)
    if with_text <= len(pages) / 10:
        raise InputError(f"{path.name!r} has no text, and seems to be scanned. Run it through OCR first.")
    title = tidy(about.get("Title")) or path.stem
    return Book(title, chapters(_Layout(pages).blocks(outline), title), tidy(about.get("Author")) or None)


def _outline(document: Any) -> list[tuple[int, str]]:
    """The page and the title of each chapter's bookmark."""
    marks = [(mark.level, mark.get_dest(), tidy(mark.get_title())) for mark in document.get_toc(max_depth=2)]
    top = [title for level, _, title in marks if level == 0]
    deepest = len(top) == 1 or any(map(PART.match, top))
    return [
        (place.get_index(), title) for level, place, title in marks if place and title and level <= deepest
    ]


def _pages(document: Any) -> Iterator[list[_Line]]:
    from pypdfium2.raw import FPDFText_GetUnicode

    characters = 0
    for number in range(len(document)):
        with closing(document[number]) as page, closing(page.get_textpage()) as letters:
            if (
                characters := characters + letters.count_chars()
            ) > 1.2 * MAX_CHARACTERS:  # with heads and notes
                raise InputError(f"The book is too long; the limit is {MAX_CHARACTERS:,} characters.")
            codes = (FPDFText_GetUnicode(letters.raw, index) for index in range(letters.count_chars()))
            text = "".join(chr(code) if 0 < code <= 0x10FFFF else " " for code in codes)
            rows: list[list[_Line]] = []
            for run in _RUN.finditer(text):
                left, y, _, top = letters.get_charbox(run.start(2), loose=True)
                right = letters.get_charbox(run.end() - 1, loose=True)[2]
                word = _Line(
                    " " * bool(run[1]) + run[2].replace("\x02", "-"), number, left, right, y, top - y
                )
                if not rows or abs(y - rows[-1][-1].y) > 0.7 * max(word.size, rows[-1][-1].size):
                    rows.append([])
                rows[-1].append(word)
            yield [_line(row) for row in rows]


def _line(words: list[_Line]) -> _Line:
    size, y = (statistics.median_high(getattr(word, name) for word in words) for name in ("size", "y"))
    y = next((word.y for word in words if word.size == size), y)
    texts = (
        raised(word.text.strip()) if word.size < 0.85 * size and word.y > y + 0.15 * size else word.text
        for word in words
    )
    text = "".join(texts).encode("utf-16", "surrogatepass").decode("utf-16", "ignore")  # PDFium splits pairs
    return _Line(text.strip(), words[0].page, words[0].left, words[-1].right, y, round(size, 1))


class _Layout:
    def __init__(self, pages: list[list[_Line]]) -> None:
        lines = [line for page in pages for line in page]
        sizes: Counter[float] = Counter()
        for line in lines:
            sizes[line.size] += len(line.text)
        self._body = sizes.most_common(1)[0][0]
        self._heading_sizes = sorted((size for size in sizes if size > _LARGER * self._body), reverse=True)
        steps = Counter(round(above.y - line.y) for above, line in pairwise(lines) if line.size == self._body)
        usual = (step for step, _ in steps.most_common() if 0 < step < 2.3 * self._body)
        self._leading = next(usual, 1.2 * self._body)
        self._words = {word for line in lines for word in _WORD.findall(line.text.lower())}
        self._repeats = Counter(key for page in pages for line in self._margins(page) for key in _keys(line))
        self._min_repeats = 2 if len(pages) < 6 else 3
        self._pages = [self._prose(page) for page in pages]

    def blocks(self, outline: list[tuple[int, str]]) -> list[Block]:
        groups: list[list[_Line]] = []
        opening = {page for page, _ in outline}
        for page in filter(None, self._pages):
            left, right = min(line.left for line in page), max(line.right for line in page)
            for line in page:
                opens = line is page[0] and line.page in opening and not line.text[:1].islower()
                if not groups or opens or self._parts(groups[-1][-1], line, left, right):
                    groups.append([])
                groups[-1].append(line)
        blocks = [Block(self._joined(group), self._level(group[0])) for group in groups]
        by_page: dict[int, list[Block]] = {}
        for group, block in zip(groups, blocks, strict=True):
            block.level *= len(block.text) <= 2 * MAX_TITLE_CHARACTERS
            by_page.setdefault(group[0].page, []).append(block)
        for number, title in outline:
            here = by_page.get(number, [])
            named = [block for block in here if block.text.casefold() in title.casefold()]
            for block in (named or here)[:1]:
                block.starts, block.level = title, block.level or bool(named)
        return blocks

    def _margins(self, page: list[_Line]) -> list[_Line]:
        """The lines at the top and at the foot that stand apart from the text, by a gap or by their size."""
        found: list[_Line] = []
        for inwards in (sorted(page, key=lambda line: line.y), sorted(page, key=lambda line: -line.y)):
            gaps = [abs(outer.y - inner.y) > 1.4 * self._leading for outer, inner in pairwise(inwards[:3])]
            is_small = any(line.size < _SMALLER * self._body for line in inwards[:1])
            found += inwards[: gaps.index(True) + 1] if any(gaps) else inwards[: is_small or len(page) == 1]
        return [line for line in found if line.size <= _LARGER * self._body]

    def _prose(self, page: list[_Line]) -> list[_Line]:
        """Without page numbers, running heads, lines of the contents and footnotes."""
        heads = [
            line
            for line in self._margins(page)
            if _PAGE_NUMBER.fullmatch(line.text)
            or any(self._repeats[key] >= self._min_repeats for key in _keys(line))
        ]
        lines = [
            line for line in page if line.text and line not in heads and not _CONTENTS_LINE.search(line.text)
        ]
        foot = min((line.y for line in lines if line.size >= _SMALLER * self._body), default=-1)
        notes = max((line.y for line in lines if line.y < foot and _NOTE.match(line.text)), default=None)
        return [line for line in lines if notes is None or line.y > notes]

    def _level(self, line: _Line) -> int:
        if line.size in self._heading_sizes:
            return self._heading_sizes.index(line.size) + 1
        return len(self._heading_sizes) + 1 if CHAPTER.fullmatch(line.text) else 0

    def _parts(self, above: _Line, line: _Line, left: float, right: float) -> bool:
        """Whether a paragraph ends between two lines, on a page whose text has these edges."""
        step = above.y - line.y if above.page == line.page else 0
        if self._level(above) or self._level(line):
            return self._level(above) != self._level(line) or not 0 < step < 1.6 * line.size
        if step > 1.35 * self._leading or line.text.startswith("•"):
            return True
        is_indented = 0.6 * line.size < line.left - left < 6 * line.size
        first_word = (line.right - line.left) * (len(line.text.split()[0]) + 3) / len(line.text)
        is_short = above.right + first_word < right
        if _SENTENCE_END.match(above.text):
            return is_indented or is_short
        return is_short and bool(_ITEM.match(line.text))

    def _joined(self, lines: list[_Line]) -> str:
        text = _BROKEN_WORD.sub(self._mended, "\n".join(line.text for line in lines))
        return tidy(_UNSPACED_WRAP.sub("", text))

    def _mended(self, broken: regex.Match[str]) -> str:
        """The hyphen stays where the book has the word with one elsewhere, or it looks like a compound."""
        start, end = broken.groups()
        if not start:
            return broken[0]
        is_compound = (
            f"{start}-{end}".lower() in self._words or _COMPOUND_START.fullmatch(start) or not end.islower()
        )
        return f"{start}-{end}" if is_compound and (start + end).lower() not in self._words else start + end


def _keys(line: _Line) -> set[tuple[str, int]]:
    """What running heads share: their text, or their text around a number that counts the pages."""
    numbers = [int(number) - line.page for number in regex.findall(r"\b\d{1,4}\b", line.text)]
    counted = [] if CHAPTER.fullmatch(line.text) else numbers
    return {(line.text, 0), *((regex.sub(r"\d+", "#", line.text), number) for number in counted)}
