"""Strict loading: every tensor of a checkpoint is used or skipped by name, and every weight is filled."""

import json
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from speech.errors import ModelError
from speech.layers.kernel_choice import choose_kernels
from speech.layers.linear import QUANTIZED, Linear
from speech.layers.placement import Placement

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

    def __init__(self, label: str, names: Iterable[str], read: Callable[[str], Tensor]) -> None:
        self.label = label
        self.names = frozenset(names)
        self._unused = set(self.names)
        self._read = read

    @classmethod
    def open(cls, path: Path, *, key: str | None = None) -> "Checkpoint":
        """A safetensors file, or a `torch.save` file with its tensors at the top or under `key`."""
        try:
            if path.suffix == ".safetensors":
                # Mapped anew for each tensor, so that the pages that were read leave memory again.
                mapped = partial(safe_open, path, framework="pt")
                return cls(str(path), mapped().keys(), lambda name: mapped().get_tensor(name))
            saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        except FileNotFoundError:
            raise ModelError(f"{path} is missing.") from None
        except (OSError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
            raise ModelError(f"{path} is damaged or cut short. Download it again.") from error
        tensors: Mapping[str, Tensor] = saved.get(key, saved)
        return cls(str(path), tensors, tensors.__getitem__)

    def renamed(self, rename: Callable[[str], str]) -> "Checkpoint":
        """The same tensors under other names, for a model that is published in two layouts."""
        original = {rename(name): name for name in self.names}
        return Checkpoint(self.label, original, lambda name: self._read(original[name]))

    def drop_values(self) -> None:
        """Give only shapes from now on, so that converting for the `meta` device reads nothing."""
        read = self._read
        self._read = lambda name: read(name).to("meta")

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.names:
            raise self.mismatch(f"it has no tensor {name}")
        self._unused.discard(name)
        return self._read(name)

    def skip(self, pattern: str) -> None:
        """Declare that the tensors whose whole name matches are not needed."""
        self._unused = {name for name in self._unused if not re.fullmatch(pattern, name)}

    def check_all_used(self) -> None:
        if self._unused:
            raise self.mismatch(f"{len(self._unused)} tensors are unknown, such as {min(self._unused)}")

    def mismatch(self, detail: str) -> ModelError:
        return ModelError(f"{self.label} does not belong to this model: {detail}.")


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
    tensors = {**dict(network.named_parameters()), **dict(network.named_buffers())}
    empty = {name: tensor for name, tensor in tensors.items() if tensor.is_meta}
    for name in tensors.keys() - empty.keys():
        _assign(network, name, placement.upload(tensors[name]))
    staging = "meta" if placement.device.type == "meta" else "cpu"
    if staging == "meta":
        checkpoint.drop_values()
    for name, weight in weights:
        blank = empty.pop(name)
        if weight.shape != blank.shape:
            raise checkpoint.mismatch(f"{name} has shape {list(weight.shape)}, not {list(blank.shape)}")
        dtype = placement.dtype if isinstance(blank, nn.Parameter) else blank.dtype
        # `empty_like` keeps the memory layout that the layer asked for.
        staged = torch.empty_like(blank, dtype=dtype, device=staging).copy_(weight)
        _assign(network, name, placement.upload(staged))
        _quantize_if_whole(network, name.rpartition(".")[0], empty, placement)
    if empty:
        raise checkpoint.mismatch(f"nothing fills {min(empty)}")
    checkpoint.check_all_used()
    for layer in network.modules():
        if hasattr(layer, "cache_dtype"):
            layer.cache_dtype = placement.cache_dtype  # type: ignore[assignment]
    choose_kernels(network, placement)
    return network.eval()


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
