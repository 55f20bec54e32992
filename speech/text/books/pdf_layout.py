"""Paragraphs, headings, footnotes and running heads, found from where a PDF's lines stand."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import regex

from speech.text.books.blocks import Block
from speech.text.books.book import MAX_TITLE_CHARACTERS, tidy
from speech.text.books.headings import CHAPTER
from speech.text.books.pdf_lines import PdfLine
from speech.text.wrapping import dehyphenated, vocabulary

_LARGER, _SMALLER = 1.15, 0.92  # of the body's size: a heading, and a footnote
_NEIGHBOURS = 8  # lines on each side that give a column's edges

PAGE_NUMBER = regex.compile(
    r"(?i)[-–—\[( ]*(?:page |p\. ?|seite )?(?:\d{1,5}|(?-i:[ivxl]{1,7}))(?: ?(?:of|/) ?\d+)?[-–—\]) ]*"
)
_NOTE = regex.compile(r"[⁰¹²³⁴-⁹]+|\d{1,3}(?!\d)|[*†‡]")
_MARK = regex.compile(r"(?<![⁰¹²³⁴-⁹]|\b(?:[ckm]?m|ft|[b-z]))[⁰¹²³⁴-⁹]+")
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_ITEM = regex.compile(r"(?:\d{1,2}|[IVX]{1,5})[.)] \p{Lu}")
_CONTENTS_LINE = regex.compile(r"(?r)(?:\. ?){4,}\d{1,4}$")
_LEADER = regex.compile(r" ?\.{5,}+ ?| \.{2}(?= )")
_RULE = regex.compile(r"(?:[-_–—=] ?){8,}[xX]?")
_SENTENCE_END = regex.compile(r"(?r)[\p{Sentence_Terminal}…:][\"'”’»)]*[⁰¹²³⁴-⁹]*$")
_UNSPACED_WRAP = regex.compile(r"(?<=[\p{Han}\p{Hiragana}\p{Katakana}、。，—]|\S[–/])\n")


@dataclass(frozen=True)
class Bookmark:
    title: str
    page: int
    y: float | None


class Layout:
    def __init__(self, pages: list[list[PdfLine]]) -> None:
        self._pages = pages
        lines = [line for page in pages for line in _text(page)]
        sizes: Counter[float] = Counter()
        for line in lines:
            sizes[line.size] += len(line.text)
        # A paper may have as many letters in its notes as in its body.
        self._body = max(size for size in sizes if sizes[size] > 0.6 * max(sizes.values()))
        self._heading_sizes = sorted((size for size in sizes if size > _LARGER * self._body), reverse=True)
        steps = Counter(round(above.y - line.y) for above, line in pairwise(lines) if line.size == self._body)
        usual = (step for step, _ in steps.most_common() if 0 < step < 2.3 * self._body)
        self._leading = next(usual, 1.2 * self._body)
        self._words = vocabulary("\n".join(line.text for line in lines))
        self._repeats = Counter(
            key for page in pages for line in {*self._margins(page)} for key in _keys(line)
        )
        self._min_repeats = 2 if len(pages) < 6 else 3
        note_goes_on = False
        for page in pages:
            self._mark_furniture(page)
            note_goes_on = self._mark_notes(page, note_goes_on)

    def blocks(self, outline: list[Bookmark]) -> Iterator[Block]:
        """What is left out of a page comes after the paragraph that is open at its end."""
        starts = self._chapter_starts(outline)
        group: list[PdfLine] = []
        omitted: list[PdfLine] = []
        for page in self._pages:
            lines = _text(page)
            for index, line in enumerate(lines):
                column = lines[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS]
                if group and (line in starts or self._parts(group, line, column, starts)):
                    yield from self._paragraph(group, starts, omitted)
                    group, omitted = [], []
                group.append(line)
            omitted += [line for line in page if line.omitted]
        yield from self._paragraph(group, starts, omitted)

    def _paragraph(
        self, lines: list[PdfLine], starts: dict[PdfLine, str], omitted: list[PdfLine]
    ) -> Iterator[Block]:
        if lines:
            text, title = self._joined(lines), starts.get(lines[0])
            level = self._level(lines[0]) * (len(text) <= 2 * MAX_TITLE_CHARACTERS)
            yield Block(text, level or bool(title and _names(text, title)), title)
        for kind in dict.fromkeys(line.omitted for line in omitted):
            yield Block(self._joined([line for line in omitted if line.omitted == kind]), omitted=kind)

    def _chapter_starts(self, outline: list[Bookmark]) -> dict[PdfLine, str]:
        """The line that has the bookmark's title, or else the first one below its place."""
        starts: dict[PdfLine, str] = {}
        for mark in outline:
            lines = [line for line in _text(self._pages[mark.page]) if line not in starts]
            below = [line for line in lines if mark.y is None or line.y <= mark.y + 1]
            named = [line for line in (*below, *lines) if _names(line.text, mark.title)]
            opening = [line for line in below if not line.text[:1].islower()]
            starts |= dict.fromkeys((named or opening)[:1], mark.title)
        return starts

    def _margins(self, page: list[PdfLine]) -> list[PdfLine]:
        """The outermost lines, and those that a gap parts from the text with them."""
        found = [line for inwards in _inwards(page) for line in self._apart(inwards) or inwards[:1]]
        return [line for line in found if line.size <= 1.3 * self._body]

    def _apart(self, inwards: list[PdfLine]) -> list[PdfLine]:
        gaps = [abs(outer.y - inner.y) > 1.4 * self._leading for outer, inner in pairwise(inwards[:3])]
        is_small = any(line.size < _SMALLER * self._body for line in inwards[:1])
        return inwards[: gaps.index(True) + 1] if any(gaps) else inwards[: is_small or len(inwards) == 1]

    def _mark_furniture(self, page: list[PdfLine]) -> None:
        for line in self._margins(page):
            if any(self._repeats[key] >= self._min_repeats for key in _keys(line)):
                line.omitted = "headers"
        numbered = [line.y for line in page if line.omitted == "numbers"]
        for line in _text(page) if len(numbered) > 10 else ():  # a transcript numbers every line of its text
            if not min(numbered) - line.size < line.y < max(numbered) + line.size and (
                line.size < _SMALLER * self._body or PAGE_NUMBER.fullmatch(line.text)
            ):
                line.omitted = "headers"
        for line in [line for inwards in _inwards(page) for line in self._apart(inwards)]:
            if line.size <= 1.3 * self._body and PAGE_NUMBER.fullmatch(line.text):
                line.omitted = "headers"
        for line in _text(page):
            if _CONTENTS_LINE.search(line.text):
                line.omitted = "contents"
            elif _RULE.fullmatch(line.text):
                line.omitted = "headers"

    def _mark_notes(self, page: list[PdfLine], goes_on: bool) -> bool:
        """Small lines at the foot of a column, from a mark on. Tells whether the last note is unfinished."""
        lines = _text(page)
        body = sorted((line for line in lines if line.size >= _SMALLER * self._body), key=lambda line: line.y)
        small = [line for line in lines if line.size < _SMALLER * self._body]
        feet = [line for line in small if line.y < next((one.y for one in body if one.overlaps(line)), -1)]
        cited = {mark.translate(_LOWERED) for line in lines for mark in _MARK.findall(line.text, pos=1)}
        notes: list[PdfLine] = []
        for line in feet:
            follows = bool(notes) and notes[-1].y > line.y and notes[-1].overlaps(line)
            mark = _NOTE.match(line.text)  # a number on the baseline may as well open a table's row
            if goes_on or follows or (mark and (mark[0] in cited or not mark[0].isdecimal())):
                line.omitted, goes_on = "notes", not _SENTENCE_END.match(line.text)
                notes.append(line)
        marks = {mark[0].translate(_LOWERED) for line in notes if (mark := _NOTE.match(line.text))}
        for line in _text(page):
            line.text = _MARK.sub(
                lambda mark: "" if mark[0].translate(_LOWERED) in marks else mark[0], line.text
            )
        return goes_on and bool(notes)

    def _level(self, line: PdfLine) -> int:
        if line.size in self._heading_sizes:
            return self._heading_sizes.index(line.size) + 1
        return len(self._heading_sizes) + 1 if CHAPTER.fullmatch(line.text) else 0

    def _parts(
        self, group: list[PdfLine], line: PdfLine, near: list[PdfLine], starts: dict[PdfLine, str]
    ) -> bool:
        """Whether a paragraph ends before a line. The lines `near` it give the edges of its column."""
        above = group[-1]
        step = above.y - line.y if above.page == line.page else 0
        if self._level(above) or self._level(line):
            return self._level(above) != self._level(line) or not 0 < step < 1.6 * line.size
        if step > 1.35 * self._leading or line.text.startswith("•"):
            return True
        if above in starts and _names(above.text, starts[above]):
            return not _names(line.text, starts[above])
        left = min(one.left for one in near if one is line or one.overlaps(line))
        right = max(one.right for one in (above, *near) if one is above or one.overlaps(above))
        is_indented = 0.6 * line.size < line.left - left < 6 * line.size
        first_word = (line.right - line.left) * (len(line.text.split()[0]) + 3) / len(line.text)
        is_short = above.right + first_word < right
        if _SENTENCE_END.match(above.text):
            return is_indented or is_short
        is_brief = above.right + first_word < (above.left + 2 * right) / 3
        is_heading = len(group) == 1 and (is_brief or (is_indented and above.text.istitle()))
        return (is_short and bool(_ITEM.match(line.text))) or (is_heading and line.text[0].isupper())

    def _joined(self, lines: list[PdfLine]) -> str:
        text = dehyphenated("\n".join(line.text for line in lines), self._words)
        return tidy(_LEADER.sub(", ", _UNSPACED_WRAP.sub("", text)))


def _text(page: list[PdfLine]) -> list[PdfLine]:
    return [line for line in page if line.text and not line.omitted]


def _inwards(page: list[PdfLine]) -> tuple[list[PdfLine], list[PdfLine]]:
    upwards = sorted(_text(page), key=lambda line: line.y)
    return upwards, upwards[::-1]


def _names(text: str, title: str) -> bool:
    """A heading may have a number that its bookmark lacks, or be a part of the bookmark's title."""
    text, title = text.casefold(), title.casefold()
    return (text in title and (len(text) > 2 or title.startswith(text))) or (
        text.endswith(title) and len(text) < len(title) + 15
    )


def _keys(line: PdfLine) -> set[tuple[str, int]]:
    """What running heads share: their text, or their text around a number that counts the pages."""
    numbers = [int(number) - line.page for number in regex.findall(r"\b\d{1,6}\b", line.text)]
    counted = (
        []
        if CHAPTER.fullmatch(line.text) or (_NOTE.match(line.text) and line.text[0] in "¹²³⁴⁵⁶⁷⁸⁹")
        else numbers
    )
    return {
        (line.text, 0),
        *((" ".join(regex.findall(r"[^\d\s]+", line.text)), number) for number in counted),
    }
