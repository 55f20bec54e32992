"""What the engine asks of torch and the machine. Torch is imported on first use, since that takes seconds."""

import gc
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import psutil

from speech.engine.fit import memory_needed
from speech.engine.settings import Settings
from speech.models import catalogue
from speech.models.catalogue import Entry, Job
from speech.runtime import heap


def on_zero_gpu() -> bool:
    """On such a Space torch claims to have a GPU, but the engine's thread never gets it."""
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "true")


def usable(settings: Settings) -> Settings:
    """The settings, with every model on the CPU if the GPU is only a pretence."""
    if not on_zero_gpu():
        return settings
    names = {*catalogue.CATALOGUE, *settings.models, *settings.defaults.values()}
    return replace(settings, models={name: replace(settings.of(name), device="cpu") for name in names})


@cache
def gpu_memory() -> int:
    """Of the first CUDA device, or 0."""
    import torch

    has_gpu = not on_zero_gpu() and torch.cuda.is_available()
    return torch.cuda.get_device_properties(0).total_memory if has_gpu else 0


def default_model(job: Job) -> Entry:
    """The job's large model on a GPU that can hold it in 8 bits or more, and else its light one."""
    entries = catalogue.entries(job)
    return next(
        entry for entry in entries if not entry.large or memory_needed(entry, 2, "int8") <= gpu_memory()
    )


def free_memory(device: str) -> int:
    if not device.startswith("cuda"):
        return psutil.virtual_memory().available
    import torch

    return (
        torch.cuda.mem_get_info(device)[0]
        + torch.cuda.memory_reserved(device)
        - torch.cuda.memory_allocated(device)
    )


def settle_memory() -> None:
    """Keep the collector away from all that exists now: a pass over it takes longer than a frame."""
    heap.trim()
    gc.freeze()


def release_memory() -> None:
    import torch

    gc.unfreeze()
    gc.collect()
    settle_memory()
    torch.cuda.empty_cache()


def execute(batch: Callable[[list[Any]], Sequence[Any]], items: list[Any]) -> Sequence[Any]:
    """Run a step to its end, so that the time it took is its own and not the next step's."""
    import torch

    with torch.no_grad():
        results = batch(items)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return results
