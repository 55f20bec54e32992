"""Reading a text file, however it was saved."""

from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from speech.errors import InputError
from speech.text.prepare import MAX_CHARACTERS

_MAX_BYTES = 8 * MAX_CHARACTERS  # the widest encoding, with room for two-character line ends
_DOCUMENTS = (b"%PDF", b"{\\rtf")  # formats that are written in printable characters
_BINARY = frozenset(map(chr, range(32))) - frozenset("\t\n\v\f\r\x1a\x1b")
_ENCODINGS = [  # those that editors save in; each rarer one would add wrong readings of these
    *("ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "big5", "cp932", "euc_jp"),
    *("cp949", "cp874", "koi8_r", "mac_roman", *(f"cp{page}" for page in range(1250, 1257))),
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
    readings = list(from_bytes(data, cp_isolation=_ENCODINGS))
    if not readings or data.startswith(_DOCUMENTS) or not _BINARY.isdisjoint(str(readings[0])):
        raise InputError(f"{name!r} is not plain text in a known encoding. Save it as text in UTF-8.")
    if _is_doubtful(*readings):
        raise InputError(f"Cannot tell the encoding of {name!r}. Save it as text in UTF-8.")
    return str(readings[0]).replace("\r\n", "\n").replace("\r", "\n")


def _is_doubtful(best: CharsetMatch, *others: CharsetMatch) -> bool:
    """Whether the best reading is like no language, or another is as good."""
    if best.bom or best.encoding in ("ascii", "utf_8"):
        return False
    tied = (other.chaos < best.chaos + 0.04 and other.coherence > best.coherence - 0.02 for other in others)
    return any(tied) or (best.chaos > 0.05 and not best.coherence)
