"""Shaping speech as it streams: tempo, loudness and clean edges."""

from fractions import Fraction

import av
import numpy as np

from speech.events import Pcm

TARGET_DB = -20.0  # RMS of the frames that hold speech
MAX_GAIN_DB = 18.0
_GATE_DB = -50.0
_FRAME_SECONDS = 0.02
_MEMORY_SECONDS = 0.5  # until a piece has this much speech, the voice's earlier level fills in
_FADE_SECONDS = 0.005
_KNEE = 0.85  # peaks above it are rounded off instead of clipped
_NOTHING = np.zeros(0, np.float32)


class Leveller:
    """Brings one voice to the target loudness with no look-ahead: the gain settles as a piece goes on."""

    def __init__(self, sample_rate: int) -> None:
        self._frame = round(_FRAME_SECONDS * sample_rate)
        self._memory = _MEMORY_SECONDS * sample_rate
        self._power = 10 ** (TARGET_DB / 10)
        self.next_piece()

    def next_piece(self) -> None:
        self._earlier_power = self._power
        self._energy, self._samples = 0.0, 0
        self._gain: float | None = None

    def __call__(self, pcm: Pcm) -> Pcm:
        if not len(pcm):
            return pcm
        starts = np.arange(0, len(pcm), self._frame)
        energies, lengths = np.add.reduceat(pcm**2, starts), np.diff(starts, append=len(pcm))
        speech = energies > lengths * 10 ** (_GATE_DB / 10)
        self._energy += float(energies[speech].sum())
        self._samples += int(lengths[speech].sum())
        missing = max(self._memory - self._samples, 0)
        self._power = (self._energy + self._earlier_power * missing) / (self._samples + missing)
        gain = 10 ** (min(TARGET_DB - 10 * np.log10(self._power), MAX_GAIN_DB) / 20)
        levelled = pcm * np.linspace(self._gain or gain, gain, len(pcm), dtype=np.float32)
        self._gain = gain
        return _round_peaks(levelled)


def _round_peaks(pcm: Pcm) -> Pcm:
    loud = np.abs(pcm) > _KNEE
    room = 0.99 - _KNEE
    pcm[loud] = np.sign(pcm[loud]) * (_KNEE + room * np.tanh((np.abs(pcm[loud]) - _KNEE) / room))
    return pcm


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
