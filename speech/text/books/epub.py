"""EPUB 2 and 3."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from html.entities import html5
from xml.etree.ElementTree import Element, ParseError

import regex

from speech.errors import InputError
from speech.text.books.archive import Archive, resolve
from speech.text.books.blocks import Block, Omission
from speech.text.books.book import Book, Cover, declared_language, tidy
from speech.text.books.chapters import assemble
from speech.text.books.headings import PART
from speech.text.books.html import Page
from speech.text.files import decode

_FONT_OBFUSCATION = ("http://www.idpf.org/2008/embedding", "http://ns.adobe.com/pdf/enc#RC")
_NAMED_CHARACTER = regex.compile(rb"&(?!(?:amp|lt|gt|quot|apos);)(\w+;)")


def read_epub(archive: Archive, name: str) -> Book:
    _refuse_drm(archive)
    path = archive.xml("META-INF/container.xml").findall(".//rootfile")[0].attrib["full-path"]
    package = archive.xml(path)
    items = {item.get("id"): item for item in package.iterfind("manifest/item")}
    for item in (*items.values(), *package.iterfind("guide/reference")):
        item.attrib["member"], item.attrib["fragment"] = resolve(path, item.get("href", ""))
    title = tidy(package.findtext("metadata//title")) or None
    creators = (one for one in package.iterfind("metadata//creator") if one.get("role", "aut") == "aut")
    return assemble(
        _blocks(archive, _spine(package, items), _contents(archive, list(items.values()))),
        title,
        name,
        author=", ".join(filter(None, (tidy(creator.text) for creator in creators))) or None,
        language=declared_language(package.findtext("metadata//language")),
        cover=_cover(archive, package, items),
    )


def _refuse_drm(archive: Archive) -> None:
    if "META-INF/encryption.xml" in archive:
        methods = archive.xml("META-INF/encryption.xml").iter("EncryptionMethod")
        if any(method.get("Algorithm") not in _FONT_OBFUSCATION for method in methods):
            raise InputError(f"{archive.name!r} is locked with DRM. Use a copy without it.")


def _has(item: Element, feature: str) -> bool:
    return feature in item.get("properties", "").split()


def _spine(package: Element, items: dict[str | None, Element]) -> dict[str, Omission | None]:
    """The documents in reading order, and why the package takes some of them out of the flow."""
    kinds: dict[str | None, Omission] = {"toc": "contents", "notes": "notes"}
    guide = (one for one in package.iterfind("guide/reference") if not one.get("fragment"))
    guided = {one.get("member"): kinds.get(one.get("type")) for one in guide}
    spine: dict[str, Omission | None] = {}
    for reference in package.iterfind("spine/itemref"):
        item = items[reference.get("idref")]
        if "html" in item.get("media-type", "html"):
            member = item.attrib["member"]
            aside: Omission | None = "notes" if reference.get("linear") == "no" else None
            spine[member] = "contents" if _has(item, "nav") else guided.get(member) or aside
    return spine


def _blocks(
    archive: Archive, spine: dict[str, Omission | None], contents: dict[str, dict[str, str]]
) -> Iterator[Block]:
    title, is_first = None, True  # the title of a chapter that starts with a page of no text
    for member, omitted in spine.items():
        if omitted and member not in archive:
            continue
        starts = contents.get(member.casefold(), {})
        blocks = Page(archive.name, starts).read(decode(archive.read(member), archive.name).text).blocks
        for block in blocks if omitted else ():
            block.omitted = omitted
        spoken = [block for block in blocks if not block.omitted]
        if spoken and contents and not any(block.starts for block in spoken):
            own = spoken[0].text if 0 < spoken[0].level <= 2 else None
            spoken[0].starts = next(iter(starts.values()), None) or own or title
        if not omitted:
            title, is_first = None if blocks or is_first else starts.get(""), False
        yield from blocks


def _contents(archive: Archive, items: list[Element]) -> dict[str, dict[str, str]]:
    """The chapters' titles by member and fragment. Without readable contents, the headings serve."""
    navigation = [item for item in items if _has(item, "nav")]
    navigation += [item for item in items if item.get("media-type") == "application/x-dtbncx+xml"]
    contents: dict[str, dict[str, str]] = defaultdict(dict)
    for path in (item.attrib["member"] for item in navigation):
        if path in archive and not contents:
            with suppress(ParseError):
                root = archive.xml(path, _NAMED_CHARACTER.sub(_numbered, archive.read(path)))
                lists = [
                    *root.findall(".//nav[@type='toc']//ol"),
                    *root.findall(".//nav//ol"),
                    *root.iter("navMap"),
                ]
                for member, fragment, title in _entries(lists[0], path, None) if lists else ():
                    contents[member.casefold()][fragment] = title
    return contents


def _numbered(name: regex.Match[bytes]) -> bytes:
    """HTML's &nbsp; and the like, which XML does not know."""
    return "".join(f"&#{ord(character)};" for character in html5.get(name[1].decode(), "")).encode()


def _entries(parent: Element, path: str, within: str | None) -> Iterator[tuple[str, str, str]]:
    """Member, fragment and title of each chapter. An entry `within` a chapter's own member is a section."""
    points = [*parent.findall("li"), *parent.findall("ol/li"), *parent.findall("navPoint")]
    for point in points:
        label = next((child for child in point if child.tag in ("a", "span", "navLabel")), point)
        href = next(
            (child.get("href") or child.get("src") for child in point if child.tag in ("a", "content")), None
        )
        title, (member, fragment) = tidy("".join(label.itertext())), resolve(path, href or "")
        if href and title and member != within:
            yield member, fragment, title
        holds_chapters = PART.match(title) or (len(points) == 1 and parent.tag in ("ol", "navMap"))
        yield from _entries(point, path, None if holds_chapters else member)


def _cover(archive: Archive, package: Element, items: dict[str | None, Element]) -> Cover | None:
    named = (items.get(meta.get("content")) for meta in package.iterfind("metadata//meta[@name='cover']"))
    for item in (*(item for item in items.values() if _has(item, "cover-image")), *named):
        if (
            item is not None
            and item.get("media-type", "").startswith("image/")
            and item.attrib["member"] in archive
        ):
            return Cover(archive.read(item.attrib["member"]), item.attrib["media-type"])
    return None
