"""Markdown, and plain text, which is read as Markdown like the text that people paste."""

from collections.abc import Iterator
from dataclasses import replace

import regex
import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token

from speech.text.books.apparatus import GUTENBERG
from speech.text.books.blocks import Block
from speech.text.books.book import Book, Chapter, declared_language, tidy
from speech.text.books.chapters import assemble
from speech.text.books.headings import looks_like_heading
from speech.text.clean import MAX_NESTING, flattened, paragraphs, spoken_or_not
from speech.text.prepare import check_length
from speech.text.wrapping import unwrapped

_FRONT_MATTER = regex.compile(r"(?s)---\n(?=[a-z]+:)(.{1,4000}?)\n(?:---|\.\.\.)\n")
_MARKDOWN = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).disable(
    ["code", "fence", "html_block", "reference"]
)


def read_markdown(text: str, name: str) -> Book:
    check_length(len(text))
    about, text = _front_matter(text)
    blocks = list(_all_blocks(text))
    top = [block for block in blocks if block.level == 1]
    title = about.get("title") or (top[0].text if len(top) == 1 and top[0] is blocks[0] else None)
    language = declared_language(about.get("lang") or about.get("language"))
    return assemble(blocks, title, name, author=about.get("author"), language=language)


def read_pasted(text: str) -> Book:
    """One chapter with no title, exactly as typed. The list has what `prepare` will not speak of it."""
    check_length(len(text))
    omitted = [Block(part, omitted=kind) for kind, part in spoken_or_not(text) if kind]
    left_out = tuple(replace(part, position=1) for part in assemble(omitted, None, "").left_out)
    return Book("", (Chapter("", text),), left_out=left_out)


def _front_matter(text: str) -> tuple[dict[str, str], str]:
    """What a YAML header says, and the text after it."""
    try:
        header = _FRONT_MATTER.match(text)
        about = yaml.load(header[1], yaml.BaseLoader) if header else None  # which makes only strings
    except yaml.YAMLError:
        return {}, text
    if not (header and isinstance(about, dict)):
        return {}, text
    return {key: tidy(value) for key, value in about.items() if isinstance(value, str)}, text[header.end() :]


def _all_blocks(text: str) -> Iterator[Block]:
    for kind, part in spoken_or_not(text):
        if kind:
            yield from (Block(paragraph, omitted=kind) for paragraph in part.split("\n\n"))
        else:
            yield from _blocks(GUTENBERG.sub(r"\n\n\g<0>\n\n", part))


def _blocks(text: str) -> Iterator[Block]:
    """Each with its source unchanged, so that pauses, tags and speakers keep working."""
    tokens: list[Token] = []
    _MARKDOWN.block.parse(flattened(text), _MARKDOWN, {}, tokens)
    lines = text.split("\n")
    starts = [(token.map[0], token) for token in tokens if token.level == 0 and token.map]
    for (start, token), (end, _) in zip(starts, [*starts[1:], (len(lines), None)], strict=False):
        source = "\n".join(lines[start:end]).strip("\n")
        if token.type == "heading_open":
            yield Block(" ".join(line.text for line in paragraphs(source)), int(token.tag[1]), source=source)
        elif any(looks_like_heading(line.strip()) for line in lines[start:end]):
            parts = unwrapped(source) if token.type == "paragraph_open" else [source]
            yield from (Block(part, source=part) for part in parts)
        else:
            yield Block(source, source=source)
