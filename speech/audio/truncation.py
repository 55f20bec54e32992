"""Tells a cut-off or damaged file, which FFmpeg passes over in silence, from odd but valid framing."""

import re
import struct
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from speech.audio.timeline import GAP_SECONDS, start_of

MISSING_SECONDS = 0.25  # a codec's padding explains a shortfall up to this
FRAMING_BYTES = 1000  # a container puts fewer between two packets

_GUESSED_DURATION = {"aac", "ac3", "amr", "eac3", "mpeg", "mpegts"}
_ONE_DURATION = {"asf", "flv", "matroska,webm"}  # that of the longest stream, which may be the picture
_CHECKED_BY_BYTES = {"mp3", "ogg"}  # joining files and Opus's pre-skip make their stated duration too long
_UNKNOWN_WAV_SIZE = 0x7FFF_0000  # a program that writes to a pipe puts this or more in the header
_OGG_PAGE = b"OggS\0"
_OGG_MAX_PAGE_BYTES = 65_307
_OGG_HEADER_BYTES = 27
_OGG_LAST_PAGE = 0x04
_MATROSKA = b"\x1a\x45\xdf\xa3"
# Its one segment has a size of 8 bytes, which a live recording sets to all ones.
_SEGMENT = re.compile(rb"\x18\x53\x80\x67\x01((?!\xff{7}).{7})", re.DOTALL)
_ASF = bytes.fromhex("3026b2758e66cf11")
# Its File Properties object: the object's id and size, the file's id, and the file's size.
_ASF_SIZE = re.compile(
    re.escape(bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")) + rb".{24}(.{8})", re.DOTALL
)
_FLV_SIZE = re.compile(rb"\0\x08filesize\0(.{8})", re.DOTALL)  # among its metadata, as a double
_ID3V2 = re.compile(rb"ID3[\x02-\x04]\0.([\0-\x7f]{4})", re.DOTALL)  # its size has 7 bits in a byte
_CLOSING_TAGS = (b"TAG", b"APETAGEX", b"LYRICSBEGIN")
# The first frame of an MP3: flags, the number of frames, and the number of bytes.
_XING = re.compile(rb"\xff.{12,37}(?:Xing|Info)\0{3}[\x03\x07\x0b\x0f].{4}(.{4})", re.DOTALL)


def promised_seconds(container: InputContainer, stream: av.AudioStream) -> float | None:
    """When the header says that the sound ends, on the player's clock. None where FFmpeg could only guess."""
    bare_mp3 = container.format.name == "mp3" and not stream.start_time  # a header states a delay
    if bare_mp3 or container.format.name in _GUESSED_DURATION:
        return None
    if container.format.name in _ONE_DURATION and len(container.streams) > 1:
        return None
    if stream.duration and stream.time_base:
        late = float((stream.start_time or 0) * stream.time_base) - start_of(container)
        return max(late, 0) + float(stream.duration * stream.time_base)
    if container.duration and len(container.streams) == 1:
        return container.duration / av.time_base - start_of(container)
    return None


def falls_short(container: InputContainer, stream: av.AudioStream, seconds: float) -> bool:
    promised = None if container.format.name in _CHECKED_BY_BYTES else promised_seconds(container, stream)
    return seconds < (promised or 0) - MISSING_SECONDS


def ends_early(path: Path) -> bool:
    """For the containers whose sound's duration may be unknown, or taken from what is left."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(10)
        if head.startswith(b"RIFF"):
            return size < int.from_bytes(head[4:8], "little") < _UNKNOWN_WAV_SIZE
        if head.startswith(_OGG_PAGE):
            return not _closes_ogg(file, size)
        if head.startswith(_MATROSKA):
            segment = _SEGMENT.search(head + file.read(100))
            return segment is not None and size < segment.end() + int.from_bytes(segment[1])
        if head.startswith(_ASF):
            stated = _ASF_SIZE.search(file.read(2**16))
            return stated is not None and size < int.from_bytes(stated[1], "little") - FRAMING_BYTES
        if head.startswith(b"FLV"):
            stated = _FLV_SIZE.search(file.read(2**16))
            return stated is not None and size < struct.unpack(">d", stated[1])[0] - FRAMING_BYTES
        first_frame = file.seek(_tag_end(_ID3V2.match(head)))
        xing = _XING.match(file.read(64))
        return xing is not None and size - first_frame < int.from_bytes(xing[1]) - FRAMING_BYTES


def sound_frames(
    container: InputContainer, stream: av.AudioStream, on_damage: Callable[[], None]
) -> Iterator[av.AudioFrame]:
    """Every frame that can be decoded: a bad packet costs only itself, and a joined file's tag nothing."""
    tag_end = 0
    try:
        for packet in _packets(container, stream, on_damage):
            position = packet.pos or 0
            if packet.size and position + packet.size <= tag_end:  # a cover picture can look like frames
                continue
            try:
                yield from packet.decode()
            except av.FFmpegError:
                data = bytes(packet)
                if tag := _ID3V2.search(data):
                    tag_end = position + _tag_end(tag)
                elif position >= tag_end and not data.startswith(_CLOSING_TAGS):
                    on_damage()
    except (av.FFmpegError, OSError):
        on_damage()


def _packets(
    container: InputContainer, stream: av.AudioStream, on_damage: Callable[[], None]
) -> Iterator[av.Packet]:
    """A gap in time is damage if the demuxer passed over bytes there, and no other stream owns those."""
    alone = len(container.streams) == 1
    position = end_byte = 0
    skips: deque[int] = deque([0], maxlen=2)  # bytes before the latest pages: Ogg shows the gap a page late
    due = float("inf")
    for packet in container.demux(stream):
        if alone and packet.pts is not None and packet.time_base:
            if packet.pos is not None and packet.pos != position:  # a page's or bundle's packets share one
                skips.append(packet.pos - end_byte if position else 0)
                position = end_byte = packet.pos
            if packet.pts * packet.time_base - due > GAP_SECONDS and max(skips) > FRAMING_BYTES:
                on_damage()
            end_byte += packet.size
            due = float((packet.pts + (packet.duration or 0)) * packet.time_base)
        yield packet


def _tag_end(tag: re.Match[bytes] | None) -> int:
    return tag.end() + sum(byte << 7 * place for place, byte in enumerate(tag[1][::-1])) if tag else 0


def _closes_ogg(file: BinaryIO, size: int) -> bool:
    file.seek(max(0, size - _OGG_MAX_PAGE_BYTES))
    tail = file.read()
    page = tail[tail.rfind(_OGG_PAGE) :]
    if len(page) < _OGG_HEADER_BYTES:
        return False
    body = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    return bool(page[5] & _OGG_LAST_PAGE) and len(page) >= body + sum(page[_OGG_HEADER_BYTES:body])
