"""A document as passages: paragraphs of sentences, each under its heading or its question."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import regex

from speech.text.books import read_book
from speech.text.clean import Paragraph, paragraphs
from speech.text.split import fit, sentences, with_stop

MAX_SENTENCES = 6  # of a passage
MAX_SENTENCE_SECONDS = 40  # a longer sentence is cut
HEADING_WORDS = 6  # a line without a stop that is this short, and above prose, is a heading
MAX_HEADING_CHARACTERS = 200
ITEM_WORDS = 12  # after a colon, a longer paragraph that ends in a stop is no item of a list
LIST_CHARACTERS = 200  # of items that are said in one sentence

# In plain text a short line, or a line before "Q:" or "A:", ends a paragraph.
_LINE_BREAK = regex.compile(r"(?m)\n(?=[\p{Lu}\d])(?<=^[^|\n]{1,55}\n)|\n(?=\**[QA][:.])")
_LABEL = regex.compile(r"(?:Q|A|Question|Answer) ?\d*[:.] +")
_STOP = regex.compile(r"(?r)[\p{Sentence_Terminal}…:][\"'”’)]*$")


@dataclass(frozen=True)
class Note:
    name: str
    text: str  # Markdown


@dataclass(frozen=True)
class Passage:
    note: str  # its name
    heading: str  # in an FAQ, the question that the text answers
    text: str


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
    return Note(name or path.name, read_book(path).text)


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


def _sentences(markdown: str) -> Iterator[tuple[str, int, str]]:
    """Each with its heading and the number of its paragraph. A question is the heading of what follows."""
    heading = ""
    for number, (text, is_heading) in enumerate(_paragraphs(markdown)):
        if is_heading:
            heading = text[:MAX_HEADING_CHARACTERS]
            continue
        question, found = "", [text.strip() for text in sentences(text, "en") if text.strip()]
        for sentence in found:
            if sentence.endswith(("?", "？")) and len(sentence) <= MAX_HEADING_CHARACTERS:
                question = sentence
            else:
                pieces = fit(_unlabelled(sentence), MAX_SENTENCE_SECONDS)
                yield from ((question or heading, number, piece) for piece in pieces)
        if found[-1:] == [question]:
            heading = question


def _paragraphs(markdown: str) -> Iterator[Paragraph]:
    """With unmarked headings found, and lists joined to the words that introduce them."""
    found = [
        Paragraph(_unlabelled(text), heading)
        for text, heading in paragraphs(_LINE_BREAK.sub("\n\n", markdown))
    ]
    index = 0
    while index < len(found):
        (text, heading), first = found[index], index + 1
        index += 1
        while text.endswith(":") and not heading and index < len(found) and _is_item(found[index]):
            index += 1
        if index > first:
            yield from _listed(text, [item.text.rstrip(".,;") for item in found[first:index]])
        else:
            yield Paragraph(text, heading or (index < len(found) and _is_heading(text, found[index])))


def _listed(introduction: str, items: list[str]) -> Iterator[Paragraph]:
    """An item is never parted from the introduction, which may say that it is excluded."""
    *before, lead = sentences(introduction, "en")
    yield Paragraph(" ".join(before), False)
    run: list[str] = []
    for count, item in enumerate(items, 1):
        run.append(item)
        if count == len(items) or sum(map(len, run)) > LIST_CHARACTERS:
            yield Paragraph(f"{lead[-MAX_HEADING_CHARACTERS:]} {', '.join(run)}.", False)
            run = []


def _is_item(paragraph: Paragraph) -> bool:
    text = paragraph.text
    short = len(text.split()) <= ITEM_WORDS or not _STOP.search(text)
    return short and not paragraph.heading and not text.endswith(("?", ":"))


def _is_heading(text: str, following: Paragraph) -> bool:
    bare = (
        len(text.split()) <= HEADING_WORDS and not _STOP.search(text) and not regex.search(r"\D\d|[:,]", text)
    )
    return bare and not following.heading and bool(_STOP.search(following.text))


def _unlabelled(text: str) -> str:
    return text[label.end() :] if (label := _LABEL.match(text)) else text
