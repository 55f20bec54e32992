"""Brings a caller's audio to a model, at the model's rate. `tap` gets all that the model is given."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeAlias

import numpy as np

from speech.audio.clip import AudioSource
from speech.audio.resample import Resampler
from speech.errors import BusyError
from speech.events import Notice, Pcm
from speech.runtime.commands import CommandQueue
from speech.runtime.context import Context
from speech.runtime.feed import Feed

AudioTap: TypeAlias = Callable[[Pcm], None]

MAX_BACKLOG_SECONDS = 120


class _Channels:
    """A feed for each channel. They are written together: `[samples]`, or `[samples, channels]`."""

    def __init__(
        self, channels: int, source_rate: int, rate: int, tap: AudioTap | None, **kind: bool
    ) -> None:
        self.feeds = [Feed(rate, **kind) for _ in range(channels)]
        self.tap = tap
        self._resampler = Resampler(source_rate, rate, channels)

    def write(self, pcm: Pcm) -> None:
        self._pass_on(self._resampler(pcm))

    def end(self) -> None:
        self._pass_on(self._resampler.flush())
        for feed in self.feeds:
            feed.end()

    async def room(self) -> None:
        for feed in self.feeds:
            await feed.room()

    def _pass_on(self, pcm: Pcm) -> None:
        for feed, channel in zip(self.feeds, np.atleast_2d(pcm.T), strict=True):
            feed.write(channel)
        if self.tap:
            self.tap(pcm)


class Microphone:
    """Live audio. What comes before the model is ready is kept for it.

    In real time, a model that falls behind drops audio. If `lossless`, the sender waits for room instead.
    """

    commands: CommandQueue | None = None  # of a call

    def __init__(self, sample_rate: int, channels: int = 1, *, lossless: bool = False) -> None:
        self.channels = channels
        self.lossless = lossless
        self._audio = _Channels(channels, sample_rate, sample_rate, None, live=True, lossless=self.lossless)
        self._ended = False

    def write(self, pcm: Pcm) -> None:
        if self._ended:
            return
        if any(feed.backlog > MAX_BACKLOG_SECONDS * feed.sample_rate for feed in self._audio.feeds):
            raise BusyError(
                f"Over {MAX_BACKLOG_SECONDS} s of live audio are waiting: it is sent faster than it is "
                "worked through, or the results are not being read."
            )
        self._audio.write(pcm)

    async def room(self) -> None:
        await self._audio.room()

    def set_realtime(self) -> None:
        self.lossless = False
        for feed in self._audio.feeds:
            feed.realtime = True

    def end(self) -> None:
        if not self._ended:
            self._ended = True
            self._audio.end()

    @asynccontextmanager
    async def feeds(self, context: Context, sample_rate: int, tap: AudioTap) -> AsyncIterator[list[Feed]]:
        early = [await feed.read(feed.backlog) for feed in self._audio.feeds]
        source_rate = self._audio.feeds[0].sample_rate
        self._audio = _Channels(
            self.channels, source_rate, sample_rate, tap, live=True, lossless=self.lossless
        )
        self._audio.write(early[0] if self.channels == 1 else np.column_stack(early))
        if self._ended:
            self._audio.end()
        try:
            yield self._audio.feeds
        finally:
            self._audio.tap = None


class Recording:
    """A file or a clip, decoded on a worker a little ahead of the model."""

    def __init__(self, source: AudioSource, channels: int = 1) -> None:
        self.channels = channels
        self._source = source

    @asynccontextmanager
    async def feeds(self, context: Context, sample_rate: int, tap: AudioTap) -> AsyncIterator[list[Feed]]:
        audio = _Channels(self.channels, sample_rate, sample_rate, tap, live=False)
        async with asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(self._read_into(audio, sample_rate, context))
            yield audio.feeds
            reading.cancel()

    async def _read_into(self, audio: _Channels, sample_rate: int, context: Context) -> None:
        resampler = Resampler(self._source.sample_rate, sample_rate, self.channels)
        chunks = map(resampler, self._source)
        while (pcm := await context.work(next, chunks, None)) is not None:
            audio.write(pcm)
            await audio.room()
        for warning in self._source.warnings:
            await context.emit(Notice(warning, "audio"))
        audio.write(resampler.flush())
        audio.end()
