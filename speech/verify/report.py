"""All the checks of one model, in order."""

import time
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import psutil

from speech.engine import Engine
from speech.engine.context import EngineContext
from speech.errors import ModelError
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


async def _own_checks(entry: Entry, context: EngineContext) -> list[Check]:
    """Those in `speech/verify` under the name of the model's package, if there are any."""
    module = f"speech.verify.{entry.loader.partition(':')[0].split('.')[2]}"
    if find_spec(module) is None:
        return []
    async with context.borrow(entry.name) as model:
        return await import_module(module).checks(context, model, await context.models.folder(context, entry))


def _memory() -> str:
    import torch

    text = f"{psutil.Process().memory_info().rss / GB:.1f} GB in use by the whole app"
    if torch.cuda.is_initialized():
        peak = sum(map(torch.cuda.max_memory_reserved, range(torch.cuda.device_count())))
        text += f", and {peak / GB:.1f} GB at most on the GPU"
    return text
