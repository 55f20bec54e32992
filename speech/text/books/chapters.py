"""From a file's blocks to a `Book`: each block is in a chapter, or is listed as left out."""

from collections.abc import Iterable, Iterator
from typing import Any

from speech.errors import InputError
from speech.text.books.apparatus import mark_contents, mark_emptied_headings, mark_gutenberg
from speech.text.books.blocks import Block, Omission
from speech.text.books.book import MAX_TITLE_CHARACTERS, Book, Chapter, LeftOut, tidy
from speech.text.books.headings import is_prose, mark_chapters, mark_headings
from speech.text.clean import references, without_note_marks
from speech.text.formulas import with_plain_formulas
from speech.text.prepare import MAX_CHARACTERS

MAX_TITLE_PAGE_CHARACTERS = 600
TITLES: dict[Omission, str] = {
    "licence": "Licence",
    "credits": "Credits",
    "contents": "Table of contents",
    "links": "Links to other pages",
    "notes": "Notes",
    "headers": "Page headers, footers and numbers",
    "numbers": "Line numbers",
    "furniture": "The page around the article",
    "hidden": "Hidden text",
    "code": "Code",
    "reasoning": "A chat model's reasoning",
}


def assemble(found: Iterable[Block], title: str | None, name: str, **about: Any) -> Book:
    """Cut where the file's own contents say, or else at its headings. `name` is the title of last resort."""
    blocks = _cleaned(list(_limited(found)))
    header = mark_gutenberg(blocks)
    title, about["author"] = header.get("title") or title or name, about.get("author") or header.get("author")
    mark_contents(_spoken(blocks))
    mark_emptied_headings(blocks)
    if not any(block.starts for block in _spoken(blocks)):
        mark_headings(_spoken(blocks))
        mark_chapters(_spoken(blocks))
    chapters: list[tuple[str, list[Block]]] = []
    omitted: dict[tuple[int, Omission], list[Block]] = {}
    for heading, group in _sections(blocks, title):
        spoken: list[Block] = []
        has_begun = is_after_text = False
        for block in group:
            if block.omitted:
                position = len(chapters) + is_after_text
                omitted.setdefault((position, block.omitted), []).append(block)
            else:
                spoken.append(block)
                has_begun |= bool(block.starts)
                is_after_text |= is_prose(block) or (has_begun and not block.level)
        chapters += [(heading[:MAX_TITLE_CHARACTERS], spoken)] * bool(spoken)
    left_out = (
        LeftOut(kind, TITLES[kind], _markdown(parts), position) for (position, kind), parts in omitted.items()
    )
    made = tuple(Chapter(heading, _markdown(parts)) for heading, parts in chapters)
    return Book(title, made, left_out=tuple(sorted(left_out, key=lambda part: part.position)), **about)


def _spoken(blocks: list[Block]) -> list[Block]:
    return [block for block in blocks if not block.omitted]


def _markdown(blocks: list[Block]) -> str:
    return "\n\n".join(block.markdown for block in blocks)


def _limited(blocks: Iterable[Block]) -> Iterator[Block]:
    characters = 0
    for block in blocks:
        if (characters := characters + len(block.text) // (4 if block.omitted else 1)) > MAX_CHARACTERS:
            raise InputError(f"The book is too long; the limit is {MAX_CHARACTERS:,} characters.")
        if block.text.strip():
            yield block


def _cleaned(blocks: list[Block]) -> list[Block]:
    cited = references("\n".join(block.text[:20] for block in blocks))
    for block in blocks:
        text = block.text if block.source or block.omitted else with_plain_formulas(block.text)
        block.text = tidy(text if block.omitted else without_note_marks(text, cited))
    return [block for block in blocks if block.text or block.source]


def _sections(blocks: list[Block], title: str) -> Iterator[tuple[str, list[Block]]]:
    """A title page, and a heading with no text of its own, open the next chapter."""
    group: list[Block] = []
    has_text, is_first = False, True
    for block in blocks:
        if block.starts and not block.omitted:
            if has_text and not (is_first and _is_title_page(_spoken(group))):
                yield title, group
                group, is_first = [], False
            title, has_text = block.starts, False
        has_text |= not (block.omitted or block.level)
        group.append(block)
    yield title, group


def _is_title_page(blocks: list[Block]) -> bool:
    is_short = sum(len(block.text) for block in blocks) < MAX_TITLE_PAGE_CHARACTERS
    is_chapter = any(block.starts for block in blocks[1:]) or (blocks[0].starts and blocks[0].level != 1)
    sentences = (block for block in blocks if is_prose(block) and not block.text.endswith((";", ",")))
    return is_short and not is_chapter and not any(sentences)
