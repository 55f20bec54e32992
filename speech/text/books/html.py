"""The prose of an HTML page, or of one document of an EPUB."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from html.parser import HTMLParser

import regex

from speech.text.books.book import Block, Book, chapters, declared_language, tidy
from speech.text.clean import raised

_BLOCK = regex.compile(
    "h[1-6]|p|div|li|[uod]l|d[dt]|tr|table|caption|blockquote|pre|section|article|aside|header|footer|main"
    "|figure|figcaption|hr|body|address|center"
)
_VOID = regex.compile("br|hr|img|meta|link|input|col|area|base|embed|source|track|wbr")
_UNSPOKEN = regex.compile(
    "script|style|title|nav|template|noscript|svg|rt|rp|button|select|iframe|annotation"
)
_UNSPOKEN_ROLE = regex.compile(  # in epub:type, role or class
    r"(?i)(?:doc-)?(?:(?:foot|end|rear)-?notes?(?:-ref|-back)?|noteref|backlink|fnanchor|toc|landmarks|page-?list"
    r"|page-?(?:num|number|no)|navigation|contentinfo|mw-editsection|references)"
)
_PAGE_BREAK = regex.compile(r"\b(?:doc-)?pagebreak\b")  # as a class it may wrap a whole page
_HIDDEN = regex.compile(r"display:\s*none")
_NOTE_MARK = regex.compile(r"\s*[\[(]?(?:[\d⁰¹²³⁴-⁹]{1,4}|[*†‡§↩↑^]+\ufe0e?)[\])]?\.?\s*")
_CLOSED_BY_SIBLING = ("p", "li", "td", "th", "tr", "dd", "dt", "rt", "rp", "option")
_MAX_DEPTH = 200  # of open elements; deeper ones are unclosed tags


@dataclass
class _Element:
    tag: str
    silent: bool
    level: int
    start: int  # where its text begins among the parts of the paragraph
    is_link: bool  # to a place in the book


@dataclass(eq=False)
class Page(HTMLParser):
    """`starts` has the chapter titles for the ids at which chapters start, with "" for the top."""

    starts: Mapping[str, str] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    meta: dict[str, str] = field(default_factory=dict)

    def read(self, html: str) -> "Page":
        HTMLParser.__init__(self)
        self._open = [_Element("", False, 0, 0, False)]
        self._parts: list[str] = []
        self._title = self.starts.get("")
        self._is_note = self._has_prose = False
        self.feed(html.replace("<![", "<!-["))  # the parser fails on some of Word's marked sections
        self.close()
        self._end_paragraph()
        return self

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {key: value or "" for key, value in attrs}
        is_block = bool(_BLOCK.fullmatch(tag))
        if (is_block and self._open[-1].tag == "p") or (
            tag == self._open[-1].tag and tag in _CLOSED_BY_SIBLING
        ):
            self.handle_endtag(self._open[-1].tag)
        if is_block:
            self._end_paragraph()
        elif tag == "br" or (tag in ("td", "th") and self._has_prose):
            self._parts.append(" " if tag == "br" else ", ")
        if anchor := given.get("id") or given.get("name"):
            self._title = self.starts.get(anchor, self._title)
        if tag == "html":
            self.meta["language"] = given.get("lang") or given.get("xml:lang", "")
        elif tag == "meta" and given.get("name", "").lower() == "author":
            self.meta["author"] = given.get("content", "")
        if not _VOID.fullmatch(tag) and len(self._open) < _MAX_DEPTH:
            outer = self._open[-1]
            level = int(tag[1]) if is_block and tag[1:].isdigit() else outer.level
            is_link = tag == "a" and "href" in given and ":" not in given["href"]
            self._open.append(
                _Element(tag, outer.silent or _is_silent(tag, given), level, len(self._parts), is_link)
            )

    def handle_endtag(self, tag: str) -> None:
        while any(element.tag == tag for element in self._open[1:]):
            element = self._open[-1]
            if _BLOCK.fullmatch(element.tag):
                self._end_paragraph()
            elif element.tag == "sup" or element.is_link:
                self._end_mark(element)
            if self._open.pop().tag == tag:
                break

    def handle_data(self, data: str) -> None:
        element = self._open[-1]
        if element.tag == "title":
            self.meta.setdefault("title", data)
        if element.silent:
            return
        for count, text in enumerate(regex.split(r"\n\s*\n", data) if element.tag == "pre" else [data]):
            if count:
                self._end_paragraph()
            self._parts.append(text)
            if any(map(str.isalpha, text)) or element.tag in ("td", "th", "p", "div"):
                self._has_prose |= bool(text.strip()) and not any(outer.is_link for outer in self._open)

    def _end_mark(self, element: _Element) -> None:
        """A link that is only a number marks a footnote, or, at a paragraph's start, is in one."""
        text = "".join(self._parts[element.start :])
        is_first = not any(map(str.strip, self._parts[: element.start][-5:]))
        if element.tag == "sup":
            self._parts[element.start :] = [raised(text)]
        elif _NOTE_MARK.fullmatch(text) and not (element.level and is_first):
            self._is_note |= is_first
            del self._parts[element.start :]

    def _end_paragraph(self) -> None:
        """One that is nothing but links into the book is navigation."""
        text, level = tidy("".join(self._parts)), self._open[-1].level
        is_prose = self._has_prose or not any(map(str.isalpha, text)) or self._title == text
        if text and (level or is_prose) and not self._is_note:
            if self._title and not level and text.casefold() in self._title.casefold():
                level = 1
            self.blocks.append(Block(text, level, self._title))
            self._title = None
        self._parts, self._is_note, self._has_prose = [], False, False
        for element in self._open:
            element.start = 0


def _is_silent(tag: str, given: dict[str, str]) -> bool:
    meaning = f"{given.get('epub:type', '')} {given.get('role', '')}"
    roles = f"{meaning} {'' if tag in ('html', 'body') else given.get('class', '')}".split()
    hidden = "hidden" in given or _HIDDEN.search(given.get("style", "")) or _PAGE_BREAK.search(meaning)
    return bool(hidden or _UNSPOKEN.fullmatch(tag) or any(map(_UNSPOKEN_ROLE.fullmatch, roles)))


def read_html(html: str, name: str) -> Book:
    page = Page().read(html)
    title, author = tidy(page.meta.get("title")) or name, tidy(page.meta.get("author")) or None
    return Book(title, chapters(page.blocks, title), author, declared_language(page.meta.get("language")))
