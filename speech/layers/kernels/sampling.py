"""Draws a token from each row's best logits."""

# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl
from torch import Tensor

from speech.layers.kernels.launch import launch

_SETTINGS = ["temperature", "top_k", "uniform", "temperature_stride", "top_k_stride", "uniform_stride"]


@triton.jit(do_not_specialize=["count", *_SETTINGS])
def _sample(
    best, tokens, out, count, temperature, top_k, uniform, temperature_stride, top_k_stride, uniform_stride,
    BN: tl.constexpr,
):  # fmt: skip
    row, rank = tl.program_id(0), tl.arange(0, BN)
    kept = tl.minimum(tl.load(top_k + row * top_k_stride), count)
    logits = tl.load(best + row * count + rank, rank < kept, float("-inf")).to(tl.float32)
    divisor = tl.maximum(tl.load(temperature + row * temperature_stride), 1e-10)
    total = tl.cumsum(tl.exp((logits - tl.max(logits, 0)) / divisor), 0)
    mark = tl.load(uniform + row * uniform_stride) * tl.max(total, 0)
    drawn = tl.sum(((total < mark) & (rank < kept - 1)).to(tl.int32), 0)
    tl.store(out + row, tl.load(tokens + row * count + drawn))


def sample(logits: Tensor, temperature: Tensor, top_k: Tensor, uniform: Tensor, most: int) -> Tensor:
    """As `sample_top_k`: a token [B] from `logits` [B, N], with settings [B]."""
    best, tokens = logits.topk(min(most, logits.shape[-1]))
    out, settings = tokens.new_empty(len(tokens)), (temperature, top_k, uniform)
    strides = (setting.stride(0) for setting in settings)
    tile = triton.next_power_of_2(most)
    launch(_sample, (len(out),), best, tokens, out, best.shape[1], *settings, *strides, tile)
    return out
