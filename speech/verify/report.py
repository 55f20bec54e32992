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
from speech.models.catalogue import GB
from speech.models.spec import ModelSpec
from speech.verify.checks import Check
from speech.verify.machine import anonymous, machine_facts
from speech.verify.trials import Follow, Trials

INSTRUMENTS = ("piper", "whisper")  # which speak to the model and listen to it


def models_needed(specs: Sequence[ModelSpec]) -> list[str]:
    instruments = INSTRUMENTS if any(spec.job != "chat" for spec in specs) else ()
    return list(dict.fromkeys([*(spec.name for spec in specs), *instruments]))


class Report:
    """Iterating runs the checks and gives lines that are safe to publish. The last begins PASS or FAIL.

    `follow` gives a stream's events, and may show its progress meanwhile.
    """

    def __init__(self, engine: Engine, specs: Sequence[ModelSpec], follow: Follow = iter) -> None:
        self.failed: list[ModelSpec] = []
        self._engine, self._specs, self._follow = engine, specs, follow

    def __iter__(self) -> Iterator[str]:
        yield from map(_line, machine_facts())
        if len(self._specs) == 1:
            yield from self._of(self._specs[0])
            return
        for spec in self._specs:
            yield ""
            yield from self._of(spec)
            if spec.name not in INSTRUMENTS:  # or its memory would count toward the next one's
                self._engine.unload(spec.name)
        yield ""
        failed, count = ", ".join(spec.name for spec in self.failed), len(self._specs)
        yield f"FAIL: {len(self.failed)} of {count} models ({failed})" if failed else f"PASS: {count} models"

    def _of(self, spec: ModelSpec) -> Iterator[str]:
        passed = True
        for check in _checks(self._engine, spec, self._follow):
            passed &= check.acceptable
            yield _line(check)
        if not passed:
            self.failed.append(spec)
        yield f"{'PASS' if passed else 'FAIL'}: {spec.title}"


def _line(check: Check) -> str:
    return str(replace(check, detail=anonymous(check.detail)))


def _checks(engine: Engine, spec: ModelSpec, follow: Follow) -> Iterator[Check]:
    yield Check("Model", None, f"{spec.name}, {_origin(engine, spec)}")
    trials, stage = Trials(engine, spec, follow), "Load"
    for card in _cards_in_use():
        torch.cuda.reset_peak_memory_stats(card)
    try:
        yield trials.run(partial(_load, spec))
        stage = "Run"
        fit = engine.fit(spec.name)
        placement = (fit.device.name, spec.large and fit.dtype, fit.quantize)
        yield Check("Runs on", None, ", ".join(map(str, filter(None, placement))))
        yield from trials.run(partial(_own_checks, spec))
        yield from trials.of_its_job()
        yield from trials.run(partial(_kernels, spec))  # last, since a graph may be given up on the way
    except ModelError as error:
        yield Check(stage, False, str(error))
    yield Check("Memory", None, _memory())


def _origin(engine: Engine, spec: ModelSpec) -> str:
    if engine.settings.of(spec.name).folder:
        return "from a folder"
    if not spec.repo:
        return f"made of {', '.join(spec.parts)}"
    folder = downloads.cached(spec.repo, spec.files, spec.revision)
    return f"{spec.repo} at {folder.name[:8]}" if folder else spec.repo


async def _load(spec: ModelSpec, context: EngineContext) -> Check:
    started = time.perf_counter()
    for name in (spec.name, *spec.parts) if spec.loader else spec.parts:
        async with context.borrow(name, object):
            pass
    return Check("Load", True, f"in {time.perf_counter() - started:.1f} s")


async def _kernels(spec: ModelSpec, context: EngineContext) -> list[Check]:
    """The path that each network of a large model chose when it loaded, and why."""
    if not spec.loader:
        return []
    async with context.borrow(spec, object) as model:
        networks = _networks(model, set()) if spec.large else ()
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


async def _own_checks(spec: ModelSpec, context: EngineContext) -> list[Check]:
    """Those in `speech/verify` under the name of the model's package, if there are any."""
    module = spec.loader and f"speech.verify.{spec.loader.partition(':')[0].split('.')[2]}"
    if not module or find_spec(module) is None:
        return []
    async with context.borrow(spec, object) as model:
        return await import_module(module).checks(context, model, await context.models.folder(context, spec))


def _cards_in_use() -> list[int]:
    cards = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    return [card for card in cards if torch.cuda.max_memory_reserved(card)]


def _memory() -> str:
    text = f"{psutil.Process().memory_info().rss / GB:.1f} GB in use by the whole app"
    if peak := sum(map(torch.cuda.max_memory_reserved, _cards_in_use())):
        text += f", and {peak / GB:.1f} GB at most on the GPU"
    return text
