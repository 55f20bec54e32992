"""The engine's side of `runtime.context.Context`."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from speech.engine.admission import Activity, Admission
from speech.engine.fit import light_default
from speech.engine.model_cache import REPORT_SECONDS, ModelCache
from speech.engine.scheduler import Scheduler, kind_of
from speech.engine.stream import EventQueue
from speech.engine.workers import QueueState, Workers
from speech.errors import ConsentError, ModelError
from speech.events import Event, Progress
from speech.models import catalogue
from speech.models.spec import Job, ModelSpec
from speech.runtime.context import In, Model, Named, Out, P

CONSENT_BYTES = 2 * catalogue.GB


@dataclass(frozen=True)
class EngineContext:
    scheduler: Scheduler
    workers: Workers
    admission: Admission
    models: ModelCache
    events: EventQueue
    activity: Activity
    queue: QueueState | None  # a loader has none: it works for many streams, and mostly waits
    consent: bool  # to a large download
    observe: Callable[[Event], None] | None = None  # sees each event before the caller does
    check_fetch: Callable[[str, Sequence[str], str], None] | None = None  # may refuse a repo, files and name

    async def run(self, job: Callable[["EngineContext"], Awaitable[Out]]) -> Out:
        self.activity.task = asyncio.current_task()
        self.admission.streams.add(self.activity)
        try:
            return await job(self)
        finally:
            self.admission.streams.remove(self.activity)
            self.activity.task = None

    def admit(self, spec: ModelSpec) -> None:
        """A job calls this as soon as it knows its model. Raises if there is no room for it."""
        self.admission.admit(self.activity, spec)

    def reserve(self, model: Named) -> AbstractContextManager[None]:
        return self.admission.reserve(self.activity, catalogue.find(model.name))

    async def emit(self, event: Event) -> None:
        if self.activity.live:
            self.admission.observe(self.activity, event)
        if self.observe:
            self.observe(event)
        await self.events.put(event)

    async def work(self, call: Callable[P, Out], *args: P.args, **kwargs: P.kwargs) -> Out:
        if self.queue is None:
            return await self.io(call, *args, **kwargs)
        return await self.workers.run(self.queue, partial(call, *args, **kwargs))

    async def io(self, call: Callable[P, Out], *args: P.args, **kwargs: P.kwargs) -> Out:
        return await self.workers.run_unqueued(partial(call, *args, **kwargs))

    async def step(self, call: Callable[P, Out], *args: P.args, **kwargs: P.kwargs) -> Out:
        return await self.scheduler.step(partial(call, *args, **kwargs), kind_of(call))

    def join_batch(
        self,
        batch: Callable[[list[In]], Sequence[Out]],
        *,
        live: bool = False,
        stage_of: Callable[[In], Hashable] | None = None,
    ) -> AbstractContextManager[Callable[[In], Awaitable[Out]]]:
        return self.scheduler.join_batch(batch, live, stage_of)

    def borrow(
        self, model: str | Named, kind: type[Model] | None = None
    ) -> AbstractAsyncContextManager[Model]:
        spec = model if isinstance(model, ModelSpec) else catalogue.find(str(model))
        return self.models.borrow(replace(self, queue=None), spec)

    async def light_default(self, job: Job) -> str:
        return (await self.io(light_default, job, self.models.settings)).name

    async def fetch(self, repo: str, files: Sequence[str], name: str = "", size: int = 0) -> Path:
        from speech.hub import downloads

        if self.check_fetch:
            self.check_fetch(repo, files, name)
        revision = catalogue.revision_of(repo)
        if folder := await self.io(downloads.cached, repo, files, revision):
            return folder
        name = name or repo
        size = size or await self.io(downloads.download_size, repo, files)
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
            return await self.io(downloads.download, repo, files, report, revision)
        finally:
            stopped.set()
