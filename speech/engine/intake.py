"""Brings a caller's audio to a model, at the model's rate. `overhear` gets all that the model is given."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeAlias

from speech.audio.clip import AudioSource
from speech.audio.resample import Resampler
from speech.errors import BusyError
from speech.events import Notice, Pcm
from speech.runtime.context import Context
from speech.runtime.feed import Feed

Overhear: TypeAlias = Callable[[Pcm], None]

MAX_BACKLOG_SECONDS = 120


class Microphone:
    """Live audio. What comes before the model is ready is kept for it."""

    def __init__(self, sample_rate: int) -> None:
        self._feed = Feed(sample_rate, live=True)
        self._resampler = Resampler(sample_rate, sample_rate)
        self._overhear: Overhear | None = None

    def write(self, pcm: Pcm) -> None:
        if self._feed.ended:
            return
        if self._feed.backlog > MAX_BACKLOG_SECONDS * self._feed.sample_rate:
            raise BusyError(
                f"Over {MAX_BACKLOG_SECONDS} s of live audio are waiting: it is sent faster than it is "
                "worked through, or the results are not being read."
            )
        self._pass_on(self._resampler(pcm))

    def end(self) -> None:
        if not self._feed.ended:
            self._pass_on(self._resampler.flush())
            self._feed.end()

    @asynccontextmanager
    async def feed(self, context: Context, sample_rate: int, overhear: Overhear) -> AsyncIterator[Feed]:
        early, self._feed, self._overhear = self._feed, Feed(sample_rate, live=True), overhear
        self._resampler = Resampler(early.sample_rate, sample_rate)
        self.write(await early.read(early.backlog))
        if early.ended:
            self.end()
        try:
            yield self._feed
        finally:
            self._overhear = None

    def _pass_on(self, pcm: Pcm) -> None:
        self._feed.write(pcm)
        if self._overhear:
            self._overhear(pcm)


class Recording:
    """A file or a clip, decoded on a worker a little ahead of the model."""

    def __init__(self, source: AudioSource) -> None:
        self._source = source

    @asynccontextmanager
    async def feed(self, context: Context, sample_rate: int, overhear: Overhear) -> AsyncIterator[Feed]:
        feed = Feed(sample_rate, live=False)
        async with asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(self._read_into(feed, context, overhear))
            yield feed
            reading.cancel()

    async def _read_into(self, feed: Feed, context: Context, overhear: Overhear) -> None:
        resampler = Resampler(self._source.sample_rate, feed.sample_rate)
        chunks = map(resampler, self._source)
        while (pcm := await context.work(next, chunks, None)) is not None:
            feed.write(pcm)
            overhear(pcm)
            await feed.room()
        for warning in self._source.warnings:
            await context.emit(Notice(warning, "audio"))
        feed.write(rest := resampler.flush())
        overhear(rest)
        feed.end()
