"""Capturing and replaying CUDA graphs, and the few sizes that they are captured for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import torch
from torch import Tensor

Replay: TypeAlias = Callable[[], Tensor]  # gives the same tensor each time, with new values
GraphBackend: TypeAlias = Callable[[Callable[[], Tensor]], Replay]  # captures a call that takes no arguments


class CudaGraphs:
    """Captures calls on one device. Its graphs share memory, so a replay overwrites earlier outputs."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)  # torch's own stays on the first device that captured
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, call: Callable[[], Tensor]) -> Replay:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.empty_cache()  # during a capture the allocator cannot hand cached blocks back
        # `torch.cuda.graph` would leave its stream current when a capture fails.
        self._stream.wait_stream(torch.cuda.current_stream(self._stream.device))
        with _own_cublas_workspace(), torch.cuda.stream(self._stream):
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                output = call()
            finally:
                graph.capture_end()

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay


@contextmanager
def _own_cublas_workspace() -> Iterator[None]:
    """Torch keeps one workspace per stream, and reuses streams. A graph must not hold another model's."""
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()


def graph_backend(device: torch.device) -> GraphBackend | None:
    return CudaGraphs(device) if device.type == "cuda" else None


def buckets(least: int, most: int) -> list[int]:
    """Doublings of `least`, and `most`."""
    sizes = []
    while least < most:
        sizes.append(least)
        least *= 2
    return [*sizes, most]


def round_up(size: int, sizes: list[int]) -> int:
    """The smallest of `sizes` that holds `size`, or else the largest."""
    return next((bucket for bucket in sizes if bucket >= size), sizes[-1])
