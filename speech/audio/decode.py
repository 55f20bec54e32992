"""Reading any audio or video file, by its content, as a stream of samples on the player's clock."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from speech.audio.clip import Clip
from speech.audio.downmix import Downmix
from speech.audio.resample import resample
from speech.audio.timeline import with_gaps
from speech.audio.truncation import ends_early, falls_short, promised_seconds, sound_frames
from speech.errors import InputError
from speech.events import Pcm

MAX_BYTES = 2 * 2**30
MAX_SECONDS = 12 * 3600
SAMPLE_RATES = range(4000, 384_001)
BLOCK_SECONDS = 0.25
MAX_AMPLITUDE = 16.0  # float files may exceed full scale, but only damage exceeds it this far
PACKETS_PER_REPORT = 2000

# Playlists and scripts make FFmpeg open what they name. Only self-contained formats are allowed,
# and no protocol, so the open file is all that it can read.
_SANDBOX = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,"
    "nistsphere,ogg,w64,wav,wv",
    "protocol_whitelist": "none",
}


class AudioFile:
    """An `AudioSource`. Making one checks the file; each iteration decodes it afresh in flat memory.

    `label` is what messages call the file, where its name on disk would mean nothing to the user.
    `track` counts the sound tracks from 1. By default it is the one that a player would choose.
    """

    def __init__(self, path: str | os.PathLike[str], label: str | None = None, track: int = 0) -> None:
        self.path = Path(path)
        self.track = track
        self.warnings: list[str] = []
        self._name = label or self.path.name
        self._label = repr(self._name[-80:])
        with self._open() as (container, stream):
            self.duration = promised_seconds(container, stream)
            first = next(sound_frames(container, stream, lambda: None), None)
            if first is None:
                raise InputError(f"{self._label} holds no audio that can be decoded.")
            self.codec = stream.codec_context.name
            self._tracks = [_describe(*numbered) for numbered in enumerate(container.streams.audio, 1)]
        self.sample_rate: int = first.sample_rate
        if self.sample_rate not in SAMPLE_RATES:
            raise InputError(f"{self._label} has a sample rate of {self.sample_rate} Hz; use 4 to 384 kHz.")
        self._layout = first.layout
        self.channels: int = first.layout.nb_channels
        self._check_length(self.duration or 0)

    def on_track(self, track: int) -> "AudioFile":
        return AudioFile(self.path, self._name, track)

    @property
    def track_note(self) -> str | None:
        """Names the other sound tracks, if there are any."""
        others = self._tracks.copy()
        used = others.pop(self.track - 1)
        if not others:
            return None
        return (
            f"Using {used} of {self._label}. It also has {', '.join(others)}, which you can choose by number."
        )

    def measure(self) -> Iterator[float]:
        """Find a `duration` that the header does not state, without decoding. Yields the share done."""
        seconds, size = 0.0, self.path.stat().st_size
        with self._open() as (container, stream), suppress(av.FFmpegError, OSError):
            for count, packet in enumerate(container.demux(stream)):
                seconds += (packet.duration or 0) * float(stream.time_base or 0)
                self._check_length(seconds)
                if not count % PACKETS_PER_REPORT:
                    yield (packet.pos or 0) / size
        self.duration = seconds or None

    def __iter__(self) -> Iterator[Pcm]:
        return map(Downmix(self.channels, self.sample_rate), self.blocks())

    def blocks(self) -> Iterator[NDArray[np.float32]]:
        """`[samples, channels]`, before the downmix."""
        seconds = 0.0
        with self._open() as (container, stream):
            for block in self._decoded(container, stream):
                seconds += len(block) / self.sample_rate
                self._check_length(seconds)
                yield self._repaired(block)
            if falls_short(container, stream, seconds) or ends_early(self.path):
                self._warn(f"{self._label} is cut off; the {seconds:.1f} s that it holds were used.")

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.AudioStream]]:
        with self._open_bytes() as file:
            try:
                container = av.open(file, "r", container_options=_SANDBOX, metadata_errors="ignore")
            except (av.FFmpegError, OSError) as error:
                raise InputError(
                    f"{self._label} is not an audio or video file, or is too damaged to read."
                ) from error
            with container:
                yield container, self._stream_in(container)

    def _stream_in(self, container: InputContainer) -> av.AudioStream:
        streams = container.streams.audio
        if not streams:
            raise InputError(f"{self._label} has no sound track.")
        self.track = self.track or 1 + streams.index(max(streams, key=_preference))
        if not 1 <= self.track <= len(streams):
            raise InputError(f"{self._label} has no sound track {self.track}: it has {len(streams)}.")
        return streams[self.track - 1]

    def _open_bytes(self) -> BinaryIO:
        try:
            status = self.path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise InputError(f"{self._label} is not a file.")
            if not status.st_size:
                raise InputError(f"{self._label} is empty.")
            if status.st_size > MAX_BYTES:
                raise InputError(f"{self._label} is larger than the limit of {MAX_BYTES // 2**30} GiB.")
            # Opened by descriptor, the file has no name from which FFmpeg could guess a format.
            return os.fdopen(os.open(self.path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb")
        except OSError as error:
            raise InputError(f"Cannot read {self._label}: {error.strerror}.") from error

    def _decoded(self, container: InputContainer, stream: av.AudioStream) -> Iterator[NDArray[np.float32]]:
        """In the first frame's rate and layout, which joined files may not keep."""
        block_samples = round(BLOCK_SECONDS * self.sample_rate)
        on_damage = partial(self._warn, f"Part of {self._label} is damaged and was left out.")
        frames_and_gaps: Iterator[Any] = with_gaps(container, sound_frames(container, stream, on_damage))
        for shape, run in groupby(frames_and_gaps, _shape):
            if shape is None:
                self._check_length(gap := sum(run))
                for left in range(round(gap * self.sample_rate), 0, -block_samples):
                    yield np.zeros((min(left, block_samples), self.channels), np.float32)
                continue
            converter = av.AudioResampler("flt", self._layout, self.sample_rate, block_samples)
            for frame in chain(run, [None]):
                for block in converter.resample(frame):
                    yield block.to_ndarray().astype(np.float32).reshape(block.samples, -1)

    def _repaired(self, block: NDArray[np.float32]) -> NDArray[np.float32]:
        valid = np.abs(block) <= MAX_AMPLITUDE
        if valid.all():
            return block
        self._warn(f"{self._label} has invalid samples, which were replaced by silence.")
        return np.where(valid, block, np.float32(0))

    def _check_length(self, seconds: float) -> None:
        if seconds > MAX_SECONDS:
            raise InputError(f"{self._label} is longer than the limit of {MAX_SECONDS // 3600} hours.")

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


def _shape(frame: av.AudioFrame | float) -> tuple[str, str, int] | None:
    """None for a gap."""
    return None if isinstance(frame, float) else (frame.format.name, frame.layout.name, frame.sample_rate)


def _preference(stream: av.AudioStream) -> tuple[bool, bool]:
    """A track without a decoder, such as a phone's spatial audio, loses even if it is the default."""
    return stream.codec_context is not None, bool(stream.disposition & Disposition.default)


def _describe(number: int, stream: av.AudioStream) -> str:
    tags = (stream.metadata.get(tag, "")[:40] for tag in ("language", "title"))
    known = ", ".join(tag for tag in tags if tag not in ("", "und") and tag.isprintable())
    return f"track {number} ({known})" if known else f"track {number}"


def read_audio(path: str | os.PathLike[str], sample_rate: int | None = None) -> Clip:
    """A whole file in memory, at its own rate unless one is given."""
    file = AudioFile(path)
    pcm = np.concatenate(list(file))
    rate = sample_rate or file.sample_rate
    return Clip(resample(pcm, file.sample_rate, rate), rate, file.warnings)
