"""The state of many streams, with one row each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass
class SlotState:
    """Base of the dataclasses whose tensors all have the slot as axis 0, and are zero when fresh.

    Fields may be tensors, other such states, or lists and dicts of them. Steps write to the tensors in
    place and never rebind them, so views stay true and a CUDA graph can replay.
    """

    def rows(self, start: int, stop: int) -> Self:
        """A view of some slots: stepping it steps them."""
        return _map(self, lambda tensor: tensor[start:stop])

    def row(self, slot: int) -> Self:
        return self.rows(slot, slot + 1)

    def clone(self) -> Self:
        return _map(self, Tensor.clone)

    def reset(self) -> None:
        for tensor in self.tensors():
            tensor.zero_()

    def tensors(self) -> list[Tensor]:
        found: list[Tensor] = []

        def collect(tensor: Tensor) -> Tensor:
            found.append(tensor)
            return tensor

        _map(self, collect)
        return found

    def copy_from(self, source: Self) -> None:
        for mine, theirs in zip(self.tensors(), source.tensors(), strict=True):
            mine.copy_(theirs)

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors())

    @property
    def slot_bytes(self) -> int:
        """Of one slot. A state of zero slots gives this without allocating anything."""
        return sum(math.prod(tensor.shape[1:]) * tensor.itemsize for tensor in self.tensors())


def _map(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    match value:
        case Tensor():
            return change(value)
        case SlotState():
            return replace(value, **{f.name: _map(getattr(value, f.name), change) for f in fields(value)})
        case list():
            return [_map(item, change) for item in value]
        case dict():
            return {key: _map(item, change) for key, item in value.items()}
    return value


def write_active(target: Tensor, new: Tensor, active: Tensor | None) -> None:
    """Copy the `active` [B] rows of `new` into `target`, or all of them."""
    if active is None:
        target.copy_(new)
    else:
        torch.where(active.view(-1, *[1] * (new.ndim - 1)), new.to(target.dtype), target, out=target)
