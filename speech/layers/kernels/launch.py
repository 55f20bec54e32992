"""Launches a kernel, or records the launch so that another thread can compile it first."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl

# How `tl.dot` multiplies float32: three passes on the tensor cores, nearly as exact as float32 itself.
PRECISION = tl.constexpr("tf32x3")


@dataclass(frozen=True)
class Launch:
    kernel: triton.JITFunction
    grid: tuple[int, ...]
    arguments: tuple[Any, ...]  # the first is a tensor
    options: dict[str, int | None]

    def compile(self) -> Any:
        """Takes seconds unless Triton has it cached, and runs nothing on the device."""
        with torch.cuda.device_of(self.arguments[0]):
            return self.kernel.warmup(*self.arguments, grid=self.grid, **self.options)


_recorded: ContextVar[list[Launch] | None] = ContextVar("recorded", default=None)


@contextmanager
def recording() -> Iterator[list[Launch]]:
    """Within this, launches are listed and not run, so their outputs hold no values."""
    launches: list[Launch] = []
    token = _recorded.set(launches)
    try:
        yield launches
    finally:
        _recorded.reset(token)


def launch(kernel: triton.JITFunction, grid: tuple[int, ...], *arguments: Any, **options: int | None) -> None:
    if (launches := _recorded.get()) is not None:
        launches.append(Launch(kernel, grid, arguments, options))
        return
    with torch.cuda.device_of(arguments[0]):  # Triton launches on the current device
        kernel[grid](*arguments, **options)
