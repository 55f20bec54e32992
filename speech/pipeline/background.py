"""The tasks that run beside a call's transport."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeAlias

Spawn: TypeAlias = Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]


@asynccontextmanager
async def background_tasks(on_done: Callable[[], None]) -> AsyncIterator[Spawn]:
    """Tasks are cancelled when the block ends, and a task that fails makes the block fail."""
    running: set[asyncio.Task[Any]] = set()

    def spawn(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        running.add(task := tasks.create_task(work))
        task.add_done_callback(running.discard)
        task.add_done_callback(lambda _: on_done())
        return task

    async with asyncio.TaskGroup() as tasks:
        yield spawn
        for task in running:
            task.cancel()
