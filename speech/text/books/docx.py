"""Word's DOCX. Running heads, notes and comments lie in parts of their own, which are not read."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import regex

from speech.errors import InputError
from speech.text.books.archive import Archive, resolve
from speech.text.books.book import Block, Book, chapters, declared_language, tidy
from speech.text.clean import raised

_HEADING = regex.compile(r"heading ?([1-9])")
_CONTENTS = regex.compile(r"toc ?(?:\d|heading)|table of figures")
_UNSPOKEN = ("del", "moveFrom", "Fallback", "rt", "pPr", "rPr")
_CHARACTERS = {"tab": " ", "br": " ", "cr": " ", "noBreakHyphen": "-"}


def read_docx(archive: Archive, name: str) -> Book:
    links = archive.xml("_rels/.rels") if "_rels/.rels" in archive else Element("")
    main = (link.attrib["Target"] for link in links if link.get("Type", "").endswith("/officeDocument"))
    body = archive.xml(resolve("", next(main, "word/document.xml"))[0]).find("body")
    if body is None:
        raise InputError(f"{archive.name!r} is an Office file, but not a Word document.")
    sheet, about = (
        archive.xml(part) if part in archive else Element("")
        for part in ("word/styles.xml", "docProps/core.xml")
    )
    styles = {style.get("styleId", ""): style for style in sheet.iter("style")}
    title = tidy(about.findtext("title")) or name
    language = about.findtext("language") or _value(sheet, "docDefaults//lang")
    author = tidy(about.findtext("creator")) or None
    return Book(title, chapters(_blocks(body, styles), title), author, declared_language(language))


def _value(element: Element, path: str) -> str | None:
    """A setting that is present without a value is on."""
    found = element.find(path)
    return None if found is None else found.get("val", "1")


def _blocks(parent: Element, styles: dict[str, Element]) -> Iterator[Block]:
    for element in parent:
        if element.tag == "p":
            if (level := _level(element, styles)) is not None:
                yield Block(_text(element), level)
        elif element.tag == "tr":
            yield Block(", ".join(filter(None, (tidy(_text(cell)) for cell in element))))
        elif element.tag not in _UNSPOKEN and _value(element, "sdtPr//docPartGallery") != "Table of Contents":
            yield from _blocks(element, styles)


def _level(paragraph: Element, styles: dict[str, Element]) -> int | None:
    """That of a heading, 0 for prose, and None for a line of the contents."""
    style, settings = _value(paragraph, "pPr/pStyle") or "", paragraph
    for _ in range(10):  # up the styles that it is based on, which may form a circle
        outline = _value(settings, "pPr/outlineLvl") or ""
        settings = styles.get(style, Element(""))
        name = (_value(settings, "name") or style).lower()  # the name is English in every language
        if _CONTENTS.fullmatch(name):
            return None
        if outline.isdigit():
            return (int(outline) + 1) % 10  # Word's level 9 is body text
        if (heading := _HEADING.fullmatch(name)) or name == "title":
            return int(heading[1]) if heading else 1
        if not style:
            break
        style = _value(settings, "basedOn") or ""
    return 0


def _text(element: Element) -> str:
    if element.tag == "t":
        return element.text or ""
    is_mark = element.find("footnoteReference") is not None or element.find("endnoteReference") is not None
    if element.tag in _UNSPOKEN or is_mark or _value(element, "rPr/vanish") in ("1", "true", "on"):
        return ""
    text = _CHARACTERS.get(element.tag) or "".join(map(_text, element))
    if element.tag == "p":
        return f" {text} "
    return raised(text) if _value(element, "rPr/vertAlign") == "superscript" else text
