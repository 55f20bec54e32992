"""Reading a text file, however it was saved."""

from pathlib import Path

import chardet

from speech.errors import InputError
from speech.text.prepare import MAX_CHARACTERS

_MAX_BYTES = 8 * MAX_CHARACTERS  # the widest encoding, with room for two-character line ends
_DOCUMENTS = (b"%PDF", b"{\\rtf")  # formats that are written in printable characters
_HARMLESS = bytes.maketrans(b"\x1a\x1b", b"  ")  # DOS's end mark and a terminal's colours make no file binary
_MIN_CONFIDENCE = 0.05  # a few words get less, and are often misread
_ENCODINGS = [  # those that editors save in; each rarer one would add wrong readings of these
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "big5", "cp932", "euc_jp", "cp949", "cp874", "cp850", "cp866", "koi8_r", "mac_roman"),
    *("iso8859-1", "iso8859-2", *(f"cp{page}" for page in range(1250, 1257))),
]


def read_text(path: Path) -> str:
    """The contents of a text file, with plain line ends."""
    return decode(read_bytes(path), path.name)


def read_bytes(path: Path, limit: int = _MAX_BYTES) -> bytes:
    """At most `limit` bytes, and one more if the file has them."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path.name!r}: {error.strerror}.") from error


def decode(data: bytes, name: str) -> str:
    if len(data) > _MAX_BYTES:
        raise InputError(f"{name!r} is too long; the limit is {MAX_CHARACTERS:,} characters.")
    found = chardet.detect(
        data.translate(_HARMLESS),
        max_bytes=_MAX_BYTES,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        prefer_superset=True,
    )
    if not found["encoding"] or data.startswith(_DOCUMENTS):
        raise InputError(f"{name!r} is not plain text in a known encoding. Save it as text in UTF-8.")
    if found["confidence"] < _MIN_CONFIDENCE:
        raise InputError(f"Cannot tell the encoding of {name!r}. Save it as text in UTF-8.")
    return data.decode(found["encoding"], "replace").replace("\r\n", "\n").replace("\r", "\n")
