"""Waiting in ways that leave nothing running when a client goes."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from speech.runtime.context import Out, P


async def race(*coroutines: Coroutine[Any, Any, None]) -> None:
    """Run until the first one ends, cancel the others, and raise what made that one fail."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def in_thread(call: Callable[P, Out], *args: P.args, **kwargs: P.kwargs) -> Out:
    """A cancelled caller waits for the call, so that it never closes a file or a codec under it."""
    running = asyncio.create_task(asyncio.to_thread(call, *args, **kwargs))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        while not running.done():  # a streaming response cancels again at every wait
            with suppress(asyncio.CancelledError):
                await asyncio.wait([running])
        raise
