"""A product of few rows, with the norm before it and the activation and the residual after it.

The matrix's sizes are no compile-time constants, so layers and models of any size share a few binaries.
"""

# mypy: disable-error-code="no-untyped-def"

from functools import cache
from typing import Literal

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from speech.layers.kernels.launch import PRECISION, launch

# By a tile's rows: its outputs, its inputs at 16 bits, its warps and its pipeline's stages. They fit each
# card's shared memory, and with fewer warps the taller tiles would spill registers.
LINEAR_TILES = {16: (32, 128, 4, 4), 32: (32, 128, 8, 3), 64: (64, 64, 8, 3)}
LINEAR_PROGRAMS = 512  # a narrow product's inputs are split until about this many programs share them
MIN_SPLIT_TILES = 4  # of inputs in each split; with fewer, adding the splits up costs more than it saves
MAX_REGISTERS = 255  # of a thread. Unless told so, ptxas gives a split product too few on sm_100, and spills


@triton.jit(do_not_specialize=["rows"])
def _linear(
    x, weight, scale, bias, gain, shift, row_gain, residual, partials, tickets, out,
    rows, N, K, row_gain_stride, eps,
    ACTIVATION: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    """A tile of the transposed product: the weight is the left operand, so few rows waste little."""
    m = (tl.program_id(0) * BM + tl.arange(0, BM))[None]
    n = (tl.program_id(1) * BN + tl.arange(0, BN))[:, None]
    y, value = tl.zeros((BN, BM), tl.float32), tl.zeros((BN, BM), tl.float32)
    squares = tl.zeros((BK, BM), tl.float32)
    if shift is not None:
        mean, factor = _moments(x + m * K, m < rows, K, eps, BM, BK)
    share = tl.cdiv(K, tl.num_programs(2) * BK)
    for tile in range(tl.program_id(2) * share, (tl.program_id(2) + 1) * share):
        k = tile * BK + tl.arange(0, BK)
        in_x, in_weight = (m < rows) & (k[:, None] < K), (n < N) & (k[None] < K)
        inputs = tl.load(x + m * K + k[:, None], in_x, 0.0)
        if shift is not None:
            normed = (inputs - mean) * factor * tl.load(gain + k, k < K, 0.0)[:, None]
            inputs = (normed + tl.load(shift + k, k < K, 0.0)[:, None]).to(inputs.dtype)
        elif gain is not None:
            squares += inputs.to(tl.float32) * inputs.to(tl.float32)
            inputs *= tl.load(gain + k, k < K, 0.0)[:, None]
        if row_gain is not None:
            inputs *= tl.load(row_gain + m * row_gain_stride + k[:, None], in_x, 0.0)
        weights = weight + n * K + k[None]
        y = tl.dot(tl.load(weights, in_weight, 0).to(inputs.dtype), inputs, y, PRECISION)
        if ACTIVATION == "swiglu":
            value = tl.dot(tl.load(weights + N * K, in_weight, 0).to(inputs.dtype), inputs, value, PRECISION)
    in_out = (m < rows) & (n < N)
    if partials is not None:
        y, in_out = _sum_splits(y, in_out, partials + m * N + n, rows * N, tickets)
    if gain is not None and shift is None:  # RMSNorm's divisor is one number per row, so it can come last
        factor = tl.rsqrt(tl.sum(squares, 0) / K + eps)[None]
        y, value = y * factor, value * factor
    y = _affine(y, scale, bias, n, n < N)
    if ACTIVATION == "swiglu":
        y = y * tl.sigmoid(y) * _affine(value, scale, bias, N + n, n < N)
    if ACTIVATION == "gelu":
        y = 0.5 * y * (1 + tl.erf(y * 0.5**0.5))
    if residual is not None:
        y += tl.load(residual + m * N + n, in_out, 0.0).to(tl.float32)
    tl.store(out + m * N + n, y, in_out)


@triton.jit
def _moments(rows, in_rows, K, eps, BM: tl.constexpr, BK: tl.constexpr):
    """LayerNorm's mean, and one over its deviation. Sums are taken about each row's first value."""
    first = tl.load(rows, in_rows, 0.0).to(tl.float32)
    sums, squares = tl.zeros((BK, BM), tl.float32), tl.zeros((BK, BM), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)[:, None]
        values = tl.where(k < K, tl.load(rows + k, in_rows & (k < K), 0.0) - first, 0.0)
        sums, squares = sums + values, squares + values * values
    mean = tl.sum(sums, 0)[None] / K
    return first + mean, tl.rsqrt(tl.maximum(tl.sum(squares, 0)[None] / K - mean * mean, 0.0) + eps)


@triton.jit
def _sum_splits(y, in_out, partials, stride, tickets):
    """The program that finishes a tile last adds up its splits, in a fixed order. The others give nothing."""
    splits = tl.num_programs(2)
    if splits > 1:
        tl.store(partials + tl.program_id(2) * stride, y, in_out)
        tl.debug_barrier()  # all of the program's threads have stored before one of them takes the ticket
        ticket = tickets + tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
        is_last = tl.atomic_add(ticket, 1, sem="acq_rel") == splits - 1
        in_out &= is_last
        if is_last:
            tl.store(ticket, 0)
            y = tl.zeros_like(y)
            for split in range(splits):
                y += tl.load(partials + split * stride, in_out, 0.0, cache_modifier=".cg")
    return y, in_out


@triton.jit
def _affine(y, scale, bias, n, mask):
    if scale is not None:
        y *= tl.load(scale + n, mask, 0.0).to(tl.float32)
    if bias is not None:
        y += tl.load(bias + n, mask, 0.0).to(tl.float32)
    return y


@cache
def _tickets(device: torch.device) -> Tensor:
    """For each tile, how many of its splits have finished. Every launch leaves them at zero."""
    return torch.zeros(LINEAR_PROGRAMS, dtype=torch.int32, device=device)


def linear(
    x: Tensor,  # [B, K]
    weight: Tensor,  # [N, K], or [2N, K] for SwiGLU, with the gate's rows first
    scale: Tensor | None = None,  # of each row of an int8 weight
    bias: Tensor | None = None,
    *,
    norm: nn.RMSNorm | nn.LayerNorm | None = None,
    row_gain: Tensor | None = None,  # [B, K]
    activation: Literal["swiglu", "gelu"] | None = None,
    residual: Tensor | None = None,  # [B, N]
) -> Tensor:
    """`residual + activation((norm(x) * row_gain) @ weight.T * scale + bias)`, each part optional."""
    (rows, inputs), outputs = x.shape, len(weight) // (2 if activation == "swiglu" else 1)
    tile_rows = min(max(triton.next_power_of_2(rows), min(LINEAR_TILES)), max(LINEAR_TILES))
    tile_outputs, tile_inputs, warps, stages = LINEAR_TILES[tile_rows]
    tile_inputs = tile_inputs * 2 // x.itemsize
    tiles = triton.cdiv(rows, tile_rows), triton.cdiv(outputs, tile_outputs)
    splits, partials, tickets = 1, None, None
    if norm is None and activation is None:  # the products with few outputs and many inputs
        most = LINEAR_PROGRAMS // (tiles[0] * tiles[1])
        splits = max(1, min(most, inputs // (MIN_SPLIT_TILES * tile_inputs)))
        partials, tickets = x.new_empty(splits, rows, outputs, dtype=torch.float32), _tickets(x.device)
    gain, eps = (None, 0.0) if norm is None else (norm.weight, norm.eps)
    shift = norm.bias if isinstance(norm, nn.LayerNorm) else None
    stride = 0 if row_gain is None else row_gain.expand_as(x).stride(0)
    out = x.new_empty(rows, outputs)
    launch(
        _linear, (*tiles, splits),
        x.contiguous(), weight, scale, bias, gain, shift, row_gain, residual, partials, tickets, out,
        rows, outputs, inputs, stride, eps, activation, tile_rows, tile_outputs, tile_inputs,
        num_warps=warps, num_stages=stages, maxnreg=None if partials is None else MAX_REGISTERS,
    )  # fmt: skip
    return out
