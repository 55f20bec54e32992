"""Brings a caller's audio to a model, at the model's rate."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from speech.audio.clip import AudioSource
from speech.audio.resample import Resampler
from speech.errors import BusyError
from speech.events import Notice, Pcm
from speech.runtime.context import Context
from speech.runtime.feed import Feed

MAX_BACKLOG_SECONDS = 120


class Microphone:
    """Live audio. What comes before the model is ready is kept for it."""

    def __init__(self, sample_rate: int) -> None:
        self._early = self._feed = Feed(sample_rate, live=True)
        self._resampler = Resampler(sample_rate, sample_rate)

    def write(self, pcm: Pcm) -> None:
        if self._feed.ended:
            return
        if self._feed.backlog > MAX_BACKLOG_SECONDS * self._feed.sample_rate:
            raise BusyError(
                f"Over {MAX_BACKLOG_SECONDS} s of live audio are waiting: it is sent faster than it is "
                "worked through, or the results are not being read."
            )
        self._feed.write(self._resampler(pcm))

    def end(self) -> None:
        if not self._feed.ended:
            self._feed.write(self._resampler.flush())
            self._feed.end()

    @asynccontextmanager
    async def feed(self, context: Context, sample_rate: int) -> AsyncIterator[Feed]:
        self._feed = Feed(sample_rate, live=True)
        self._resampler = Resampler(self._early.sample_rate, sample_rate)
        self.write(await self._early.read(self._early.backlog))
        if self._early.ended:
            self.end()
        yield self._feed


class Recording:
    """A file or a clip, decoded on a worker a little ahead of the model."""

    def __init__(self, source: AudioSource) -> None:
        self._source = source

    @asynccontextmanager
    async def feed(self, context: Context, sample_rate: int) -> AsyncIterator[Feed]:
        feed = Feed(sample_rate, live=False)
        async with asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(self._read_into(feed, context))
            yield feed
            reading.cancel()

    async def _read_into(self, feed: Feed, context: Context) -> None:
        resampler = Resampler(self._source.sample_rate, feed.sample_rate)
        chunks = map(resampler, self._source)
        while (pcm := await context.work(next, chunks, None)) is not None:
            feed.write(pcm)
            await feed.room()
        for warning in self._source.warnings:
            await context.emit(Notice(warning, "audio"))
        feed.write(resampler.flush())
        feed.end()
