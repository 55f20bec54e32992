"""`doctor --verify`: whether a model's weights load, and do what the real ones do."""

import time
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import psutil

from speech.cli.common import Asking
from speech.cli.trials import TRIALS, run
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.errors import ModelError
from speech.models.catalogue import GB, Entry
from speech.verify.checks import Check

INSTRUMENTS = ("piper", "whisper")  # which speak to the model and listen to it


def verify(engine: Engine, entry: Entry, consent: bool) -> bool:
    """Print each check and the verdict. A model that cannot be downloaded has none: that raises."""
    for name in (entry.name, *(() if entry.job == "chat" else INSTRUMENTS)):
        for _ in Asking(partial(_download, engine, name, consent)):
            pass
    passed = True
    for check in _checks(engine, entry):
        mark = "pass" if check.passed else "FAIL" if check.decisive else "differs"
        _show(mark, check.name, check.detail + ("" if check.decisive else " (unconfirmed)"))
        passed &= check.passed or not check.decisive
    _show("", "Memory", _memory())
    print(f"{'PASS' if passed else 'FAIL'}: {entry.title}")
    return passed


def _download(engine: Engine, name: str, consent: bool, agreed: bool) -> Stream:
    return engine.download(name, consent or agreed)


def _checks(engine: Engine, entry: Entry) -> Iterator[Check]:
    stage = "Load"
    try:
        yield run(engine, partial(_load, entry))
        stage = "Run"
        yield from run(engine, partial(_own_checks, entry))
        trial = TRIALS[entry.job](engine, entry)
        yield from trial.checks
        _show("", "Speed", trial.speed)
    except ModelError as error:
        yield Check(stage, False, str(error))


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


def _show(mark: str, name: str, detail: str) -> None:
    print(f"{mark:<9}{name}: {detail}", flush=True)
