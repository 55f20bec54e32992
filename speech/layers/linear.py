"""The large matrix products, where nearly all of a step's time and memory go."""

import platform
from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from speech.layers.kernel_choice import Fusable, Trial, TrialBuilder, trial_noise
from speech.layers.placement import Placement

MAX_KERNEL_ROWS = 128  # beyond this a product is bound by arithmetic, and cuBLAS is better at that
TRIAL_ROWS = (1, 32, 64)  # one for each height of the kernel's tiles
INT4_GROUP = 64  # inputs that share a scale and an offset
QUANTIZED_AT_ONCE = 2**20  # weights, whose float32 copy then stays in a CPU's cache
# Below both of these, oneDNN's set-up costs more than it saves.
ONEDNN_MIN_WEIGHTS, ONEDNN_MIN_MULTIPLICATIONS = 2**17, 2**21


@cache
def prefers_onednn() -> bool:
    """Torch's default product on x86 is MKL's, which is fast only on Intel's processors.

    On an AMD EPYC oneDNN takes a quarter of its time for two rows. On a Xeon it makes Mimi 10% slower.
    """
    cpuinfo = Path("/proc/cpuinfo")
    processor = cpuinfo.read_text(errors="replace") if cpuinfo.exists() else platform.processor()
    has_both = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()
    return has_both and "GenuineIntel" not in processor


def _suits_onednn(weight: Tensor, rows: int = 1) -> bool:
    size = weight.numel()
    is_large = size >= ONEDNN_MIN_WEIGHTS or rows * size >= ONEDNN_MIN_MULTIPLICATIONS
    return is_large and weight.is_cpu and weight.dtype == torch.float32 and prefers_onednn()


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, on the faster of torch's two CPU libraries."""
    if _suits_onednn(weight, x.numel() // x.shape[-1]):
        return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
    return functional.linear(x, weight, bias)


class Tileable(nn.Module):
    """A layer that is one `product`. Once it is tiled, its weight is that product's matrix."""

    weight: Tensor

    def matrix(self) -> Tensor | None:
        """[outputs, inputs], or None for a variant that is no such product."""
        return self.weight


class Linear(nn.Linear, Tileable):
    """A layer that `--quantize` may replace, so nothing else may read its `weight`."""

    def forward(self, input: Tensor) -> Tensor:
        return product(input, self.weight, self.bias)

    @property
    def operands(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The weight, scale and bias of `kernels.linear`."""
        return self.weight, None, self.bias

    @property
    def quantizable(self) -> bool:
        return self.in_features % 64 == 0 and self.out_features % 16 == 0


def tile_weights(network: nn.Module) -> None:
    """Store its large weights in oneDNN's tiles, which suit passes of several rows but not of one."""
    for layer in network.modules():
        matrix = layer.matrix() if isinstance(layer, Tileable) else None
        if matrix is not None and _suits_onednn(matrix):
            tiled = torch.ops.mkldnn._reorder_linear_weight(matrix)
            layer.weight = nn.Parameter(tiled, requires_grad=False)


class Int8Linear(Fusable):
    """Weights as int8, with a scale per output."""

    codes: Tensor
    scale: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        codes, scale = torch.empty_like(weight, dtype=torch.int8), weight.new_empty(len(weight))
        rows = max(1, QUANTIZED_AT_ONCE // weight.shape[1]) if weight.is_cpu else len(weight)
        for part, its_codes, its_scale in zip(
            *(each.split(rows) for each in (weight, codes, scale)), strict=True
        ):
            its_scale.copy_((part.abs().amax(1) / 127).clamp(min=2**-24))  # the least float16
            its_codes.copy_(part.float().div(its_scale[:, None]).round_().clamp_(-127, 127))
        self.register_buffer("codes", codes)
        self.register_buffer("scale", scale)
        self.bias = bias

    @property
    def operands(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        return self.codes, self.scale, self.bias

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        if self.fused and len(rows) <= MAX_KERNEL_ROWS:
            from speech.layers import kernels

            y = kernels.linear(rows, *self.operands)
        elif x.is_cpu and len(rows) <= MAX_KERNEL_ROWS:  # torch's own kernel is fast only for bfloat16
            y = torch._weight_int8pack_mm(rows.bfloat16().contiguous(), self.codes, self.scale.bfloat16())
            y = y.to(x.dtype) if self.bias is None else y.to(x.dtype) + self.bias
        else:
            y = functional.linear(rows, self.codes * self.scale[:, None], self.bias)
        return y.view(*x.shape[:-1], -1)

    def trials(self) -> Iterator[tuple[Hashable, TrialBuilder]]:
        for rows in TRIAL_ROWS:
            yield (self.codes.shape, self.bias is None, rows), partial(self._trial, rows)

    def _trial(self, rows: int, placement: Placement) -> Trial:
        return partial(self, trial_noise(placement, rows, self.codes.shape[1]))


class Int4Linear(nn.Module):
    """Weights as 4 bits, on torch's own kernel, which reads a code as `(code - 8) * scale + offset`."""

    packed: Tensor
    scales: Tensor  # [inputs / group, outputs, 2], with the offsets

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        groups = weight.to(torch.float32, copy=True).unflatten(1, (-1, INT4_GROUP))
        low, high = groups.aminmax(dim=-1, keepdim=True)
        scale = ((high - low) / 15).clamp(min=1e-12).bfloat16()
        offset = (low + 8 * scale.float()).bfloat16()
        codes = groups.sub_(offset).div_(scale).round_().clamp_(-8, 7).add_(8).flatten(1).to(torch.uint8)
        self.register_buffer("packed", _pack(codes))
        self.register_buffer("scales", torch.cat([scale, offset], dim=-1).transpose(0, 1).contiguous())
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        kernel: Callable[..., Tensor] = (
            torch._weight_int4pack_mm_for_cpu if x.is_cpu else torch._weight_int4pack_mm
        )
        rows = x.reshape(-1, x.shape[-1]).to(torch.bfloat16).contiguous()
        y = kernel(rows, self.packed, INT4_GROUP, self.scales).view(*x.shape[:-1], -1).to(x.dtype)
        return y if self.bias is None else y + self.bias


def _pack(codes: Tensor) -> Tensor:
    if codes.is_cpu:
        return torch._convert_weight_to_int4pack_for_cpu(codes.int(), 1)
    inner_tiles = 8 if codes.shape[1] % 128 == 0 else 4
    return torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], inner_tiles)


QUANTIZED: dict[str, Callable[[Tensor, Tensor | None], nn.Module]] = {"int8": Int8Linear, "int4": Int4Linear}
