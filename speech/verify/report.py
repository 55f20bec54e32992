"""All the checks of one model, in order."""

import time
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import psutil
import torch
from torch import nn

from speech.engine import Engine
from speech.engine.context import EngineContext
from speech.errors import ModelError
from speech.layers.kernel_choice import kernel_choice
from speech.models.catalogue import GB, Entry
from speech.verify.checks import Check
from speech.verify.trials import Follow, Trials

INSTRUMENTS = ("piper", "whisper")  # which speak to the model and listen to it


def models_needed(entry: Entry) -> tuple[str, ...]:
    return (entry.name, *(() if entry.job == "chat" else INSTRUMENTS))


def checks(engine: Engine, entry: Entry, follow: Follow = iter) -> Iterator[Check]:
    """`follow` gives a stream's events, and may show its progress meanwhile."""
    trials, stage = Trials(engine, entry, follow), "Load"
    try:
        yield trials.run(partial(_load, entry))
        stage = "Run"
        yield from trials.run(partial(_kernels, entry))
        yield from trials.run(partial(_own_checks, entry))
        yield from trials.of_its_job()
    except ModelError as error:
        yield Check(stage, False, str(error))
    yield Check("Memory", None, _memory())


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


def _memory() -> str:
    text = f"{psutil.Process().memory_info().rss / GB:.1f} GB in use by the whole app"
    if torch.cuda.is_initialized():
        peak = sum(map(torch.cuda.max_memory_reserved, range(torch.cuda.device_count())))
        text += f", and {peak / GB:.1f} GB at most on the GPU"
    return text
