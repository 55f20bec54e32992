"""A stretch of a stream's audio, with its place in the stream."""

from dataclasses import dataclass

import numpy as np

from speech.events import Pcm
from speech.models.whisper.features import SAMPLE_RATE
from speech.runtime.cutting import quietest


@dataclass(frozen=True)
class Excerpt:
    pcm: Pcm
    first_sample: int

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
