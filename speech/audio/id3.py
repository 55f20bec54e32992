"""Chapter marks for MP3. FFmpeg lists them in one table, whose one-byte count wraps around after 255."""

import struct
from collections.abc import Sequence
from pathlib import Path

MAX_TABLE_ENTRIES = 255
_HEADER_BYTES = 10
_ORDERED, _TOP_LEVEL = 1, 2
_UTF_8 = b"\3"


def chapter_frames(chapters: Sequence[tuple[str, float, float]]) -> bytes:
    """ID3v2.4 frames. More chapters than one table holds get a tree of tables."""
    frames, children = [], []
    for number, (title, start, end) in enumerate(chapters):
        children.append(name := b"ch%d\0" % number)
        times = struct.pack(">2I2i", round(start * 1000), round(end * 1000), -1, -1)
        frames.append(_frame(b"CHAP", name + times + _frame(b"TIT2", _UTF_8 + title.encode() + b"\0")))
    while len(children) > MAX_TABLE_ENTRIES:
        rest, children = children, []
        for first in range(0, len(rest), MAX_TABLE_ENTRIES):
            children.append(name := b"toc%d\0" % len(frames))
            frames.append(_table(name, _ORDERED, rest[first : first + MAX_TABLE_ENTRIES]))
    return _table(b"toc\0", _ORDERED | _TOP_LEVEL, children) + b"".join(frames)


def fill_padding(path: Path, frames: bytes) -> None:
    """Put the frames into the padding at the end of the file's tag, which must be exactly as long."""
    with path.open("rb+") as file:
        size = sum(byte << 7 * place for place, byte in enumerate(file.read(_HEADER_BYTES)[:5:-1]))
        file.seek(_HEADER_BYTES + size - len(frames))
        file.write(frames)


def _table(name: bytes, flags: int, children: Sequence[bytes]) -> bytes:
    return _frame(b"CTOC", name + bytes([flags, len(children)]) + b"".join(children))


def _frame(kind: bytes, body: bytes) -> bytes:
    """Sizes have seven bits to the byte."""
    return kind + bytes(len(body) >> shift & 0x7F for shift in (21, 14, 7, 0)) + b"\0\0" + body
