"""What surrounds a book's text in any format: Project Gutenberg's wrapper, and a table of contents.

A heading's name or a line's length is never enough to leave text out.
"""

from collections import defaultdict

import regex

from speech.text.books.blocks import Block, Omission
from speech.text.books.book import MAX_TITLE_CHARACTERS
from speech.text.books.headings import NUMBERED, is_prose, looks_like_heading

GUTENBERG = regex.compile(
    r"\*{3} ?(?:(?P<start>START)|END) OF (?:THE|THIS) PROJECT GUTENBERG[^*]{0,300}\*{3}"
    r"|(?P<start>\*END\* ?THE SMALL PRINT!.*)",
    regex.IGNORECASE,
)
_CREDITS = regex.compile(
    r"(?i)(?:this )?(?:e-?(?:text|book) )?(?:was )?(?:produced|prepared|transcribed) (?:by|from)\b"
)
_BRACKETED_NOTE = regex.compile(r"\[(?:(?:Footnote|Sidenote|Illustration)(?: \w{1,4})?:.*|Illustration)\]")
_SIGN_OFF = regex.compile(r"(?i)end of (?:the |this )?project gutenberg")
_CONTENTS = regex.compile(
    r"(?i)(?:table of )?contents?[.:]?|toc|inhalt(?:sverzeichnis)?"
    r"|table des matières|sommaire|[ií]ndice|目[录次]"
)
_NOTES = regex.compile(r"(?i)(?:foot|end)?notes[.:]?|references")
_LINK_WITHIN = regex.compile(r"\s*(?:[-*+]|\d[\d.]*[.)]?)?\s*\**\[.+\]\(#[^()]*\)\**\s*")
_UNDER_HEADINGS: dict[Omission, Omission] = {"contents": "contents", "links": "contents", "notes": "notes"}
_PAGE = regex.compile(r"(?:\s*\.){3,}\s*\d{1,4}$|\s{2,}\d{1,4}$|\t\d{1,4}$")
_NUMBERING = regex.compile(r"^(?:\p{L}+ )?(?:\d+|[ivxlc]+)(?: \d+)*(?: |$)")


def mark_gutenberg(blocks: list[Block]) -> dict[str, str]:
    """Gives the fields of its header, such as "title"."""
    edges = [(index, found) for index, block in enumerate(blocks) if (found := GUTENBERG.match(block.text))]
    start = next((index + 1 for index, found in edges if found["start"]), 0)
    end = next((index for index, found in edges if not found["start"] and index >= start), len(blocks))
    end -= 0 < end < len(blocks) and bool(_SIGN_OFF.match(blocks[end - 1].text))
    for block in blocks[:start] + blocks[end:]:
        block.omitted = "licence"
    if 0 < start < end and _CREDITS.match(blocks[start].text):
        blocks[start].omitted = "credits"
    for block in blocks[start:end]:
        block.omitted = "notes" if _BRACKETED_NOTE.fullmatch(block.text) else block.omitted
    fields = (regex.match(r"(Title|Author) ?: (.+)", block.text) for block in blocks[:start])
    return {field[1].lower(): field[2] for field in fields if field}


def mark_contents(blocks: list[Block]) -> None:
    """A run of lines that name later headings, or that are all links to places in the document."""
    last: dict[str, int] = defaultdict(int)  # the last block that each name could mean
    for index, block in enumerate(blocks):
        if block.level or (len(block.lines) == 1 and not is_prose(block)):
            last |= dict.fromkeys(_names(block.text), index)
    index = 0
    while index < len(blocks):
        announced = index > 0 and bool(_CONTENTS.fullmatch(blocks[index - 1].text))
        introduced = index > 0 and blocks[index - 1].text.endswith(":")
        end = _end_of_contents(blocks, index, last, announced) if announced or not introduced else index
        for block in blocks[index - announced : end] if end > index else ():
            block.omitted = "contents"
        index = max(end, index + 1)


def mark_emptied_headings(blocks: list[Block]) -> None:
    """The heading of a table of contents or of notes goes with them, if nothing else is under it."""
    kind: Omission | None = None  # of the blocks under the heading
    has_text = False
    for block in reversed(blocks):
        if block.omitted:
            kind = _UNDER_HEADINGS.get(block.omitted, kind)
            continue
        names = {"notes": _NOTES}.get(kind or "", _CONTENTS)
        if kind and (block.level or kind == "contents") and names.fullmatch(block.text):
            block.omitted = kind if kind == "contents" or not has_text else None
        kind, has_text = None, not block.level


def _end_of_contents(blocks: list[Block], start: int, last: dict[str, int], announced: bool) -> int:
    end, entries, listed = start, 0, set[str]()
    for index in range(start, len(blocks)):
        block = blocks[index]
        lines = [line.strip() for line in block.lines if line.strip()]
        is_first_again = index > start and bool(_names(blocks[start].text) & _names(block.text))
        is_heading = is_first_again or (_name(block.text) in listed and _opens_text(blocks, index))
        if block.level or index - end > 2 or is_heading:
            break
        named = [line for line in lines if _is_entry(line, index, last, announced)]
        if len(named) > len(lines) / 2 and all(len(line) <= 2 * MAX_TITLE_CHARACTERS for line in lines):
            end, entries = index + 1, entries + len(named)
            listed.update(name for line in named for name in _names(line))
        elif is_prose(block) or not (entries or announced):
            break
    return end if entries > 1 else start


def _is_entry(line: str, index: int, last: dict[str, int], announced: bool) -> bool:
    if len(line) > 2 * MAX_TITLE_CHARACTERS:
        return False
    if _LINK_WITHIN.fullmatch(line):
        return True
    line = " ".join(_PAGE.sub("", line).split())
    return (announced or looks_like_heading(line)) and any(last.get(name, 0) > index for name in _names(line))


def _opens_text(blocks: list[Block], index: int) -> bool:
    return any(map(is_prose, blocks[index + 1 : index + 3]))


def _name(text: str) -> str:
    return " ".join(regex.findall(r"\w+", text[: 2 * MAX_TITLE_CHARACTERS].casefold()))


def _names(text: str) -> set[str]:
    """Whole, without its number, and its number alone: contents and headings often differ so."""
    whole, numbered = _name(text), NUMBERED.match(text)
    label = _NUMBERING.match(whole) if numbered or looks_like_heading(text) else None
    parts = (label[0].strip(), whole[label.end() :]) if label else ()
    return {name for name in (whole, *parts) if name}
