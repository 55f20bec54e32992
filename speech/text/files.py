"""Reading a text file, however it was saved."""

from pathlib import Path
from typing import NamedTuple

import chardet
import regex

from speech.errors import InputError
from speech.text.prepare import MAX_CHARACTERS

_MAX_BYTES = 8 * MAX_CHARACTERS  # the widest encoding, with room for two-character line ends
_FORMATS = {  # that are written in printable characters, and are not prose
    "PDF": rb"%PDF-",
    "RTF": rb"\{\\rtf",
    "PostScript": rb"%!PS",
    "LaTeX": rb"(?:%[^\n]*+\s++)*+\\documentclass",
    "FictionBook": rb"(?:<\?xml[^>]*>\s*)?<FictionBook",
    "MHTML": rb"(?:[A-Z][\w-]*:[^\n]*\n(?:[ \t][^\n]*\n)*){0,9}Content-Type: multipart/",
    "Jupyter": rb'\{\s*"cells"',
    "SVG": rb"(?:<\?xml[^>]*>\s*)?<svg\b",
    "XML": rb"<\?xml[^>]*>\s*<(?!html\b|!)",
}


class Text(NamedTuple):
    text: str  # with plain line ends
    notice: str | None  # names the encoding if it is not one of Unicode's, since that is a guess


def read_bytes(path: Path, limit: int = _MAX_BYTES) -> bytes:
    """At most `limit` bytes, and one more if the file has them."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path.name!r}: {error.strerror}.") from error


def decode(data: bytes, name: str) -> Text:
    if len(data) > _MAX_BYTES:
        raise InputError(f"{name!r} is too long; the limit is {MAX_CHARACTERS:,} characters.")
    start = data[:2000].lstrip(b"\xef\xbb\xbf \t\r\n")
    if kind := next((kind for kind, signature in _FORMATS.items() if regex.match(signature, start)), None):
        raise unreadable(name, kind)
    found = chardet.detect(data, max_bytes=_MAX_BYTES, no_match_encoding=None, prefer_superset=True)
    if not (encoding := found["encoding"]):
        raise unreadable(name, found["mime_type"] or "an unknown one")
    text = data.decode(encoding, "replace").replace("\r\n", "\n").replace("\r", "\n")
    if encoding.lower().startswith("utf") or text.isascii():
        return Text(text, None)
    return Text(text, f"{name!r} was read as {encoding}. If its letters look wrong, save it in UTF-8.")


def unreadable(name: str, kind: str) -> InputError:
    return InputError(
        f"{name!r} is not plain text: its format is {kind}. Save it as EPUB, DOCX, HTML or text in UTF-8."
    )
