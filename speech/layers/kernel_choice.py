"""Decides at load whether a network runs on the Triton kernels or on plain torch."""

import importlib.util
import os
import shutil
import sysconfig
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from speech.layers.graphs import CudaGraphs
from speech.layers.placement import Placement

MIN_CAPABILITY = (8, 0)  # below it Triton uses no tensor cores
TOLERANCE = 0.05  # of the output's norm: several times what bfloat16 and a float8 cache round away
TIMED_REPLAYS = 20

Trial: TypeAlias = Callable[[], Tensor]  # a repeatable step of one layer, on whichever path is switched on
TrialBuilder: TypeAlias = Callable[[Placement], Trial]


@dataclass(frozen=True)
class KernelChoice:
    used: bool
    reason: str

    def __str__(self) -> str:
        return f"{'Triton kernels' if self.used else 'plain torch'}: {self.reason}"


class Fusable(nn.Module):
    """A layer that has a path through the kernels."""

    fused = False

    def trials(self) -> Iterator[tuple[Hashable, TrialBuilder]]:
        """How to build each trial, under a key that layers of the same sizes share.

        Between them the trials launch every binary that the layer can need, so no step waits for a compiler.
        """
        raise NotImplementedError


def trial_noise(placement: Placement, *shape: int) -> Tensor:
    random = torch.Generator(placement.device).manual_seed(0)
    return torch.randn(shape, generator=random, device=placement.device).to(placement.dtype)


def kernel_support(device: torch.device) -> KernelChoice:
    """Whether the kernels can run on a device, and why not. Loads nothing."""
    if device.type != "cuda" or torch.version.hip:
        return KernelChoice(False, "the kernels need an NVIDIA GPU")
    if torch.cuda.get_device_capability(device) < MIN_CAPABILITY:
        return KernelChoice(False, "the kernels need compute capability 8.0")
    if missing := missing_build_tool():
        return KernelChoice(False, missing)
    return KernelChoice(True, "a model keeps them if they are right and faster when it loads")


def missing_build_tool() -> str | None:
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed"
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs a C compiler; install gcc"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Triton needs Python's headers; install python3-dev"
    return None


def kernel_choice(network: nn.Module) -> KernelChoice:
    """What `choose_kernels` decided for a loaded network."""
    return vars(network)["_kernel_choice"]


def choose_kernels(network: nn.Module, placement: Placement) -> None:
    layers = [layer for layer in network.modules() if isinstance(layer, Fusable)]
    choice = vars(network)["_kernel_choice"] = _choose(layers, placement)
    _switch(layers, choice.used)


def _choose(layers: list[Fusable], placement: Placement) -> KernelChoice:
    builders = list(dict(trial for layer in layers for trial in layer.trials()).values())
    if placement.quantize == "int4":
        return KernelChoice(False, "the kernels do not read int4 weights")
    if not builders:
        return KernelChoice(False, "the kernels serve none of its layers")
    support, results = kernel_support(placement.device), []
    try:
        for done, build in enumerate(builders if support.used and placement.kernels != "off" else ()):
            placement.report("compiling kernels", done / len(builders))
            trial = placement.run(partial(build, placement))
            _compile(layers, trial, placement)
            if placement.kernels == "auto":
                results.append(_compare(layers, trial, placement))
    except Exception as error:  # Triton's compiler, the C compiler and the driver share no base class
        return KernelChoice(False, f"the kernels failed with {type(error).__name__}: {str(error)[-200:]}")
    if placement.kernels != "auto":
        return KernelChoice(placement.kernels == "on", "chosen by the settings")
    if not support.used:
        return support
    errors, plain, fused = torch.tensor(results).T
    if not errors.max() <= TOLERANCE:
        return KernelChoice(False, f"the kernels' output was {errors.max():.0%} off")
    times = f"trial steps took {fused.sum():.2f} ms with the kernels and {plain.sum():.2f} ms without"
    return KernelChoice(bool(fused.sum() < plain.sum()), times)


def _compile(layers: list[Fusable], trial: Trial, placement: Placement) -> None:
    """The device's thread only lists the trial's launches. This thread compiles them."""
    from speech.layers.kernels import recording

    def launches() -> list[Any]:
        with recording() as recorded:
            trial()
        return recorded

    _switch(layers, True)
    for launch in placement.run(launches):
        launch.compile()


def _compare(layers: list[Fusable], trial: Trial, placement: Placement) -> tuple[float, float, float]:
    """The kernels' relative error, and the milliseconds without and with them."""

    def measure(fused: bool) -> tuple[Tensor, float]:
        _switch(layers, fused)
        return trial().float().cpu(), replay_ms(trial, placement.device)

    expected, plain_ms = placement.run(partial(measure, False))
    actual, fused_ms = placement.run(partial(measure, True))
    return float((actual - expected).norm() / expected.norm()), plain_ms, fused_ms


def _switch(layers: list[Fusable], fused: bool) -> None:
    for layer in layers:
        layer.fused = fused


def replay_ms(trial: Trial, device: torch.device) -> float:
    """A step's time as a CUDA graph, which is how the models run it."""
    with torch.cuda.device(device):
        replay = CudaGraphs(device)(trial)
        replay()
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(TIMED_REPLAYS):
            replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / TIMED_REPLAYS
