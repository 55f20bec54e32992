"""Word's DOCX."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import regex

from speech.errors import InputError
from speech.text.books.archive import Archive, resolve
from speech.text.books.blocks import Block, Omission
from speech.text.books.book import Book, declared_language, tidy
from speech.text.books.chapters import assemble
from speech.text.clean import raised
from speech.text.formulas import from_latex, latex_of

_HEADING = regex.compile(r"heading ?([1-9])")
_CONTENTS = regex.compile(r"toc ?(?:\d|heading)|table of figures")
_NOT_TEXT = ("del", "moveFrom", "Fallback", "rt", "pPr", "rPr")
_CHARACTERS = {"tab": " ", "br": " ", "cr": " ", "noBreakHyphen": "-"}
_SYMBOL_FONT = str.maketrans(
    "abcdefghiklmnopqrstuwxyzDFGLPQSWXY\xa3\xb3\xb4\xb8\xb9\xbb\xd6\xa5\xae\xb7-",
    "αβχδεφγηικλμνοπθρστυωξψζΔΦΓΛΠΘΣΩΞΨ≤≥×÷≠≈√∞→•−",
)
_SYMBOL_PAGE = 0xF000  # Word stores a symbol font's characters this far up
_MAX_BASED_ON = 10  # styles, which may form a circle


def read_docx(archive: Archive, name: str) -> Book:
    links = _part(archive, "_rels/.rels")
    main = (link.attrib["Target"] for link in links if link.get("Type", "").endswith("/officeDocument"))
    body = archive.xml(resolve("", next(main, "word/document.xml"))[0]).find("body")
    if body is None:
        raise InputError(f"{archive.name!r} is an Office file, but not a Word document.")
    about, reader = _part(archive, "docProps/core.xml"), _Reader(archive)
    margins = [_part(archive, f"word/{kind}{n}.xml") for kind in ("header", "footer") for n in range(1, 10)]
    blocks = [*reader.blocks(body), *(block for part in margins for block in reader.blocks(part, "headers"))]
    language = declared_language(about.findtext("language") or reader.language)
    title, author = (tidy(about.findtext(key)) or None for key in ("title", "creator"))
    return assemble(blocks, title, name, author=author, language=language)


class _Reader:
    def __init__(self, archive: Archive) -> None:
        sheet, numbering = _part(archive, "word/styles.xml"), _part(archive, "word/numbering.xml")
        self.language = _value(sheet, "docDefaults//lang")
        self._styles = {style.get("styleId", ""): style for style in sheet.iter("style")}
        self._notes = {
            (f"{kind}Reference", note.get("id")): note
            for kind in ("footnote", "endnote", "comment")
            for note in _part(archive, f"word/{kind}s.xml")
        }
        self._definitions = {one.get("abstractNumId"): one for one in numbering.iter("abstractNum")}
        self._lists = {one.get("numId"): one for one in numbering.iter("num")}
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)  # by list and level
        self._asides: list[Block] = []  # of the paragraph that is being read

    def blocks(self, parent: Element, omitted: Omission | None = None) -> Iterator[Block]:
        for element in parent:
            if element.tag in ("p", "tr"):
                level = self._level(element)
                cells = [element] if element.tag == "p" else element
                text = ", ".join(filter(None, (tidy(self._text(cell, element)) for cell in cells)))
                asides, self._asides = self._asides, []
                yield Block(text, level or 0, omitted="contents" if level is None else omitted)
                yield from asides
            elif element.tag not in _NOT_TEXT:
                is_contents = _value(element, "sdtPr//docPartGallery") == "Table of Contents"
                yield from self.blocks(element, "contents" if is_contents else omitted)

    def _inherited(self, element: Element, style_path: str) -> Iterator[Element]:
        """The element, its style, and the styles that this is based on."""
        yield element
        style = _value(element, style_path)
        for _ in range(_MAX_BASED_ON):
            if not style:
                return
            yield (found := self._styles.get(style, Element("style", styleId=style)))
            style = _value(found, "basedOn")

    def _setting(self, path: str, paragraph: Element, run: Element | None = None) -> str | None:
        of_run = () if run is None else self._inherited(run, "rPr/rStyle")
        holders = (*of_run, *self._inherited(paragraph, "pPr/pStyle"))
        return next((value for holder in holders if (value := _value(holder, path)) is not None), None)

    def _level(self, paragraph: Element) -> int | None:
        """That of a heading, 0 for prose, and None for a line of the contents."""
        for settings in self._inherited(paragraph, "pPr/pStyle"):
            name = (_value(settings, "name") or settings.get("styleId", "")).lower()  # always English
            if _CONTENTS.fullmatch(name):
                return None
            if (heading := _HEADING.fullmatch(name)) or name == "title":
                return int(heading[1]) if heading else 1
            if (outline := _value(settings, "pPr/outlineLvl") or "").isdecimal():
                return (int(outline) + 1) % 10  # Word's level 9 is body text
        return 0

    def _text(self, element: Element, paragraph: Element) -> str:
        if element.tag in _NOT_TEXT:
            return ""
        if element.tag == "t":
            return element.text or ""
        if element.tag == "oMath":
            return f" {from_latex(latex_of(element))} "
        if element.tag == "sym":
            is_known = element.get("font") == "Symbol"  # the others are pictures
            return _from_symbol_font(chr(int(element.get("char", "20"), 16))) if is_known else " "
        if (note := self._notes.pop((element.tag, element.get("id")), None)) is not None:
            text = self._text(note, note)
            self._asides.append(Block(text, omitted="notes"))
        paragraph = element if element.tag == "p" else paragraph
        text = _CHARACTERS.get(element.tag) or "".join(self._text(child, paragraph) for child in element)
        if element.tag == "p":
            return f" {self._number(element)} {text} " if text.strip() else ""
        return self._as_shown(text, element, paragraph) if element.tag == "r" and text else text

    def _as_shown(self, text: str, run: Element, paragraph: Element) -> str:
        if any(child.tag in ("footnoteReference", "endnoteReference") for child in run):  # a custom mark
            return ""
        if self._setting("rPr/vanish", paragraph, run) in ("1", "true", "on"):
            if self._asides and self._asides[-1].omitted == "hidden":
                text = self._asides.pop().text + text
            self._asides.append(Block(text, omitted="hidden"))
            return ""
        if run.find("rPr/rFonts[@ascii='Symbol']") is not None:
            text = _from_symbol_font(text)
        return raised(text) if self._setting("rPr/vertAlign", paragraph, run) == "superscript" else text

    def _number(self, paragraph: Element) -> str:
        """What Word shows before an item of a numbered list, or before a numbered heading."""
        list_id, level = (self._setting(f"pPr/numPr/{key}", paragraph) or "0" for key in ("numId", "ilvl"))
        if list_id == "0":
            return ""
        instance = self._lists.get(list_id, Element(""))
        definition_id = _value(instance, "abstractNumId")
        levels = {
            int(one.get("ilvl", 0)): one
            for holder in (self._definitions.get(definition_id, Element("")), instance)
            for one in holder.iter("lvl")
        }
        restarts = {
            int(one.get("ilvl", 0)): _value(one, "startOverride") for one in instance.iter("lvlOverride")
        }
        # Lists of one definition count on from each other, unless one is told to start again.
        counts = self._counts[f"list {list_id}" if any(restarts.values()) else definition_id or list_id]

        def setting(at: int, key: str, default: str) -> str:
            return _value(levels.get(at, Element("")), key) or default

        def count(at: int) -> int:
            return counts.get(at, int(restarts.get(at) or setting(at, "start", "1")))

        own = int(level)
        counts[own] = count(own) + (own in counts)
        for deeper in [at for at in counts if at > own]:
            del counts[deeper]
        if setting(own, "numFmt", "") == "bullet":
            return ""

        def shown(field: regex.Match[str]) -> str:
            number, style = count(at := int(field[1]) - 1), setting(at, "numFmt", "")
            return (
                "" if style == "none" else chr(65 + (number - 1) % 26) if "Letter" in style else str(number)
            )

        return regex.sub(r"%(\d)", shown, setting(own, "lvlText", f"%{own + 1}."))


def _part(archive: Archive, name: str) -> Element:
    return archive.xml(name) if name in archive else Element("")


def _value(element: Element, path: str) -> str | None:
    """A setting that is present without a value is on."""
    found = element.find(path)
    return None if found is None else found.get("val", "1")


def _from_symbol_font(text: str) -> str:
    codes = (ord(character) for character in text)
    return "".join(chr(code - _SYMBOL_PAGE * (code >> 8 == _SYMBOL_PAGE >> 8)) for code in codes).translate(
        _SYMBOL_FONT
    )
