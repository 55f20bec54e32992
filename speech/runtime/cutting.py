"""Excerpts of a stream's audio, and the pauses at which to cut them."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

import numpy as np

from speech.audio.vad import SAMPLE_RATE
from speech.events import Pcm
from speech.runtime.feed import Feed

HOP_SECONDS = 0.02
# The short scale puts a cut between two words, and the long one between two sentences.
PAUSE_SECONDS = (0.3, 1.2)


@dataclass(frozen=True)
class Excerpt:
    """16 kHz audio, with its place in the stream. Times are seconds from the start of the stream."""

    pcm: Pcm = field(default_factory=lambda: np.empty(0, np.float32))
    first_sample: int = 0

    @property
    def start(self) -> float:
        return self.first_sample / SAMPLE_RATE

    @property
    def end(self) -> float:
        return (self.first_sample + len(self.pcm)) / SAMPLE_RATE

    @property
    def seconds(self) -> float:
        return len(self.pcm) / SAMPLE_RATE

    def since(self, time: float) -> "Excerpt":
        index = self._index(time)
        return Excerpt(self.pcm[index:], self.first_sample + index)

    def until(self, time: float) -> "Excerpt":
        return Excerpt(self.pcm[: self._index(time)], self.first_sample)

    def halves(self) -> list["Excerpt"]:
        """Cut at the likeliest pause, leaving at least a quarter on each side."""
        quarter = len(self.pcm) // 4
        pause = self.start + (quarter + quietest(self.pcm[quarter:-quarter], SAMPLE_RATE)) / SAMPLE_RATE
        return [self.until(pause), self.since(pause)]

    def extended(self, pcm: Pcm) -> "Excerpt":
        return Excerpt(np.concatenate([self.pcm, pcm]), self.first_sample)

    def _index(self, time: float) -> int:
        return min(max(round(time * SAMPLE_RATE) - self.first_sample, 0), len(self.pcm))


async def excerpts(audio: Feed, longest_seconds: float) -> AsyncGenerator[Excerpt]:
    """Yield every sample once, in order. Only the last excerpt is shorter than half the longest."""
    longest, held = int(longest_seconds * SAMPLE_RATE), Excerpt()
    # The sample beyond the limit tells a recording that goes on from one that just fits.
    while (held := held.extended(await audio.read(longest + 1 - len(held.pcm)))).seconds:
        cut = len(held.pcm)
        if cut > longest:
            cut = longest // 2 + quietest(held.pcm[longest // 2 : longest], SAMPLE_RATE)
        yield (excerpt := Excerpt(held.pcm[:cut], held.first_sample))
        held = held.since(excerpt.end)


def quietest(pcm: Pcm, sample_rate: int) -> int:
    """Return the index of the sample in the middle of the likeliest pause."""
    hop = int(HOP_SECONDS * sample_rate)
    if len(pcm) < hop:
        return len(pcm) // 2
    level = np.sqrt(np.square(pcm[: len(pcm) // hop * hop]).reshape(-1, hop).mean(axis=1))
    loudness = sum(_smoothed(level, round(seconds / HOP_SECONDS / 2)) for seconds in PAUSE_SECONDS)
    latest_quietest = len(level) - 1 - int(np.argmin(np.flip(loudness)))
    return latest_quietest * hop + hop // 2


def _smoothed(level: Pcm, reach: int) -> Pcm:
    taper = np.hanning(2 * reach + 1).astype(np.float32)
    # What lies beyond the ends is unknown, so it must not look like a pause.
    return np.convolve(np.pad(level, reach, mode="mean"), taper / taper.sum(), mode="valid")
