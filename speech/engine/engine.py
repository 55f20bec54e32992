"""The engine: one thread with an event loop, on which every stream is a coroutine."""

import asyncio
import gc
import threading
from collections.abc import Awaitable, Callable
from typing import Self

from speech.engine import hardware
from speech.engine.admission import Activity, Admission
from speech.engine.context import EngineContext
from speech.engine.fit import Fit, Settings, announced_default, downloaded, plan
from speech.engine.intake import Microphone
from speech.engine.metrics import Load, Metrics
from speech.engine.model_cache import ModelCache
from speech.engine.scheduler import Scheduler
from speech.engine.stream import Stream
from speech.engine.workers import Workers, count_slots
from speech.errors import AntiphonError
from speech.models import catalogue
from speech.models.spec import Job, ModelSpec
from speech.runtime import heap
from speech.runtime.context import Out

TIDY_SECONDS = 3.0  # after a stream's end, by when its caller has let go of it too


class Engine:
    """Starts at once and loads nothing until it is needed. Safe to use from any thread."""

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self.settings = settings.on_cpu() if hardware.on_zero_gpu() else settings
        self._loop = asyncio.new_event_loop()
        self.metrics = Metrics(self._load)
        self._scheduler = Scheduler(hardware.execute, metrics=self.metrics)
        self._admission = Admission(self.settings.capacity or count_slots(), self.metrics)
        self._workers = Workers(count_slots(), self.metrics, self._admission.load)
        self._models = ModelCache(self.settings, self._admission.call_runs)
        self._streams: set[asyncio.Task[None]] = set()  # the loop itself holds tasks only weakly
        self._stream_ended = asyncio.Event()
        self._closing = asyncio.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._main, name="antiphon-engine", daemon=True)
        self._thread.start()

    def default(self, job: Job) -> ModelSpec:
        return announced_default(job, self.settings)

    def choose(self, job: Job, model: str | None) -> ModelSpec:
        """The model of this name, or else the default. Finding that may import torch."""
        return catalogue.find(model, job) if model else self.default(job)

    def loaded(self) -> list[str]:
        return list(self._models.models())

    def fit(self, model: str) -> Fit:
        """How a model runs, or would if it were loaded now."""
        return self._models.fit(catalogue.find(model))

    def unload(self, model: str) -> None:
        """Raises `BusyError` while a stream uses it."""
        self.run(lambda context: self._models.unload(context, catalogue.find(model).name)).result()

    def download(self, model: str, consent: bool = False) -> Stream[None]:
        """Fetch a model and its parts without loading them."""
        spec = catalogue.find(model)

        async def job(context: EngineContext) -> None:
            for name in (spec.name, *spec.parts):
                await self._models.folder(context, catalogue.find(name))
            for extra in () if self.settings.of(spec.name).folder else spec.extra_files:
                await context.fetch(extra.repo, extra.files, spec.name)

        return self.run(job, consent)

    def preload(self) -> Stream[None]:
        """Load the downloaded defaults that share a card, so that no load falls into a running call."""

        def planned() -> list[ModelSpec]:
            specs = [self.default(job) for job in self.settings.jobs]
            on_cards = [spec for spec in specs if spec.large and self.fit(spec.name).device.index >= 0]
            ready = [spec for spec in on_cards if downloaded(spec, self.settings)]
            return [spec for spec in ready if spec is ready[0] or plan(spec, self.settings)]

        async def job(context: EngineContext) -> None:
            for spec in await context.io(planned):
                async with context.borrow(spec, object):
                    pass

        return self.run(job)

    def run(
        self,
        job: Callable[[EngineContext], Awaitable[Out]],
        consent: bool = False,
        microphone: Microphone | None = None,
        so_far: Callable[[], Out] | None = None,
        fairness_key: tuple[str, ...] = (),
    ) -> Stream[Out]:
        """Start a coroutine as a stream.

        `consent` is to a large download, `microphone` takes what the stream is sent, and so makes it live.
        `so_far` gives the result of a job that does not reach its end.
        Worker time is fair-queued by each part of `fairness_key` in turn, such as an address and a visitor.
        """
        if self._closed:
            raise AntiphonError("The engine has been closed.")
        activity = Activity(microphone is not None, lossless=bool(microphone and microphone.lossless))
        stream = Stream(self._loop, microphone, so_far, activity.touch)

        def start() -> None:
            queue = self._workers.queue_state(activity.live, fairness_key, activity.timed)
            shared = (self._scheduler, self._workers, self._admission, self._models)
            context = EngineContext(*shared, stream.events, activity, queue, consent)
            task = stream.start(lambda: context.run(job))
            self._streams.add(task)
            task.add_done_callback(self._streams.discard)
            task.add_done_callback(lambda _: self._stream_ended.set())

        self._loop.call_soon_threadsafe(start)
        return stream

    def close(self) -> None:
        """Cancel every stream and stop the thread."""
        if not self._closed:
            self._closed = True
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()
            heap.unfreeze()  # so that the models can be collected

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _load(self) -> Load:
        queued = self._scheduler.queued(), self._workers.queued()
        live = self._admission.load() / self._admission.capacity
        return Load(len(self._streams), *queued, live, self._models.models())

    def _main(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())
        self._workers.close()

    async def _serve(self) -> None:
        scheduling = asyncio.create_task(self._scheduler.run())
        tidying = asyncio.create_task(self._tidy())
        await self._closing.wait()
        tidying.cancel()
        # The scheduler outlives the streams, whose clean-up may still need a step.
        while others := asyncio.all_tasks() - {scheduling, asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others)
        scheduling.cancel()

    async def _tidy(self) -> None:
        """Task groups and PyAV leave cycles, which hold caches and threads. Python seldom looks for them."""
        while await self._stream_ended.wait():
            await asyncio.sleep(TIDY_SECONDS)
            self._stream_ended.clear()
            if heap.claimed or not self._streams:  # a pass is quick only with the models frozen out of it
                gc.collect()
            if not self._streams:
                await heap.trim()
