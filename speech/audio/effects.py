"""Shaping speech as it streams: tempo, loudness and clean edges."""

from fractions import Fraction

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speech.events import Pcm

TARGET_DB = -20.0  # RMS of the frames that hold speech
MAX_GAIN_DB = 12.0
CEILING = 10 ** (-4 / 20)  # Opus overshoots by up to 2.5 dB, and its peaks must still be under -1 dBFS
_GATE_DB = -30.0  # a frame this far under the loudest holds no speech
_FRAME_SECONDS = 0.02
_LOOK_AHEAD_SECONDS = 0.004
_FADE_SECONDS = 0.005
_NOTHING = np.zeros(0, np.float32)


def speech_gain(pcm: Pcm, sample_rate: int) -> float:
    """The factor that brings a sample of a voice to the target loudness, whatever its pauses."""
    size = round(_FRAME_SECONDS * sample_rate)
    powers = np.square(pcm[: len(pcm) // size * size]).reshape(-1, size).mean(axis=1)
    if not powers.any():
        return 1.0
    level = 10 * np.log10(powers[powers > powers.max() * 10 ** (_GATE_DB / 10)].mean())
    return float(10 ** (np.clip(TARGET_DB - level, -MAX_GAIN_DB, MAX_GAIN_DB) / 20))


class Limiter:
    """Turns one piece down around each peak over `CEILING`. Its last few milliseconds wait for `last`."""

    def __init__(self, sample_rate: int) -> None:
        self._reach = round(_LOOK_AHEAD_SECONDS * sample_rate)
        self._held = self._margin = np.zeros(self._reach, np.float32)

    def __call__(self, pcm: Pcm, last: bool = False) -> Pcm:
        reach = self._reach
        pcm = np.concatenate([self._held, pcm, self._margin if last else _NOTHING])
        ready, self._held = pcm[reach:-reach], pcm[-2 * reach :]
        if not len(ready) or np.abs(pcm).max() <= CEILING:
            return ready
        # Every window in a sample's mean holds that sample, so the mean is never above what it needs.
        lowest = sliding_window_view(CEILING / np.maximum(np.abs(pcm), CEILING), reach + 1).min(axis=1)
        return ready * sliding_window_view(lowest, reach + 1).mean(axis=1)


class Fades:
    """Takes one piece from zero and back to zero. Its last few milliseconds wait for `last`."""

    def __init__(self, sample_rate: int) -> None:
        self._length = round(_FADE_SECONDS * sample_rate)
        self._position = 0
        self._held = _NOTHING

    def __call__(self, pcm: Pcm, last: bool = False) -> Pcm:
        if self._position < self._length:
            ramp = (self._position + np.arange(len(pcm), dtype=np.float32)) / self._length
            pcm = pcm * np.minimum(ramp, 1)
        self._position += len(pcm)
        pcm = np.concatenate([self._held, pcm])
        ready, self._held = pcm[: -self._length], pcm[-self._length :]
        if last:
            fade = np.linspace(0, 1, len(self._held), dtype=np.float32)[::-1]
            return np.concatenate([ready, self._held * fade])
        return ready


class Tempo:
    """Changes the speed of one piece and keeps its pitch, for a model with no speed of its own."""

    def __init__(self, sample_rate: int, speed: float) -> None:
        self._sample_rate = sample_rate
        self._position = 0
        self._graph = av.filter.Graph()
        source = self._graph.add_abuffer(
            sample_rate=sample_rate, format="flt", layout="mono", time_base=Fraction(1, sample_rate)
        )
        factors = [speed] if 0.5 <= speed <= 2 else [speed**0.5] * 2  # one filter's good range
        stages = [self._graph.add("atempo", str(factor)) for factor in factors]
        self._graph.link_nodes(source, *stages, self._graph.add("abuffersink")).configure()

    def __call__(self, pcm: Pcm, last: bool = False) -> Pcm:
        if len(pcm):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(pcm)[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = self._sample_rate, self._position
            self._position += len(pcm)
            self._graph.push(frame)
        if last:
            self._graph.push(None)
        chunks = [_NOTHING]
        while True:
            try:
                chunks.append(self._graph.pull().to_ndarray()[0])
            except (BlockingIOError, EOFError):
                return np.concatenate(chunks)
