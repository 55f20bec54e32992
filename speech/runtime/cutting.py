"""A long recording, cut at its pauses into pieces that can be transcribed one by one."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

import numpy as np

from speech.events import Pcm
from speech.runtime.feed import Feed

HOP_SECONDS = 0.02
# The short scale puts a cut between two words, and the long one between two sentences.
PAUSE_SECONDS = (0.3, 1.2)


@dataclass(frozen=True)
class Piece:
    pcm: Pcm
    start: float  # seconds from the start of the recording
    end: float


async def pieces(audio: Feed, longest_seconds: float) -> AsyncGenerator[Piece]:
    """Yield every sample once, in order. Only the last piece is shorter than half the longest."""
    rate = audio.sample_rate
    longest = int(longest_seconds * rate)
    held = np.empty(0, np.float32)
    start = 0
    while True:
        # The sample beyond the limit tells a recording that goes on from one that just fits.
        held = np.concatenate([held, await audio.read(longest + 1 - len(held))])
        if not len(held):
            return
        cut = len(held)
        if cut > longest:
            cut = longest // 2 + quietest(held[longest // 2 : longest], rate)
        yield Piece(held[:cut], start / rate, (start + cut) / rate)
        held = held[cut:]
        start += cut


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
