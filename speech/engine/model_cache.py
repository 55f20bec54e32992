"""Which models are in memory. They load on first use, and idle ones leave when room is needed."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from speech.engine import hardware
from speech.engine.fit import Fit, Settings, candidates, plan
from speech.errors import BusyError, ConsentError, ModelError
from speech.events import Notice, Progress
from speech.models.spec import ModelSpec
from speech.runtime import heap
from speech.runtime.capture import capture_graphs, capture_when_idle
from speech.runtime.context import Context

REPORT_SECONDS = 0.25
INT4_WARNING = "With int4 weights, speech can be incoherent and quiet audio can go unheard. Prefer int8."


@dataclass
class _Cached:
    loading: asyncio.Task[Any]  # its result is the model
    fit: Fit  # as it was loaded
    progress: Progress
    capturing: asyncio.Task[None] | None = None  # its remaining CUDA graphs
    users: int = 0
    last_used: float = 0.0

    def stop_capturing(self) -> None:
        if self.capturing:
            self.capturing.cancel()


class ModelCache:
    def __init__(self, settings: Settings, call_runs: Callable[[], bool]) -> None:
        self.settings, self._call_runs = settings, call_runs
        self._cached: dict[str, _Cached] = {}
        # Large models load one at a time, so that each sees what memory the last one left. Light ones do
        # not queue, so a loader may borrow them.
        self._loading = asyncio.Lock()

    def models(self) -> dict[str, Any]:
        """Those in memory, by name. Safe to ask from any thread."""
        tasks = {name: cached.loading for name, cached in self._cached.copy().items()}
        return {
            name: task.result()
            for name, task in tasks.items()
            if task.done() and not task.cancelled() and not task.exception()
        }

    @asynccontextmanager
    async def borrow(self, context: Context, spec: ModelSpec) -> AsyncIterator[Any]:
        if spec.name not in self._cached:
            await self._begin_loading(context, spec)
        cached, outer_card = self._cached[spec.name], hardware.current_card.get()
        cached.users += 1
        try:
            waits, shown = not cached.loading.done(), None
            # Loading goes on if this stream leaves: another may be waiting, or the user may come back.
            while not cached.loading.done():
                if spec.repo and cached.progress != shown:
                    await context.emit(shown := cached.progress)
                await asyncio.wait([cached.loading], timeout=REPORT_SECONDS)
            model = cached.loading.result()
            if spec.large:
                hardware.current_card.set(cached.fit.device.index)
                for notice in self._notices(spec, cached.fit) if waits else ():
                    await context.emit(notice)
            yield model
        finally:
            hardware.current_card.set(outer_card)
            cached.users -= 1
            cached.last_used = time.monotonic()

    async def folder(self, context: Context, spec: ModelSpec) -> Path:
        """Where the model's files are, once they are there."""
        if folder := self.settings.of(spec.name).folder:
            if not await context.work(folder.is_dir):
                raise ModelError(f"The folder given for {spec.name}, {folder}, does not exist.")
            return folder
        if not spec.repo:
            return Path()
        try:
            return await context.fetch(spec.repo, spec.files, spec.name, spec.download_bytes)
        except ConsentError as error:
            fit = str(await context.work(self.fit, spec))
            raise ConsentError(spec.name, error.size, spec.title, fit) from None

    def fit(self, spec: ModelSpec) -> Fit:
        """How the model runs, or would now, if need be in the place of the idle ones. Blocks."""
        if (cached := self._cached.get(spec.name)) and cached.loading.done():
            return cached.fit
        chosen = self.settings.of(spec.name)
        device = hardware.find(chosen.device if spec.large else "cpu").name
        available = hardware.free_memory(device) + sum(
            idle.fit.needed for idle in self._idle(device).values()
        )
        fits, planned = candidates(spec, chosen, available), plan(spec, self.settings).get(spec.name)
        return next((fit for fit in fits if planned and fit.needed <= planned), fits[0])

    async def unload(self, context: Context, name: str) -> None:
        if name in self._cached:
            if name not in self._idle(self._cached[name].fit.device.name):
                raise BusyError(f"{name} is in use. Try again when its streams have ended.")
            self._cached[name].stop_capturing()
            hardware.current_card.set(self._cached.pop(name).fit.device.index)
            await context.step(hardware.release_memory)
            await heap.trim()

    def _idle(self, device: str) -> dict[str, _Cached]:
        return {
            name: cached
            for name, cached in self._cached.copy().items()
            if cached.fit.device.name == device and cached.loading.done() and not cached.users
        }

    def _notices(self, spec: ModelSpec, fit: Fit) -> Iterator[Notice]:
        chosen = self.settings.of(spec.name)
        if fit.quantize == "int4":
            yield Notice(INT4_WARNING, "quantized")
        elif fit.quantize and not chosen.quantize:
            text = f"{spec.title} is quantised to int8, to save memory or time."
            yield Notice(text, "quantized", warning=False)
        if fit.device.index >= 0 and not fit.keeps_up:
            yield Notice(
                f"{spec.title} is too slow for live use on {fit.device.title} as it is now.", "too_slow"
            )
        if chosen.dtype not in (None, "auto", fit.dtype):
            yield Notice(f"{spec.title} fails in {chosen.dtype} here, so it runs in {fit.dtype}.", "dtype")

    async def _begin_loading(self, context: Context, spec: ModelSpec) -> None:
        fit = await context.work(self.fit, spec)
        if not fit.device.supported:
            raise ModelError(f"This build of torch has no code for {fit.device.title}. Choose a light model.")
        if fit.quantize == "int4" and not fit.device.bfloat16:
            raise ModelError(f"int4 weights need bfloat16, which {fit.device.title} lacks. Choose int8.")
        folder = await self.folder(context, spec)
        if spec.name in self._cached:  # another stream got here first
            return
        loading = asyncio.create_task(self._load(context, spec, folder))
        self._cached[spec.name] = _Cached(loading, fit, Progress(f"Loading {spec.title}"))

        def forget_failure(task: asyncio.Task[Any]) -> None:
            if task.cancelled() or task.exception():
                del self._cached[spec.name]

        loading.add_done_callback(forget_failure)

    async def _load(self, context: Context, spec: ModelSpec, folder: Path) -> Any:
        from speech.layers.placement import Placement  # `fit` has imported it on a worker

        module, _, function = spec.loader.partition(":")
        loader = getattr(await context.work(import_module, module), function)
        chosen, loop = self.settings.of(spec.name), asyncio.get_running_loop()
        device = hardware.find(chosen.device)

        def step_from_worker(call: Callable[[], Any]) -> Any:
            hardware.current_card.set(device.index)
            return asyncio.run_coroutine_threadsafe(context.step(call), loop).result()

        def report(stage: str, fraction: float | None = None) -> None:
            self._cached[spec.name].progress = Progress(f"Loading {spec.title}: {stage}", fraction)

        async with self._loading if spec.large else nullcontext():
            fit = self._cached[spec.name].fit = await context.work(self.fit, spec)
            if spec.large and not chosen.quantize and not fit.fits:
                raise ModelError(
                    f"{spec.title} cannot be loaded. {fit} Free some, or choose a lighter model."
                )
            planned = await context.work(plan, spec, self.settings)
            await self._make_room(context, fit)
            placement = replace(
                Placement.choose(device.name, fit.dtype, chosen.cache_dtype),
                slots=chosen.slots,
                quantize=fit.quantize,
                window=chosen.window,
                kernels=chosen.kernels,
                report=report,
                reserved=sum(planned[name] for name in planned.keys() - {spec.name, *self.models()}),
            )
            if device.name != "cpu":
                placement = replace(placement, run=step_from_worker)
            hardware.current_card.set(fit.device.index)
            free = hardware.free_memory(fit.device.name)
            model = await loader(context, folder, placement)
            if any(runner.backend for runner in getattr(model, "runners", ())):
                report("capturing CUDA graphs")
                await self._capture(context, self._cached[spec.name], model.runners)
            if fit.device.index >= 0:  # with all its slots, which is what unloading it frees
                used = max(fit.needed, free - hardware.free_memory(device.name))
                self._cached[spec.name].fit = replace(fit, needed=used, available=max(used, fit.available))
        heap.freeze()
        await heap.trim()
        return model

    async def _capture(self, context: Context, cached: _Cached, runners: Sequence[Any]) -> None:
        """A lone stream's graphs now, unless a call runs, and the others when the model is idle too."""
        await capture_graphs(context, runners, lambda: not self._call_runs(), essential=True)
        rest = capture_when_idle(context, runners, lambda: not (cached.users or self._call_runs()))
        cached.capturing = asyncio.create_task(rest)

    async def _make_room(self, context: Context, fit: Fit) -> None:
        while hardware.free_memory(fit.device.name) < fit.needed and (idle := self._idle(fit.device.name)):
            oldest = min(idle, key=lambda name: idle[name].last_used)
            idle.clear()  # or this would keep the model in memory
            await self.unload(context, oldest)
