"""A document as passages: paragraphs of sentences, each under its heading or its question."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import regex

from speech.events import Passage
from speech.text.books import read_book
from speech.text.clean import paragraphs
from speech.text.split import fit, sentences, with_stop

SEARCHED_KINDS = ("notes", "code")  # of the parts of a document that are not spoken
MAX_SENTENCES = 6  # of a passage
MAX_SENTENCE_SECONDS = 40  # a longer sentence is cut
HEADING_WORDS = 6  # a line without a stop that is this short, and above prose, is a heading
MAX_HEADING_CHARACTERS = 200
ITEM_WORDS = 12  # after a colon, a longer paragraph that ends in a stop is no item of a list
LIST_CHARACTERS = 200  # of items that are said in one sentence

_BULLET = regex.compile(r" *(?:[-*+•◦‣●]|\d{1,2}[.)]) ")
# In plain text a short line, or a line before "Q:" or "A:", ends a paragraph too.
_BLOCK_END = regex.compile(
    rf"(?m)\n\n+|\n(?={_BULLET.pattern}|\**[QA][:.])|(?:\n(?=[\p{{Lu}}\d])|(?<=:)\n)(?<=^[^|\n]{{1,55}}\n)"
)
_FENCE = regex.compile(r"(?m)^ *(?:```|~~~).*$|^\[\^[\w-]+\]: *")  # and the mark of a footnote
_LABEL = regex.compile(r"(?:Q|A|Question|Answer) ?\d*[:.] +")
_STOP = regex.compile(r"(?r)[\p{Sentence_Terminal}…:][\"'”’)]*$")


@dataclass(frozen=True)
class Note:
    name: str
    text: str  # Markdown
    notice: str | None = field(default=None, compare=False)  # about how its file was read


@dataclass(frozen=True)
class Section:
    """The sentences of one passage."""

    note: str
    heading: str
    sentences: tuple[str, ...]

    @property
    def is_answer(self) -> bool:
        """Its heading is a question."""
        return self.heading.endswith(("?", "？"))

    @property
    def passage(self) -> Passage:
        return Passage(self.note, self.heading, " ".join(self.sentences))


def read_note(path: Path, name: str | None = None) -> Note:
    """Any document that can be spoken. Blocks, and raises `InputError`."""
    book = read_book(path)
    aside = (
        f"# {part.kind.capitalize()}\n\n{_FENCE.sub('', part.text)}"
        for part in book.left_out
        if part.kind in SEARCHED_KINDS
    )
    return Note(name or path.name, "\n\n".join([book.text, *aside]), book.notice)


def excerpt(notes: Iterable[Note], characters: int) -> tuple[str, float]:
    """As many whole sentences from the start as fit, in plain text, and their share of all the notes."""
    parts, heading = [], ""
    for section in (section for note in notes for section in sections(note)):
        first, *rest = map(with_stop, section.sentences)
        parts += [first if section.heading in ("", heading) else _headed(section.heading, first), *rest]
        heading = section.heading
    whole, kept = " ".join(parts), -1
    for part in parts:
        if kept + 1 + len(part) > characters:
            break
        kept += 1 + len(part)
    text = whole[: max(kept, 0)]
    return text, len(text) / len(whole) if whole else 1.0


def sections(note: Note) -> Iterator[Section]:
    for (heading, _), group in groupby(_sentences(note.text), lambda found: found[:2]):
        texts = [text for _, _, text in group]
        for start in range(0, len(texts), MAX_SENTENCES):
            yield Section(note.name, heading, tuple(texts[start : start + MAX_SENTENCES]))


def _headed(heading: str, text: str) -> str:
    return f"{heading} {text}" if _STOP.search(heading) else f"{heading}: {text}"


class _Block(NamedTuple):
    text: str
    heading: bool = False
    bulleted: bool = False


def _sentences(markdown: str) -> Iterator[tuple[str, int, str]]:
    """Each with its heading and the number of its paragraph. A question is the heading of what follows."""
    heading = ""
    for number, block in enumerate(_paragraphs(markdown)):
        if block.heading:
            heading = block.text[:MAX_HEADING_CHARACTERS]
            continue
        question, found = "", list(filter(None, sentences(block.text, "en")))
        for sentence in found:
            if sentence.endswith(("?", "？")) and len(sentence) <= MAX_HEADING_CHARACTERS:
                question = _unlabelled(sentence)
            else:
                pieces = fit(_unlabelled(sentence), MAX_SENTENCE_SECONDS)
                yield from ((question or heading, number, piece) for piece in pieces)
        if question and found[-1].endswith(question):
            heading = question


def _paragraphs(markdown: str) -> Iterator[_Block]:
    """With unmarked headings found, and lists joined to the words that introduce them."""
    blocks = [
        _Block(_unlabelled(text), heading, bool(_BULLET.match(source)))
        for source in _BLOCK_END.split(markdown)
        for text, heading in paragraphs(source)
    ]
    end = 0
    while end < len(blocks):
        block, end = blocks[end], end + 1
        start = end
        while block.text.endswith(":") and end < len(blocks) and _is_item(blocks[end], blocks[start]):
            end += 1
        if end > start:
            yield from _listed(block.text, [item.text.rstrip(".,;") for item in blocks[start:end]])
        elif end < len(blocks) and _is_heading(block, blocks[end], first=end == 1):
            yield block._replace(heading=True)
        else:
            yield block


def _listed(introduction: str, items: list[str]) -> Iterator[_Block]:
    """An item is never parted from the introduction, which may say that it is excluded."""
    *before, lead = sentences(introduction, "en")
    yield _Block(" ".join(before))
    run: list[str] = []
    for count, item in enumerate(items, 1):
        run.append(item)
        if count == len(items) or sum(map(len, run)) > LIST_CHARACTERS:
            yield _Block(f"{lead[-MAX_HEADING_CHARACTERS:]} {', '.join(run)}.")
            run = []


def _is_item(block: _Block, first: _Block) -> bool:
    """Without bullets, a list goes on while its items are short and look like the first."""
    if first.bulleted or block.heading or block.text.endswith(("?", ":")):
        return block.bulleted
    has_stop, first_has_stop = (bool(_STOP.search(item.text)) for item in (block, first))
    alike = has_stop == first_has_stop and block.text[:1].isupper() == first.text[:1].isupper()
    return alike and not (has_stop and len(block.text.split()) > ITEM_WORDS)


def _is_heading(block: _Block, following: _Block, first: bool) -> bool:
    """A short line that is the title, or stands above prose or a list. A table's row has a comma."""
    if block.bulleted or len(block.text.split()) > HEADING_WORDS or _STOP.search(block.text):
        return False
    if first and not regex.search(r"\d", block.text):
        return True
    above = following.bulleted or (not following.heading and _STOP.search(following.text))
    return bool(above) and not regex.search(r"\D\d|[:,]", block.text)


def _unlabelled(text: str) -> str:
    return text[label.end() :] if (label := _LABEL.match(text)) else text
