"""A WAV file whose header is right after every write, so that it plays whenever its writer is killed."""

import errno
import os
import struct
from pathlib import Path
from typing import BinaryIO

import soundfile

from speech.audio.encode import MAX_RIFF_BYTES
from speech.audio.pcm import to_int16
from speech.events import Pcm


class GrowingWav:
    """Of 16-bit samples. Past 4 GiB it becomes RF64."""

    def __init__(self, path: Path) -> None:
        """Goes on after the last sample that the header counts. `AudioWriter` begins it, as `long`."""
        info = soundfile.info(path)
        self.file = path.open("rb+")
        self._header_bytes = self.file.read(4096).index(b"data") + 8
        self.file.truncate(self._header_bytes + 2 * info.channels * info.frames)

    def write(self, pcm: Pcm) -> None:
        self.file.seek(0, os.SEEK_END)
        self.file.write(to_int16(pcm).tobytes())
        _state_sizes(self.file, self._header_bytes)


def _state_sizes(file: BinaryIO, header_bytes: int) -> None:
    """RF64's sizes have 64 bits, and take the place of a chunk of padding that comes before the format."""
    size = file.seek(0, os.SEEK_END)
    riff, data = size - 8, size - header_bytes
    file.seek(0)
    if size > MAX_RIFF_BYTES:
        padding, frame_bytes = struct.unpack("<12x4s52xH", file.read(70))
        if padding not in (b"JUNK", b"ds64"):
            raise OSError(errno.EFBIG, "This WAV file cannot hold more than 4 GiB")
        file.seek(0)
        file.write(struct.pack("<4si8sI3Q", b"RF64", -1, b"WAVEds64", 28, riff, data, data // frame_bytes))
        data = 2**32 - 1
    else:
        file.write(struct.pack("<4sI", b"RIFF", riff))
    file.seek(header_bytes - 4)
    file.write(struct.pack("<I", data))
    file.flush()
