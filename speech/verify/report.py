"""The report of `doctor --verify`: the machine, then each model's checks in order, and its verdict."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import psutil
import torch
from torch import nn

from speech.engine import Engine
from speech.engine.context import EngineContext
from speech.errors import ModelError
from speech.hub import downloads
from speech.layers.kernel_choice import kernel_choice
from speech.models.catalogue import GB, Entry
from speech.verify.checks import Check
from speech.verify.machine import anonymous, machine_facts
from speech.verify.trials import Follow, Trials

INSTRUMENTS = ("piper", "whisper")  # which speak to the model and listen to it


def models_needed(entries: Sequence[Entry]) -> list[str]:
    instruments = INSTRUMENTS if any(entry.job != "chat" for entry in entries) else ()
    return list(dict.fromkeys([*(entry.name for entry in entries), *instruments]))


class Report:
    """Iterating runs the checks and gives lines that are safe to publish. The last begins PASS or FAIL.

    `follow` gives a stream's events, and may show its progress meanwhile.
    """

    def __init__(self, engine: Engine, entries: Sequence[Entry], follow: Follow = iter) -> None:
        self.failed: list[Entry] = []
        self._engine, self._entries, self._follow = engine, entries, follow

    def __iter__(self) -> Iterator[str]:
        yield from map(_line, machine_facts())
        if len(self._entries) == 1:
            yield from self._of(self._entries[0])
            return
        for entry in self._entries:
            yield ""
            yield from self._of(entry)
            if entry.name not in INSTRUMENTS:  # or its memory would count toward the next one's
                self._engine.unload(entry.name)
        yield ""
        failed, count = ", ".join(entry.name for entry in self.failed), len(self._entries)
        yield f"FAIL: {len(self.failed)} of {count} models ({failed})" if failed else f"PASS: {count} models"

    def _of(self, entry: Entry) -> Iterator[str]:
        passed = True
        for check in _checks(self._engine, entry, self._follow):
            passed &= check.acceptable
            yield _line(check)
        if not passed:
            self.failed.append(entry)
        yield f"{'PASS' if passed else 'FAIL'}: {entry.title}"


def _line(check: Check) -> str:
    return str(replace(check, detail=anonymous(check.detail)))


def _checks(engine: Engine, entry: Entry, follow: Follow) -> Iterator[Check]:
    yield Check("Model", None, f"{entry.name}, {_origin(engine, entry)}")
    trials, stage = Trials(engine, entry, follow), "Load"
    for card in _cards_in_use():
        torch.cuda.reset_peak_memory_stats(card)
    try:
        yield trials.run(partial(_load, entry))
        stage = "Run"
        fit = engine.fit(entry.name)
        placement = (fit.device.name, entry.large and fit.dtype, fit.quantize)
        yield Check("Runs on", None, ", ".join(map(str, filter(None, placement))))
        yield from trials.run(partial(_own_checks, entry))
        yield from trials.of_its_job()
        yield from trials.run(partial(_kernels, entry))  # last, since a graph may be given up on the way
    except ModelError as error:
        yield Check(stage, False, str(error))
    yield Check("Memory", None, _memory())


def _origin(engine: Engine, entry: Entry) -> str:
    if engine.settings.of(entry.name).folder:
        return "from a folder"
    if not entry.repo:
        return f"made of {', '.join(entry.parts)}"
    folder = downloads.cached(entry.repo, entry.files, entry.revision)
    return f"{entry.repo} at {folder.name[:8]}" if folder else entry.repo


async def _load(entry: Entry, context: EngineContext) -> Check:
    started = time.perf_counter()
    for name in (entry.name, *entry.parts):
        async with context.borrow(name):
            pass
    return Check("Load", True, f"in {time.perf_counter() - started:.1f} s")


async def _kernels(entry: Entry, context: EngineContext) -> list[Check]:
    """The path that each network of a large model chose when it loaded, and why."""
    async with context.borrow(entry.name) as model:
        networks = _networks(model, set()) if entry.large else ()
        choices = {type(network).__name__: kernel_choice(network) for network in networks}
        fallbacks = [runner.fallback for runner in getattr(model, "runners", ()) if runner.fallback]
    return [
        *(Check("Kernels", None, f"{name} runs on {choice}") for name, choice in choices.items()),
        *(Check("CUDA graphs", None, f"given up by {fallback}") for fallback in fallbacks),
    ]


def _networks(holder: object, seen: set[int]) -> Iterator[nn.Module]:
    seen.add(id(holder))
    if isinstance(holder, nn.Module):
        yield from (network for network in holder.modules() if hasattr(network, "_kernel_choice"))
    elif type(holder).__module__.startswith("speech."):
        for part in getattr(holder, "__dict__", {}).values():
            yield from () if id(part) in seen else _networks(part, seen)


async def _own_checks(entry: Entry, context: EngineContext) -> list[Check]:
    """Those in `speech/verify` under the name of the model's package, if there are any."""
    module = f"speech.verify.{entry.loader.partition(':')[0].split('.')[2]}"
    if find_spec(module) is None:
        return []
    async with context.borrow(entry.name) as model:
        return await import_module(module).checks(context, model, await context.models.folder(context, entry))


def _cards_in_use() -> list[int]:
    cards = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    return [card for card in cards if torch.cuda.max_memory_reserved(card)]


def _memory() -> str:
    text = f"{psutil.Process().memory_info().rss / GB:.1f} GB in use by the whole app"
    if peak := sum(map(torch.cuda.max_memory_reserved, _cards_in_use())):
        text += f", and {peak / GB:.1f} GB at most on the GPU"
    return text
