"""Strict loading: every tensor of a checkpoint is used or skipped by name, and every weight is filled."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor, nn

from speech.errors import ModelError
from speech.layers.kernel_choice import choose_kernels
from speech.layers.linear import QUANTIZED, Linear
from speech.layers.placement import Placement
from speech.layers.tensor_files import StoredTensor, index_tensors, memory_errors

Network = TypeVar("Network", bound=nn.Module)
Weights: TypeAlias = Iterator[tuple[str, Tensor]]  # by the names that the network has here


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise ModelError(f"{path} cannot be read: {error}") from error
    if not isinstance(config, dict):
        raise ModelError(f"{path} is not a model's configuration.")
    return config


class Checkpoint:
    """The tensors of one file, read one at a time. Indexing marks a tensor as used."""

    def __init__(self, path: Path, tensors: Mapping[str, StoredTensor]) -> None:
        self.path = path
        self.shapes_only = False  # gives tensors on the `meta` device, and reads nothing
        self._tensors = tensors
        self._unused = set(tensors)

    @classmethod
    def open(cls, path: Path, *, key: str | None = None) -> "Checkpoint":
        """A safetensors file, or a `torch.save` file with its tensors at the top or under `key`."""
        return cls(path, index_tensors(path, key))

    def renamed(self, rename: Callable[[str], str]) -> "Checkpoint":
        """The same tensors under other names, for a model that is published in two layouts."""
        return Checkpoint(self.path, {rename(name): stored for name, stored in self._tensors.items()})

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def __getitem__(self, name: str) -> Tensor:
        return self._read(self._use(name))

    def chunk(self, name: str, index: int, chunks: int) -> Tensor:
        """`self[name].chunk(chunks)[index]`, without reading the other rows."""
        stored = self._use(name)
        return self._read(replace(stored, layout=stored.layout.chunk(chunks)[index]))

    def concatenated(self, names: Sequence[str]) -> Tensor:
        """`torch.cat` of these tensors, of which only one is in memory beside the result."""
        layouts = [self._use(name).layout for name in names]
        first, lengths = layouts[0], [len(layout) for layout in layouts]
        if any(layout.shape[1:] != first.shape[1:] for layout in layouts):
            raise self.mismatch(f"the tensors from {names[0]} to {names[-1]} differ in width")
        whole = first.new_empty(sum(lengths), *first.shape[1:], device="meta" if self.shapes_only else "cpu")
        for name, rows in zip(names, whole.split(lengths), strict=True):
            rows.copy_(self[name])
        return whole

    def _use(self, name: str) -> StoredTensor:
        if name not in self._tensors:
            raise self.mismatch(f"it has no tensor {name}")
        self._unused.discard(name)
        return self._tensors[name]

    def _read(self, stored: StoredTensor) -> Tensor:
        return stored.layout if self.shapes_only else stored.read()

    def skip(self, pattern: str) -> None:
        """Declare that the tensors whose whole name matches are not needed."""
        self._unused = {name for name in self._unused if not re.fullmatch(pattern, name)}

    def check_all_used(self) -> None:
        if self._unused:
            raise self.mismatch(f"{len(self._unused)} tensors are unknown, such as {min(self._unused)}")

    def mismatch(self, detail: str) -> ModelError:
        return ModelError(f"{self.path} does not belong to this model: {detail}.")


def load_network(
    build: Callable[[], Network], checkpoint: Checkpoint, weights: Weights, placement: Placement
) -> Network:
    """Build a network without memory, then give it `weights` one at a time, so none is held twice.

    `weights` is a generator that reads `checkpoint`, and renames, fuses or permutes as it goes.
    Parameters take the placement's dtype. Buffers keep the dtype that they were declared with,
    and those declared with `device="cpu"` are constants that no checkpoint holds.
    """
    with torch.device("meta"):
        network = build()
    checkpoint.shapes_only = placement.device.type == "meta"
    with memory_errors(checkpoint.path.name):
        _fill(network, checkpoint, weights, placement)
    checkpoint.check_all_used()
    for layer in network.modules():
        if hasattr(layer, "cache_dtype"):
            layer.cache_dtype = placement.cache_dtype  # type: ignore[assignment]
    choose_kernels(network, placement)
    return network.eval()


def _fill(network: nn.Module, checkpoint: Checkpoint, weights: Weights, placement: Placement) -> None:
    tensors = {**dict(network.named_parameters()), **dict(network.named_buffers())}
    empty = {name: tensor for name, tensor in tensors.items() if tensor.is_meta}
    for name in tensors.keys() - empty.keys():
        _assign(network, name, placement.upload(tensors[name]))
    filled, total = 0, sum(blank.numel() for blank in empty.values())
    for name, weight in weights:
        blank = empty.pop(name)
        if weight.shape != blank.shape:
            raise checkpoint.mismatch(f"{name} has shape {list(weight.shape)}, not {list(blank.shape)}")
        dtype = placement.dtype if isinstance(blank, nn.Parameter) else blank.dtype
        _assign(network, name, placement.upload(_laid_out(weight, blank, dtype)))
        _quantize_if_whole(network, name.rpartition(".")[0], empty, placement)
        filled += blank.numel()
        placement.report(f"reading {checkpoint.path.name}", filled / total)
    if empty:
        raise checkpoint.mismatch(f"nothing fills {min(empty)}")


def _laid_out(weight: Tensor, blank: Tensor, dtype: torch.dtype) -> Tensor:
    """`weight` in storage of its own, with the strides that the layer asked for."""
    is_whole = weight.untyped_storage().nbytes() == weight.nbytes
    if is_whole and (weight.dtype, weight.stride()) == (dtype, blank.stride()):
        return weight
    return torch.empty_like(blank, dtype=dtype, device=weight.device).copy_(weight)


def _quantize_if_whole(
    network: nn.Module, path: str, empty: Mapping[str, Tensor], placement: Placement
) -> None:
    layer = network.get_submodule(path)
    waiting = f"{path}.weight" in empty or f"{path}.bias" in empty
    if placement.quantize and isinstance(layer, Linear) and layer.quantizable and not waiting:
        quantize = partial(QUANTIZED[placement.quantize], layer.weight, layer.bias)
        network.set_submodule(path, placement.run(quantize))


def _assign(network: nn.Module, name: str, value: Tensor) -> None:
    path, _, attribute = name.rpartition(".")
    owner = network.get_submodule(path)
    is_parameter = isinstance(getattr(owner, attribute), nn.Parameter)
    setattr(owner, attribute, nn.Parameter(value, requires_grad=False) if is_parameter else value)


def prefixed(prefix: str, weights: Weights) -> Weights:
    return ((f"{prefix}.{name}", weight) for name, weight in weights)


def copied(checkpoint: Checkpoint, theirs: str, ours: str) -> Weights:
    """A layer's weight, and its bias if it has one, as they are."""
    yield f"{ours}.weight", checkpoint[f"{theirs}.weight"]
    if f"{theirs}.bias" in checkpoint:
        yield f"{ours}.bias", checkpoint[f"{theirs}.bias"]


def fold_weight_norm(gain: Tensor, direction: Tensor) -> Tensor:
    """The plain weight of a weight-normalised convolution: one norm per slice of axis 0."""
    return gain * direction / direction.norm(dim=(1, 2), keepdim=True)
