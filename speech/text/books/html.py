"""The blocks of an HTML page, or of one document of an EPUB."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

import regex
from lxml import etree

from speech.errors import InputError
from speech.text.books.blocks import Block, Omission
from speech.text.books.book import tidy
from speech.text.clean import raised
from speech.text.formulas import from_latex, latex_of
from speech.text.wrapping import unwrapped

MAX_DEPTH = 2000  # of open elements. The parser's time for each tag grows with it

_BLOCK = regex.compile(
    "h[1-6]|p|div|li|[uod]l|d[dt]|tr|table|caption|blockquote|pre|section|article|aside|header|footer|main"
    "|figure|figcaption|hr|body|address|center|nav|form|details|summary|dialog"
)
_NOT_TEXT = regex.compile(r"script|style|title|template|svg|r[tp]|iframe|annotation(?:-xml)?")
_BY_TAG: dict[str, Omission] = dict.fromkeys(("nav", "button", "select", "dialog", "noscript"), "furniture")
_BY_ROLE: dict[Omission, regex.Pattern[str]] = {  # in epub:type, role or class
    "notes": regex.compile(
        r"(?i)(?:doc-)?(?:foot|end|rear)-?notes?|references|reflist|(?:side|margin)-?note"
    ),
    "contents": regex.compile(r"(?i)(?:doc-)?(?:toc|landmarks|page-?list)"),
    "headers": regex.compile(r"(?i)page-?(?:num|number|no)"),
    "numbers": regex.compile(r"(?i)l(?:ine)?[-_]?(?:num|no|number)|ln|verse-?(?:num|number)"),
    "furniture": regex.compile(r"(?i)navigation|contentinfo|mw-editsection|navbox|headerlink"),
    "hidden": regex.compile(r"(?i)sr-only|visually-?hidden|screen-reader-text|katex-html"),
}
_SITE_PART = regex.compile(  # a class or an id
    r"(?i)(?:(?:site|page|main|top|left|right|global)[-_]?)?(cookie|consent|ads?|advert\w*|sidebar|comments|footer"
    r"|masthead|menu|nav|navbar|share|social|newsletter|related|breadcrumbs?|promo|sponsored)"
    r"(?:[-_](?:banner|notice|bar|box|area|section|list|links|buttons|posts|slot|container|wrapper))?"
)
_MARK_ROLE = regex.compile(r"(?i)(?:doc-)?(?:(?:foot|end)-?note-?(?:ref|back)\w*|noteref|backlink|fnanchor)")
_PAGE_BREAK = regex.compile(r"\b(?:doc-)?pagebreak\b")  # as a class it may wrap a whole page
_HIDDEN = regex.compile(r"display:\s*none|visibility:\s*hidden")
_NOTE_MARK = regex.compile(r"\s*(?P<open>[\[(])?(?:\d{1,4}|(?P<sign>[⁰¹²³⁴-⁹*†‡§↩↑^]+)\ufe0e?)[\])]?\.?\s*")
_NOTE_LINK = regex.compile(r"(?i)#.*(?:note|fn|ftn|edn|ref|back|anc|cite)")
_NOTE_SIGNS = regex.compile(r"\s*(?:[a-z]|[*†‡§↩↑^]+\ufe0e?)\s*")


@dataclass(frozen=True)
class _Element:
    tag: str = ""
    kind: Hashable = None  # of the innermost block: its parent, its tag and its class
    number: int = 0
    level: int = 0
    omitted: Omission | None = None
    is_text: bool = True
    in_link: bool = False  # to a place in the book
    in_pre: bool = False
    in_content: bool = False  # in an article, or in the main part of the page
    aside: bool = False  # in a header, a footer, a sidebar or a form's label, by the page's own markup
    href: str = ""
    start: int = 0  # where its text begins among the parts of the paragraph


@dataclass(eq=False)
class Page:
    """The target of lxml's parser. `starts` has chapters' titles by their ids, and "" for the top."""

    name: str
    starts: Mapping[str, str] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    places: list[_Element] = field(default_factory=list)  # where each of the blocks stood
    meta: dict[str, str] = field(default_factory=dict)
    tags: set[str] = field(default_factory=set)
    site_parts: set[str] = field(default_factory=set)  # that its classes and ids name
    depth: int = 0

    def read(self, html: str) -> "Page":
        self._open, self._numbers = [_Element()], count(1)
        self._parts: list[str] = []
        self._asides: dict[Omission, list[str]] = {}  # omitted spans of this paragraph
        self._lists: dict[int, Iterator[int]] = {}  # the next numbers of the ordered lists, by their depth
        self._item = ""  # the number of the item that has just opened
        self._math: etree.TreeBuilder | None = None
        self._title = self.starts.get("")
        self._is_note = self._has_prose = self._links_away = False
        parser = etree.HTMLParser(target=self, huge_tree=True)
        for start in range(0, len(html) + 1, 2**16):  # in parts, so that a refusal ends the work
            parser.feed(html[start : start + 2**16].replace("\0", "") or " ")
        parser.close()
        return self

    def start(self, tag: str, given: Mapping[str, str]) -> None:
        outer, is_block = self._open[-1], bool(_BLOCK.fullmatch(tag))
        self.tags.add("main" if given.get("role") == "main" else tag)
        self.depth = max(self.depth, len(self._open))
        if self.depth > MAX_DEPTH:
            raise InputError(f"{self.name!r} has over {MAX_DEPTH:,} unclosed tags. Save it again as text.")
        if tag == "math" or self._math is not None:
            self._math = etree.TreeBuilder() if self._math is None else self._math
            self._math.start(tag if tag.isalpha() else "annotation", {})
        if is_block:
            self._end_paragraph()
        elif tag == "br" or (tag in ("td", "th") and self._has_prose):
            self.data("\f" if tag == "br" else ", ")
        elif tag == "img" and regex.fullmatch(r"[\"“‘]?\p{Lu}", alt := given.get("alt", "")):  # a drop cap
            self.data(alt)
        if tag == "ol":
            first = given.get("start", "")
            self._lists[len(self._open)] = count(int(first) if first.isdecimal() and len(first) < 9 else 1)
        elif tag == "li" and outer.tag == "ol":
            self._item = f"{next(self._lists[len(self._open) - 1])}. "
        if anchor := given.get("id") or given.get("name"):
            self._title = self.starts.get(anchor, self._title)
        if tag == "html":
            self.meta["language"] = given.get("lang") or given.get("xml:lang", "")
        elif tag == "meta" and given.get("name", "").lower() == "author":
            self.meta["author"] = given.get("content", "")
        self._open.append(self._element(tag, given, outer, is_block))

    def end(self, tag: str) -> None:
        element = self._open[-1]
        if self._math is not None:
            formula = self._math.end(tag if tag.isalpha() else "annotation")
            if not any(outer.tag == "math" for outer in self._open[:-1]):
                self._math = None
                self.data(f" {from_latex(latex_of(formula))} ")
        elif _BLOCK.fullmatch(tag):
            self._end_paragraph()
            self._item = "" if tag == "li" else self._item
        elif tag in ("sup", "span") or element.href:
            self._end_mark(element)
        del self._open[max(len(self._open) - 1, 1) :]

    def data(self, data: str) -> None:
        element = self._open[-1]
        if element.tag == "title":
            self.meta.setdefault("title", data)
        if self._math is not None:
            self._math.data(regex.sub(r"\p{C}", " ", data))
        elif element.omitted and element.is_text:
            self._asides.setdefault(element.omitted, []).append(data)
        elif element.is_text:
            for index, text in enumerate(regex.split(r"\n\s*\n", data) if element.in_pre else [data]):
                if index:
                    self._end_paragraph()
                self._parts.append(text.replace("\n", "\f" if element.in_pre else " "))
                self._has_prose |= not element.in_link and any(map(str.isalnum, text))

    def close(self) -> None:
        self._end_paragraph()

    def _element(self, tag: str, given: Mapping[str, str], outer: _Element, is_block: bool) -> _Element:
        role, href = given.get("role", ""), given.get("href", "") if tag == "a" else ""
        meaning = f"{given.get('epub:type', '')} {role}"
        roles = f"{meaning} {'' if tag in ('html', 'body') else given.get('class', '')}".split()
        omitted = next((kind for kind, names in _BY_ROLE.items() if any(map(names.fullmatch, roles))), None)
        if "hidden" in given or _HIDDEN.search(given.get("style", "")):
            omitted = "hidden"
        elif _PAGE_BREAK.search(meaning):
            omitted = "headers"
        elif outer.in_pre and tag == "code":
            omitted = "code"
        self._links_away |= href[:1] not in ("", "#")
        is_mark = any(map(_MARK_ROLE.fullmatch, roles))
        is_aside = tag in ("aside", "footer", "label") or role in ("banner", "complementary", "search")
        names = [*roles, given.get("id", "")] if is_block else []
        parts = {part[1].lower() for part in map(_SITE_PART.fullmatch, names) if part}
        self.site_parts |= parts
        return replace(
            outer,
            tag=tag,
            kind=(outer.number, tag, given.get("class")) if is_block else outer.kind,
            number=next(self._numbers),
            level=int(tag[1]) if is_block and tag[1:].isdigit() else outer.level,
            omitted=outer.omitted or omitted or _BY_TAG.get(tag),
            is_text=outer.is_text and not (is_mark or _NOT_TEXT.fullmatch(tag)),
            in_link=outer.in_link or bool(href and ":" not in href),
            in_pre=outer.in_pre or tag == "pre",
            in_content=outer.in_content or tag in ("main", "article") or role == "main",
            aside=outer.aside or is_aside or bool(parts),
            href=href if ":" not in href.partition("#")[0] or "#" in href else "",
            start=len(self._parts),
        )

    def _end_mark(self, element: _Element) -> None:
        """A linked number marks a note if it is raised, bracketed or stuck to a word, or its link says so."""
        start = min(element.start, len(self._parts))
        if len(self._parts) - start > 20:
            return
        text, before = "".join(self._parts[start:]), "".join(self._parts[max(start - 5, 0) : start])
        if element.tag == "span":  # a verse's number, which its style moves to the margin
            if text.isdecimal() and regex.search(r"\p{L}[,;:.!?]$", before[-2:]):
                self._asides.setdefault("numbers", []).append(text)
                del self._parts[start:]
            return
        if not element.href:
            is_raised = element.tag == "sup" and not regex.fullmatch(r"st|nd|rd|th", text)
            self._parts[start:] = [raised(text) if is_raised else text]
            return
        mark, is_raised = _NOTE_MARK.fullmatch(text), any(outer.tag == "sup" for outer in self._open[-4:])
        is_to_note = _NOTE_LINK.search(element.href) and not regex.search(r"\p{L} $", before)
        if text.strip() in ("#", "¶", "🔗"):  # a heading's link to itself
            del self._parts[start:]
        elif not before.strip():
            self._is_note |= bool(mark and not element.level and (mark["open"] or mark["sign"] or is_to_note))
        elif (is_raised and _NOTE_SIGNS.fullmatch(text)) or (
            mark
            and (
                is_raised
                or mark["open"]
                or mark["sign"]
                or is_to_note
                or regex.search(r"[\p{L}.,;]$", before)
            )
        ):
            del self._parts[start:]

    def _end_paragraph(self) -> None:
        """One that is nothing but links into the book is navigation."""
        element, text = self._open[-1], "".join(self._parts).strip()
        if words := tidy(text):
            level = element.level
            omitted: Omission | None = "notes" if self._is_note else None
            if not (level or self._has_prose or self._title == words) and any(map(str.isalpha, words)):
                omitted = "links" if self._links_away else "contents"
            if self._title and not level and words.casefold() in self._title.casefold():
                level = 1
            for paragraph in regex.split(r"\f\s*\f", text) if not level else [words]:
                for lines in unwrapped(paragraph.replace("\f", "\n"), may_wrap=element.in_pre):
                    lines, self._item = self._item + lines, ""
                    self._add(Block(lines, level, None if omitted else self._title, omitted=omitted))
                    self._title = self._title if omitted else None
        for kind, parts in self._asides.items():
            self._add(Block("".join(parts), omitted=kind))
        self._parts, self._asides = [], {}
        self._is_note = self._has_prose = self._links_away = False

    def _add(self, block: Block) -> None:
        self.blocks.append(block)
        self.places.append(self._open[-1])
