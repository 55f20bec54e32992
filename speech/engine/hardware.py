"""What the engine asks of torch and its devices. Torch is imported on first use, since that takes seconds."""

import gc
import os
import re
import timeit
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from speech.runtime import heap, machine

CPU_BANDWIDTH = 40e9  # bytes a second, of two channels of DDR4
current_card = ContextVar("current_card", default=-1)  # the CUDA index that a stream's steps run under


@dataclass(frozen=True)
class Device:
    name: str  # torch's: "cpu", "mps" or "cuda:1"
    title: str
    memory: int
    index: int = -1  # of a CUDA device
    bfloat16: bool = True  # is not emulated
    supported: bool = True  # this build of torch has code for it
    rated_bandwidth: float = 0  # bytes a second; 0 if the driver's figure cannot be trusted

    @cached_property
    def bandwidth(self) -> float:
        return self.rated_bandwidth or _measure_bandwidth(self.name)

    @cached_property
    def without_kernels(self) -> str | None:
        """Why Triton's kernels cannot run on it, if they cannot."""
        import torch

        from speech.layers.kernel_choice import kernel_support

        support = kernel_support(torch.device(self.name))
        return None if support.used else support.reason


def on_zero_gpu() -> bool:
    """On such a Space torch claims to have a GPU, but the engine's thread never gets it."""
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "true")


@cache
def cards() -> list[Device]:
    import torch

    present = not on_zero_gpu() and torch.cuda.is_available()
    return [_card(index) for index in range(torch.cuda.device_count() if present else 0)]


@cache
def find(name: str | None) -> Device:
    """By a user's word. By default the largest card that torch has code for, else MPS, else the CPU."""
    import torch

    from speech.layers.placement import Placement

    if name in (None, "auto"):
        other = "mps" if torch.backends.mps.is_available() else "cpu"
        usable = [card for card in cards() if card.supported]
        return max(usable, key=lambda card: card.memory) if usable else find(other)
    device = Placement.choose(name).device
    if device.type == "cuda":
        return cards()[device.index or 0]
    if device.type == "mps":
        return Device("mps", "Apple's GPU", torch.mps.recommended_max_memory())
    return Device(device.type, "the CPU", machine.memory()[1], rated_bandwidth=CPU_BANDWIDTH)


def _card(index: int) -> Device:
    import torch

    card, built, rated = torch.cuda.get_device_properties(index), torch.cuda.get_arch_list(), 0
    if torch.version.hip:
        chip = card.gcnArchName.partition(":")[0]
        bfloat16, supported = not chip.startswith(("gfx900", "gfx906", "gfx10")), chip in built
    else:
        # Machine code (sm) runs on later cards of its generation, and PTX (compute) on any later card.
        bfloat16, supported = card.major >= 8, False
        for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(built)):
            earlier = (int(major), int(minor)) <= (card.major, card.minor)
            supported |= earlier and (kind == "compute" or int(major) == card.major)
        if not card.is_integrated:  # the clock is in kHz, with two transfers a cycle
            rated = getattr(card, "memory_clock_rate", 0) * 2000 * getattr(card, "memory_bus_width", 0) // 8
    return Device(f"cuda:{index}", card.name, card.total_memory, index, bfloat16, supported, rated)


def _measure_bandwidth(device: str) -> float:
    import torch

    block = torch.ones(2**26, device=device)  # larger than any cache
    return block.nbytes / min(timeit.repeat(lambda: block.sum().item(), number=1, repeat=5))


def free_memory(device: str) -> int:
    if not device.startswith("cuda"):
        return machine.memory()[0]
    from speech.layers.placement import free_gpu_memory

    return free_gpu_memory(device)


def usable_memory(card: str) -> int:
    """What is free, and what this process holds already."""
    import torch

    return free_memory(card) + torch.cuda.memory_allocated(card)


def release_memory() -> None:
    import torch

    heap.unfreeze()
    gc.collect()
    heap.freeze()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


def execute(batch: Callable[[list[Any]], Sequence[Any]], items: list[Any]) -> Sequence[Any]:
    """Run a step to its end, so that the time it took is its own and not the next step's."""
    import torch

    with torch.no_grad(), torch.cuda.device(card := current_card.get()):
        results = batch(items)
    if card >= 0:
        torch.cuda.synchronize(card)
    return results
