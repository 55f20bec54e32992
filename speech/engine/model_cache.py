"""Which models are in memory. They load on first use, and idle ones leave when room is needed."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speech.engine import hardware
from speech.engine.context import EngineContext
from speech.engine.fit import Fit, best_fit
from speech.engine.settings import Settings
from speech.errors import BusyError, ConsentError, ModelError
from speech.events import Notice, Progress
from speech.models.catalogue import Entry

if TYPE_CHECKING:
    from speech.layers.placement import Placement


@dataclass
class _Resident:
    loading: asyncio.Task[Any]  # its result is the model
    device: str
    memory: int  # as estimated
    users: int = 0
    last_used: float = 0.0


class ModelCache:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._residents: dict[str, _Resident] = {}

    def models(self) -> dict[str, Any]:
        """Those in memory, by name. Safe to ask from any thread."""
        tasks = {name: resident.loading for name, resident in self._residents.copy().items()}
        return {
            name: task.result()
            for name, task in tasks.items()
            if task.done() and not task.cancelled() and not task.exception()
        }

    @asynccontextmanager
    async def borrow(self, context: EngineContext, entry: Entry) -> AsyncIterator[Any]:
        if entry.name not in self._residents:
            await self._begin_loading(context, entry)
        resident = self._residents[entry.name]
        resident.users += 1
        try:
            if entry.repo and not resident.loading.done():
                await context.emit(Progress(f"Loading {entry.title}"))
            # Loading goes on if this stream leaves: another may be waiting, or the user may come back.
            yield await asyncio.shield(resident.loading)
        finally:
            resident.users -= 1
            resident.last_used = time.monotonic()

    async def folder(self, context: EngineContext, entry: Entry) -> Path:
        """Where the model's files are, once they are there."""
        if folder := self.settings.of(entry.name).folder:
            if not await context.work(folder.is_dir):
                raise ModelError(f"The folder given for {entry.name}, {folder}, does not exist.")
            return folder
        if not entry.repo:
            return Path()
        try:
            return await context.fetch(entry.repo, entry.files, entry.name, entry.download_bytes)
        except ConsentError as error:
            fit = str(await context.work(self.fit, entry))
            raise ConsentError(error.model, error.size, fit) from None

    def fit(self, entry: Entry) -> Fit:
        """How the model would fit now, if need be in the place of the idle ones. Blocks."""
        chosen, placement = self.settings.of(entry.name), self._placement(entry)
        device = _device_of(entry, placement)
        available = hardware.free_memory(device) + sum(idle.memory for idle in self._idle(device).values())
        scale = 1.0
        if entry.large and chosen.folder:
            files = (chosen.folder / name for name in entry.files)
            scale = sum(file.stat().st_size for file in files if file.exists()) / entry.download_bytes
        return best_fit(entry, available, placement.dtype.itemsize, chosen.quantize, scale)

    async def unload(self, context: EngineContext, name: str) -> None:
        if name in self._residents:
            if name not in self._idle(self._residents[name].device):
                raise BusyError(f"{name} is in use. Try again when its streams have ended.")
            del self._residents[name]
            await context.step(hardware.release_memory)

    def _idle(self, device: str) -> dict[str, _Resident]:
        return {
            name: resident
            for name, resident in list(self._residents.items())
            if resident.device == device and resident.loading.done() and not resident.users
        }

    def _placement(self, entry: Entry) -> Placement:
        from speech.layers.placement import Placement

        chosen = self.settings.of(entry.name)
        placement = Placement.choose(chosen.device, chosen.dtype, chosen.cache_dtype)
        return replace(placement, slots=chosen.slots, window=chosen.window, kernels=chosen.kernels)

    async def _begin_loading(self, context: EngineContext, entry: Entry) -> None:
        placement = await context.work(self._placement, entry)
        folder = await self.folder(context, entry)
        fit = await context.work(self.fit, entry)
        if entry.name in self._residents:  # another stream got here first
            return
        if entry.large and not self.settings.of(entry.name).quantize:
            if not fit.fits:
                raise ModelError(
                    f"{entry.title} cannot be loaded. {fit} Free some, or choose a lighter model."
                )
            if fit.quantize:
                context.events.offer(Notice(f"{entry.title} is quantised. {fit}", "quantized", warning=False))
        loading = asyncio.create_task(self._load(context, entry, folder, placement, fit))
        self._residents[entry.name] = _Resident(loading, _device_of(entry, placement), fit.needed)

        def forget_failure(task: asyncio.Task[Any]) -> None:
            if task.cancelled() or task.exception():
                del self._residents[entry.name]

        loading.add_done_callback(forget_failure)

    async def _load(
        self, context: EngineContext, entry: Entry, folder: Path, placement: Placement, fit: Fit
    ) -> Any:
        module, _, function = entry.loader.partition(":")
        loader = getattr(await context.work(import_module, module), function)
        await self._make_room(context, fit.needed, _device_of(entry, placement))
        placement = replace(placement, quantize=fit.quantize)
        if placement.device.type != "cpu":
            placement = replace(
                placement, run=partial(_step_from_worker, context, asyncio.get_running_loop())
            )
        model = await loader(context, folder, placement)
        hardware.settle_memory()
        return model

    async def _make_room(self, context: EngineContext, needed: int, device: str) -> None:
        while hardware.free_memory(device) < needed and self._idle(device):
            _, oldest = min((resident.last_used, name) for name, resident in self._idle(device).items())
            await self.unload(context, oldest)


def _device_of(entry: Entry, placement: Placement) -> str:
    return str(placement.device) if entry.large else "cpu"


def _step_from_worker(
    context: EngineContext, loop: asyncio.AbstractEventLoop, call: Callable[[], Any]
) -> Any:
    return asyncio.run_coroutine_threadsafe(context.step(call), loop).result()
