"""Where a network lives, and in what precision."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from speech.errors import InputError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
CACHE_DTYPES = DTYPES | {"float8": torch.float8_e4m3fn}
UPLOAD_BYTES = 2**25  # in one step: about 5 ms over a slow PCIe link


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def free_gpu_memory(device: torch.device | str) -> int:
    """In bytes, with what torch's allocator has cached but not handed out."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype = torch.float32
    slots: int | None = None  # streams at once; None leaves it to `count_slots`
    quantize: str | None = None  # "int8" or "int4", for the weights of `Linear` layers
    window: int | None = None  # frames that a call's attention reaches back; None is the model's own
    cache_dtype: torch.dtype | None = None  # of the attention cache; None is `dtype`
    kernels: Literal["auto", "on", "off"] = "auto"  # Triton's; "auto" keeps them where they are faster
    reserved: int = 0  # bytes of GPU memory that slots leave free, for models that load later
    # Runs a call that touches the device. The engine gives one that does so on its own thread, so that
    # a checkpoint can be read on a worker.
    run: Callable[[Callable[[], Any]], Any] = operator.call
    # Is told each stage of a load, and the fraction of it that is done.
    report: Callable[[str, float], None] = lambda stage, fraction: None

    @classmethod
    def choose(
        cls,
        device: str | torch.device | None = None,
        dtype: str | None = None,
        cache_dtype: str | None = None,
    ) -> "Placement":
        """From a user's words. The defaults are the best device, and 16 bits on any but the CPU."""
        chosen = best_device() if device in (None, "auto") else _usable(str(device))
        default = torch.float32 if chosen.type in ("cpu", "meta") else torch.bfloat16
        return cls(
            chosen,
            _named(dtype, DTYPES, "dtype") or default,
            cache_dtype=_named(cache_dtype, CACHE_DTYPES, "cache dtype"),
        )

    def exact(self) -> "Placement":
        """For the codecs and vocoders, which their publishers run in float32."""
        return replace(self, dtype=torch.float32, quantize=None, cache_dtype=None)

    def upload(self, tensor: Tensor) -> Tensor:
        """A dense `tensor` on the device. A large one goes in pieces, so that live steps run in between."""
        if tensor.device == self.device or tensor.nbytes <= UPLOAD_BYTES:
            return self.run(partial(tensor.to, self.device))
        uploaded = self.run(partial(torch.empty_like, tensor, device=self.device))
        size = UPLOAD_BYTES // tensor.itemsize
        pieces = (each.as_strided([each.numel()], [1]).split(size) for each in (uploaded, tensor))
        for target, source in zip(*pieces, strict=True):
            self.run(partial(target.copy_, source))
        return uploaded

    def count_slots(self, slot_bytes: int, most: int | None = None) -> int:
        """How many streams to make room for, once the weights are loaded.

        After the first, slots take half of what is free beyond `reserved`. The rest is for activations.
        """
        if self.slots is not None:
            return self.slots
        if self.device.type == "cuda":
            count = (free_gpu_memory(self.device) - self.reserved + slot_bytes) // 2 // slot_bytes
        else:
            count = min(4, 2**30 // slot_bytes)
        return max(1, min(count, most or count))


def _named(name: str | None, dtypes: dict[str, torch.dtype], kind: str) -> torch.dtype | None:
    if name not in (None, "auto", *dtypes):
        raise InputError(f"There is no {kind} named {name!r}. Choose from: {', '.join(dtypes)}.")
    return dtypes.get(name or "auto")


def _usable(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"There is no device named {name!r}. Try cpu, cuda, cuda:1 or mps.") from None
    present = {
        "cpu": True,
        "meta": True,
        "cuda": torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count(),
        "mps": torch.backends.mps.is_available(),
    }
    if not present.get(device.type):
        raise InputError(f"Torch cannot use the device {name!r} here. Run `doctor` to see why.")
    return device
