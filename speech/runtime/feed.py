"""Incoming audio, as a model reads it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

import numpy as np

from speech.events import Pcm


class Feed:
    """A queue of samples between two coroutines on the engine thread.

    The reader of a `live` feed answers as the audio comes. Any other feed is a recording.
    A `realtime` feed takes whatever comes, and its reader must keep up or drop audio. The writer of any other
    feed waits for `room`, and nothing is dropped.
    """

    READ_AHEAD_SECONDS = 10

    def __init__(self, sample_rate: int, *, live: bool, lossless: bool = False) -> None:
        self.sample_rate = sample_rate
        self.live = live
        self.realtime = live and not lossless
        self.ended = False
        self.backlog = 0  # samples that have arrived and not been read
        self._chunks: deque[Pcm] = deque()
        self._arrived = asyncio.Event()
        self._taken = asyncio.Event()
        self._wanted = 0
        self._process: Callable[[Pcm], Awaitable[Pcm]] | None = None

    @classmethod
    def of(cls, pcm: Pcm, sample_rate: int) -> "Feed":
        """A whole recording."""
        feed = cls(sample_rate, live=False)
        feed.write(pcm)
        feed.end()
        return feed

    def write(self, pcm: Pcm) -> None:
        self._chunks.append(pcm)
        self.backlog += len(pcm)
        self._arrived.set()

    def end(self) -> None:
        self.ended = True
        self._arrived.set()

    def process_with(self, process: Callable[[Pcm], Awaitable[Pcm]]) -> None:
        """All that is read from now on passes through `process`, which keeps its length."""
        self._process = process

    async def room(self) -> None:
        """Wait until the reader is close enough to the writer to need more."""
        while not self.realtime and self.backlog >= max(
            self._wanted, self.READ_AHEAD_SECONDS * self.sample_rate
        ):
            self._taken.clear()
            await self._taken.wait()

    async def read(self, samples: int, *, at_most: int | None = None) -> Pcm:
        """Exactly `samples`, or as many up to `at_most` as have arrived. Fewer only at the end."""
        self._wanted = samples
        self._taken.set()
        while self.backlog < samples and not self.ended:
            self._arrived.clear()
            await self._arrived.wait()
        pcm = self._take(min(self.backlog, at_most or samples))
        return await self._process(pcm) if self._process and len(pcm) else pcm

    def _take(self, samples: int) -> Pcm:
        taken = np.empty(samples, np.float32)
        filled = 0
        while filled < samples:
            chunk = self._chunks.popleft()
            part = min(len(chunk), samples - filled)
            taken[filled : filled + part] = chunk[:part]
            filled += part
            if part < len(chunk):
                self._chunks.appendleft(chunk[part:])
        self.backlog -= samples
        self._taken.set()
        return taken
