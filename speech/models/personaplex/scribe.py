"""Writes down the user's side of a call, since PersonaPlex writes only its own."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager

from speech.audio.resample import Resampler
from speech.errors import AntiphonError
from speech.events import Notice, Pcm, Said
from speech.models import catalogue
from speech.models.options import TranscribeOptions
from speech.runtime.context import CALL_RATE, Context
from speech.runtime.feed import Feed

TRANSCRIBER_RATE = 16_000  # of every transcriber, so that audio can queue while one loads


@asynccontextmanager
async def scribe(
    context: Context, model: str | None, live: bool
) -> AsyncIterator[Callable[[Pcm], Awaitable[None]]]:
    """Gives a function that takes the user's audio. The call neither waits for it nor fails with it."""
    feed = Feed(TRANSCRIBER_RATE, live=live)
    resampler = Resampler(CALL_RATE, TRANSCRIBER_RATE)

    async def overhear(pcm: Pcm) -> None:
        if model:
            feed.write(resampler(pcm))
            await feed.room()

    async with asyncio.TaskGroup() as tasks:
        if model:
            tasks.create_task(_transcribe(context, catalogue.find(model, "transcribe").name, feed))
        yield overhear
        feed.end()


async def _transcribe(context: Context, model: str, feed: Feed) -> None:
    try:
        async with (
            context.borrow(model) as transcriber,
            aclosing(transcriber.transcribe(context, feed, TranscribeOptions())) as updates,
        ):
            async for words in updates:
                for word in words.final:
                    await context.emit(Said("user", word.text, word.start, word.end))
    except AntiphonError as error:
        await context.emit(
            Notice(f"Your side of the call is not being written down. {error}", "no_transcriber")
        )
        while len(await feed.read(feed.sample_rate)):
            pass
