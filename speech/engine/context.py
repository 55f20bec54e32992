"""The engine's side of `runtime.context.Context`."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from speech.engine.model_cache import ModelCache
from speech.engine.scheduler import Scheduler, kind_of
from speech.engine.stream import Channel
from speech.errors import ConsentError, ModelError
from speech.events import Event, Progress
from speech.models import catalogue
from speech.runtime.context import In, Out, P

CONSENT_BYTES = 2 * catalogue.GB
REPORT_SECONDS = 0.25


@dataclass(frozen=True)
class EngineContext:
    scheduler: Scheduler
    workers: Executor
    models: ModelCache
    events: Channel
    consent: bool  # to a large download
    observe: Callable[[Event], None] | None = None  # sees each event before the caller does

    async def emit(self, event: Event) -> None:
        if self.observe:
            self.observe(event)
        await self.events.put(event)

    async def work(self, call: Callable[P, Out], *args: P.args, **kwargs: P.kwargs) -> Out:
        return await asyncio.wrap_future(self.workers.submit(call, *args, **kwargs))

    async def step(self, call: Callable[P, Out], *args: P.args, **kwargs: P.kwargs) -> Out:
        return await self.scheduler.step(partial(call, *args, **kwargs), kind_of(call))

    def join_batch(
        self, batch: Callable[[list[In]], Sequence[Out]], *, live: bool = False
    ) -> AbstractContextManager[Callable[[In], Awaitable[Out]]]:
        return self.scheduler.join_batch(batch, live)

    def borrow(self, model: str) -> AbstractAsyncContextManager[Any]:
        return self.models.borrow(self, catalogue.find(model))

    async def fetch(self, repo: str, files: Sequence[str], name: str = "", size: int = 0) -> Path:
        from speech.hub import downloads

        revision = catalogue.revision_of(repo)
        if folder := await self.work(downloads.cached, repo, files, revision):
            return folder
        name = name or repo
        size = size or await self.work(downloads.download_size, repo, files)
        if size > CONSENT_BYTES and not self.consent and name not in self.models.settings.approved:
            raise ConsentError(name, size)
        stopped = threading.Event()
        reported = 0.0

        def report(received: int) -> None:
            nonlocal reported
            if stopped.is_set():
                raise ModelError(f"The download of {name} was cancelled.")
            if time.monotonic() - reported > REPORT_SECONDS:
                reported = time.monotonic()
                text = f"Downloading {name}: {received / 1e6:,.0f} of {max(size, received) / 1e6:,.0f} MB"
                self.events.offer(Progress(text, min(received / max(size, 1), 1.0)))

        report(0)
        try:
            return await self.work(downloads.download, repo, files, report, revision)
        finally:
            stopped.set()
