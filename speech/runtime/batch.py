"""The batched step of every large model: pad to a bucket, mask, replay a CUDA graph, read back."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from speech.layers.graphs import Replay, buckets, graph_backend, round_up
from speech.layers.state import SlotState

State = TypeVar("State", bound=SlotState)

TOLERANCE = 1e-2  # absolute and relative, between a graph and the plain step
NOISE_LEVEL = 0.1  # of the state that they are compared on


class Shape(NamedTuple):
    """All that fixes the operations of a step and their sizes. Each graph serves one."""

    rows: range  # the slots that are computed, active or not
    kv_len: int = 0  # at least the positions that any active slot has seen, the new ones included
    variant: Any = None  # the model's own choice among its kinds of step

    def holds(self, other: "Shape") -> bool:
        has_rows = other.rows[0] in self.rows and other.rows[-1] in self.rows
        return has_rows and self.kv_len >= other.kv_len and self.variant == other.variant


class BatchRunner(ABC, Generic[State]):
    """A model subclasses this with its `step`, and gives it the state of all its slots.

    `example` is one slot's inputs to `step`, with valid values. It fixes their dtypes, pads the idle rows,
    and is what graphs are checked with. `kv_lens` are the cache lengths that get a graph, by variant if
    there are several. With `batched` off, slots step one at a time and each has graphs of its own.
    """

    def __init__(
        self,
        state: State,
        example: Sequence[ArrayLike],
        kv_lens: list[int] | Mapping[Any, list[int]],
        *,
        batched: bool = True,
    ) -> None:
        first = state.tensors()[0]
        self.state, self.slots, self.device = state, len(first), first.device
        self.backend = graph_backend(self.device)  # None runs plain steps of the exact size
        self.graphs: dict[Shape, tuple[list[Tensor], Replay]] = {}  # the inputs that each reads, and itself
        self.fallback: str | None = None  # why graphs were given up
        self._example = [np.asarray(value) for value in example]
        self._kv_lens = kv_lens if isinstance(kv_lens, Mapping) else {None: kv_lens}
        singles = [range(slot, slot + 1) for slot in range(self.slots)]
        self._row_buckets = [range(count) for count in buckets(1, self.slots)] if batched else singles

    @abstractmethod
    def step(self, state: State, shape: Shape, active: Tensor, /, *inputs: Any, **_: Any) -> Tensor:
        """Advance the rows of `state` that are `active` [B], and give an output [B, ...].

        `state` holds only `shape.rows`. The step writes to it in place, and never waits for the device.
        """

    def run(self, inputs: Mapping[int, Sequence[Any]], kv_len: int = 0, variant: Any = None) -> NDArray[Any]:
        """One step for the slots that have `inputs`. Gives their rows of the output, in that order."""
        return self.launch(inputs, kv_len, variant).cpu().numpy()

    def launch(self, inputs: Mapping[int, Sequence[Any]], kv_len: int = 0, variant: Any = None) -> Tensor:
        """As `run`, but the rows stay on the device, and nothing waits for them."""
        shape = self.fit(range(min(inputs), max(inputs) + 1), kv_len, variant)
        if shape not in self.graphs:  # until its own graph is captured, a larger one or the plain step serves
            larger = (captured for captured in self.graphs if captured.holds(shape))
            shape = min(larger, key=lambda captured: (len(captured.rows), captured.kv_len), default=shape)
        with self._on_device():
            output = (self._replay if shape in self.graphs else self._plain)(shape, self.pad(shape, inputs))
            return torch.stack([output[slot - shape.rows.start] for slot in inputs])

    def fit(self, rows: range, kv_len: int, variant: Any = None) -> Shape:
        """The smallest of `shapes` that holds this one. Without graphs, nothing is rounded up."""
        if self.backend is None or variant not in self._kv_lens:
            return Shape(rows, kv_len, variant)
        rows = next(bucket for bucket in self._row_buckets if rows[0] in bucket and rows[-1] in bucket)
        return Shape(rows, round_up(kv_len, self._kv_lens[variant]), variant)

    def pad(self, shape: Shape, inputs: Mapping[int, Sequence[Any]]) -> list[Tensor]:
        """The mask of active rows and then the inputs of `step`, on the host."""
        columns = zip(self._example, *(inputs.get(slot, self._example) for slot in shape.rows), strict=True)
        arrays = [np.array(values, example.dtype) for example, *values in columns]
        return [torch.tensor([slot in inputs for slot in shape.rows]), *map(torch.from_numpy, arrays)]

    def shapes(self) -> list[Shape]:
        """Those that get a graph. The largest come first, so that the rest fit in the memory they took."""
        return [
            Shape(rows, kv_len, variant)
            for rows in reversed(self._row_buckets)
            for variant, kv_lens in self._kv_lens.items()
            for kv_len in reversed(kv_lens)
        ]

    def missing_shapes(self, essential: bool = False) -> list[Shape]:
        """Those that have yet to be captured. The `essential` ones serve the first slot at any length."""
        first = (Shape(range(1), kv_lens[-1], variant) for variant, kv_lens in self._kv_lens.items())
        wanted = first if essential else self.shapes()
        return [shape for shape in wanted if self.backend and shape not in self.graphs]

    def reset_slots(self) -> None:
        self.state.reset()

    def capture(self, shape: Shape) -> None:
        """Capture a graph and check it. If either fails, warn and run plain steps from then on."""
        if self.backend is None:
            return
        try:
            with self._on_device(), _restored(self._rows(shape)):
                expected = self._trial(shape, self._plain)  # also compiles kernels and allocates workspaces
                static = [tensor.to(self.device) for tensor in self.pad(shape, {})]
                self.graphs[shape] = static, self.backend(partial(self._plain, shape, static))
                actual = self._trial(shape, self._replay)
                torch.testing.assert_close(actual, expected, atol=TOLERANCE, rtol=TOLERANCE, equal_nan=True)
        except Exception as error:  # Triton's errors share no base class with torch's
            self.backend, self.graphs = None, {}
            self.fallback = f"{type(self).__name__} at {shape}: {error}"
            warnings.warn(f"CUDA graphs are off, so this model is slower. {self.fallback}", stacklevel=2)

    def _trial(self, shape: Shape, run: Callable[[Shape, list[Tensor]], Tensor]) -> dict[str, Any]:
        """The output of `run` and the state that it leaves, with the first and the last row active.

        Each trial makes its starting state anew, from seeded noise and one plain step, so none is copied.
        """
        slots = sorted({shape.rows[0], shape.rows[-1]})
        tensors = [tensor for slot in slots for tensor in self.state.row(slot).tensors()]
        random = torch.Generator(self.device).manual_seed(0)
        self._rows(shape).reset()
        for tensor in filter(Tensor.is_floating_point, tensors):
            tensor.copy_(torch.randn(tensor.shape, generator=random, device=self.device).mul_(NOISE_LEVEL))
        inputs = self.pad(shape, dict.fromkeys(slots, self._example))
        self._plain(shape, inputs)
        return {"output": run(shape, inputs).clone(), "state": [_digest(tensor) for tensor in tensors]}

    def _plain(self, shape: Shape, inputs: list[Tensor]) -> Tensor:
        return self.step(self._rows(shape), shape, *(tensor.to(self.device) for tensor in inputs))

    def _replay(self, shape: Shape, inputs: list[Tensor]) -> Tensor:
        static, replay = self.graphs[shape]
        for target, tensor in zip(static, inputs, strict=True):
            target.copy_(tensor)
        return replay()

    def _rows(self, shape: Shape) -> State:
        return self.state.rows(shape.rows.start, shape.rows.stop)

    def _on_device(self) -> AbstractContextManager[Any]:
        """Graphs and Triton kernels launch on the current device, wherever their tensors are."""
        return torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()


@contextmanager
def _restored(state: SlotState) -> Iterator[None]:
    """Put `state` back afterwards. Only non-zero tensors are saved, on the host: at load there are none."""
    tensors = [tensor for tensor in state.tensors() if tensor.numel()]
    used = [tensor for tensor in tensors if tensor.view(torch.uint8).any()]
    saved = [tensor.to("cpu", copy=True) for tensor in used]
    try:
        yield
    finally:
        state.reset()
        for tensor, values in zip(used, saved, strict=True):
            tensor.copy_(values)


def _digest(tensor: Tensor) -> Tensor:
    """One number for each vector along the last axis, scaled so that errors keep their size."""
    return tensor.float().sum(-1) / max(tensor.shape[-1], 1) ** 0.5
