"""Steady-state steps as CUDA graphs. On other devices they are plain calls."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

import torch
from torch import Tensor

Shape = TypeVar("Shape", bound=Hashable)


Replay: TypeAlias = Callable[[], Tensor]  # gives the same tensor each time, with new values
GraphBackend: TypeAlias = Callable[[Callable[[], Tensor]], Replay]  # records a call that takes no arguments


class CudaGraphs:
    """Records calls on one device. Its graphs share a memory pool, so a replay spoils earlier outputs."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)  # torch's own stays on the first device that captured
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, call: Callable[[], Tensor]) -> Replay:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            output = call()

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay


def graph_backend(device: torch.device) -> GraphBackend | None:
    return CudaGraphs(device) if device.type == "cuda" else None


def buckets(least: int, most: int) -> list[int]:
    """The few sizes that graphs are captured for: doublings of `least`, and `most`."""
    sizes = []
    while least < most:
        sizes.append(least)
        least *= 2
    return [*sizes, most]


def round_up(size: int, sizes: list[int]) -> int:
    """The smallest of `sizes` that holds `size`, or else the largest."""
    return next((bucket for bucket in sizes if bucket >= size), sizes[-1])


@dataclass(frozen=True)
class _Capture:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class GraphedStep(Generic[Shape]):
    """Runs `step(shape, *inputs)`, where `shape` names all that fixes its tensors' sizes.

    The step keeps its state in tensors that it writes in place, and never waits for the device.
    Inputs may be on the host. The result is valid until the next call.
    """

    def __init__(self, step: Callable[..., Tensor], device: torch.device) -> None:
        self._step = step
        self._device = device
        self._captures: dict[Shape, _Capture] = {}
        self._pool = None
        self.enabled = device.type == "cuda"

    def __call__(self, shape: Shape, *inputs: Tensor) -> Tensor:
        capture = self._captures.get(shape)
        if capture is None:
            return self._step(shape, *(tensor.to(self._device) for tensor in inputs))
        for static, tensor in zip(capture.inputs, inputs, strict=True):
            static.copy_(tensor)
        capture.graph.replay()
        return capture.output

    def capture(self, shape: Shape, *idle_inputs: Tensor) -> None:
        """Record a graph and check it against the plain step, or fall back to that with a warning.

        The step runs several times, so `idle_inputs` must leave the state as it is: no slot active.
        """
        if not self.enabled:
            return
        try:
            with torch.cuda.device(self._device):
                self._captures[shape] = self._record(
                    shape, [tensor.to(self._device) for tensor in idle_inputs]
                )
        except (RuntimeError, AssertionError) as error:
            self.enabled = False
            self._captures.clear()
            warnings.warn(f"CUDA graphs are off for this model, so it will be slower: {error}", stacklevel=2)

    def _record(self, shape: Shape, inputs: list[Tensor]) -> _Capture:
        expected = self._step(shape, *inputs).clone()  # also lets the libraries set themselves up
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, capture_error_mode="thread_local"):
            output = self._step(shape, *inputs)
        self._pool = graph.pool()  # type: ignore[assignment]
        graph.replay()
        torch.testing.assert_close(output, expected, atol=1e-2, rtol=1e-2)
        return _Capture(graph, inputs, output)
