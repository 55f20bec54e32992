"""The lines of a PDF's pages. A PDF has only placed letters."""

import ctypes
import statistics
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import regex

from speech.errors import InputError
from speech.text.books.blocks import Omission
from speech.text.clean import raised
from speech.text.prepare import MAX_CHARACTERS

# A digit is a run by itself, since "$300" and its note's mark adjoin. PDFium gives \x02 for a last hyphen.
_RUN = regex.compile(r"(\s*)([\d*†‡]|[^\s\d*†‡\x02]*\x02|[^\s\d*†‡\x02]+)")
RAISED_SHARE = 0.2  # of a line's height, by which a mark stands above the baseline
MARGIN_GAP = 0.9  # in line heights, between a line's number and its text


@dataclass(slots=True, eq=False)
class PdfLine:
    """In points, with y upwards."""

    text: str
    page: int
    left: float
    right: float
    y: float  # of the baseline
    size: float
    omitted: Omission | None = None
    ink: float = field(default=0, repr=False)  # of a run: the lowest point of its first letter

    def overlaps(self, other: "PdfLine") -> bool:
        return self.left < other.right and other.left < self.right


def read_pages(document: Any) -> Iterator[list[PdfLine]]:
    characters = 0
    for number in range(len(document)):
        with closing(document[number]) as page, closing(page.get_textpage()) as letters:
            characters += letters.count_chars()
            if characters > 1.2 * MAX_CHARACTERS:  # with heads and notes
                raise InputError(f"The book is too long; the limit is {MAX_CHARACTERS:,} characters.")
            runs, turned = _runs(letters, number)
            rows: list[list[PdfLine]] = []
            for run in runs:
                if not rows or abs(run.y - rows[-1][-1].y) > 0.7 * max(run.size, rows[-1][-1].size):
                    rows.append([])
                rows[-1].append(run)
            yield [*_without_line_numbers(rows), *turned]


def _runs(letters: Any, page: int) -> tuple[list[PdfLine], list[PdfLine]]:
    """Those that run as most of the page does, and the others, such as a stamp up the margin, as one."""
    from pypdfium2.raw import FPDFText_GetCharAngle, FPDFText_GetCharOrigin, FPDFText_GetUnicode

    codes = (FPDFText_GetUnicode(letters.raw, index) for index in range(letters.count_chars()))
    text = "".join(chr(code) if 0 < code <= 0x10FFFF else " " for code in codes)
    x, y, runs = ctypes.c_double(), ctypes.c_double(), []
    for run in _RUN.finditer(text):
        first = run.start(2)
        FPDFText_GetCharOrigin(letters.raw, first, x, y)
        left, bottom, _, top = letters.get_charbox(first, loose=True)
        right = letters.get_charbox(run.end() - 1, loose=True)[2]
        ink = letters.get_charbox(first)[1] if run[2].isdecimal() else y.value
        words = " " * bool(run[1]) + run[2].replace("\x02", "-")
        quarter_turns = round(FPDFText_GetCharAngle(letters.raw, first) / 1.571) % 4
        runs.append((quarter_turns, PdfLine(words, page, left, right, y.value, top - bottom, ink=ink)))
    usual = max(Counter(turns for turns, _ in runs).items(), key=lambda item: item[1], default=(0, 0))[0]
    turned = _whole("".join(run.text for turns, run in runs if turns != usual))
    return [run for turns, run in runs if turns == usual], [
        PdfLine(turned, page, 0, 0, 0, 0, "headers")
    ] * bool(turned)


def _without_line_numbers(rows: list[list[PdfLine]]) -> list[PdfLine]:
    """Those count evenly, down a margin that holds nothing else. They become lines of their own."""
    numbers: dict[int, list[PdfLine]] = {}  # by row
    for index, row in enumerate(rows):
        digits = next((at for at, run in enumerate(row) if not run.text.strip().isdecimal()), len(row))
        gaps = (
            at
            for at in range(1, min(digits + 1, len(row)))
            if row[at].left - row[at - 1].right > MARGIN_GAP * row[at].size
        )
        if length := next(gaps, digits * (digits == len(row))):
            numbers[index] = row[:length]
    rest = [row[len(numbers.get(index, ())) :] for index, row in enumerate(rows)]
    tall = statistics.median([row[0].size for row in rows] or [0])
    edge = min((row[0].left for row in rest if row and row[0].size > 0.9 * tall), default=0)
    margin = {index: _line(runs) for index, runs in numbers.items() if runs[-1].right < edge}
    counted = [
        int(line.text)
        for line in sorted(margin.values(), key=lambda line: -line.y)
        if regex.fullmatch(r"\d{1,5}", line.text)
    ]
    steps = {after - before for before, after in pairwise(counted)}
    if (
        len(counted) < 3
        or steps not in ({1}, {5}, {10})
        or (steps == {1} and len(counted) < len([*filter(None, rest)]) / 2)
    ):
        return [_line(row) for row in rows]
    for line in margin.values():
        line.omitted = "numbers"
    kept = (rest[index] if index in margin else row for index, row in enumerate(rows))
    return [*margin.values(), *(_line(row) for row in kept if row)]


def _line(runs: list[PdfLine]) -> PdfLine:
    letters = [run for run in runs if any(map(str.isalpha, run.text))] or runs
    size = statistics.median_high(run.size for run in letters)
    y = next(run.y for run in letters if run.size == size)
    texts = []
    for before, run in zip([runs[0], *runs], runs, strict=False):
        is_mark = run.text.strip().isdecimal() or (run.size < 0.85 * size and len(run.text.strip()) == 1)
        if is_mark and run.ink > y + RAISED_SHARE * size:
            texts.append(raised(run.text.strip()) or run.text * (run is runs[0]))
        else:
            texts.append(" " * (run.left - before.right > 0.25 * size) + run.text)
    return PdfLine(_whole("".join(texts)), runs[0].page, runs[0].left, runs[-1].right, y, round(size, 1))


def _whole(text: str) -> str:
    """PDFium splits surrogate pairs."""
    return " ".join(text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore").split())
