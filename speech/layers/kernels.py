"""Triton kernels that run one position of a transformer block in five or six launches.

This is the only module that imports Triton. No launch depends on a value on the device, so a CUDA graph
can replay them. Capitals are compile-time sizes, and those that begin with B are a tile's.
"""

# mypy: disable-error-code="no-untyped-def"

import torch
import triton
import triton.language as tl
from torch import Tensor

# By a tile's rows: its outputs, its inputs at 16 bits, its warps and its pipeline's stages. They fit each
# card's shared memory, and with fewer warps the taller tiles would spill registers.
LINEAR_TILES = {16: (32, 128, 4, 4), 32: (32, 128, 8, 3), 64: (64, 64, 8, 3)}
ATTENTION_TILE = 64  # cache entries at 16 bits
ATTENTION_PROGRAMS = 1024  # a ring is split until about this many programs share the work
MAX_SPLITS = 32


@triton.jit(do_not_specialize=["rows"])
def _linear(
    x, weight, scale, bias, gain, row_gain, residual, out, rows, row_gain_stride, eps,
    N: tl.constexpr, K: tl.constexpr, GATED: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    """A tile of the transposed product: the weight is the left operand, so few rows waste little."""
    m = (tl.program_id(0) * BM + tl.arange(0, BM))[None]
    n = (tl.program_id(1) * BN + tl.arange(0, BN))[:, None]
    y, value = tl.zeros((BN, BM), tl.float32), tl.zeros((BN, BM), tl.float32)
    squares = tl.zeros((BK, BM), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        in_x, in_weight = (m < rows) & (k[:, None] < K), (n < N) & (k[None] < K)
        inputs = tl.load(x + m * K + k[:, None], in_x, 0.0)
        if gain is not None:
            squares += inputs.to(tl.float32) * inputs.to(tl.float32)
            inputs *= tl.load(gain + k, k < K, 0.0)[:, None]
        if row_gain is not None:
            inputs *= tl.load(row_gain + m * row_gain_stride + k[:, None], in_x, 0.0)
        tile = weight + n * K + k[None]
        y = tl.dot(tl.load(tile, in_weight, 0).to(inputs.dtype), inputs, y, "ieee")
        if GATED:
            value = tl.dot(tl.load(tile + N * K, in_weight, 0).to(inputs.dtype), inputs, value, "ieee")
    if gain is not None:  # RMSNorm's divisor is one number per row, so it can follow the product
        factor = tl.rsqrt(tl.sum(squares, 0) / K + eps)[None]
        y, value = y * factor, value * factor
    y = _affine(y, scale, bias, n, n < N)
    if GATED:
        y = y * tl.sigmoid(y) * _affine(value, scale, bias, N + n, n < N)
    in_out = (m < rows) & (n < N)
    if residual is not None:
        y += tl.load(residual + m * N + n, in_out, 0.0).to(tl.float32)
    tl.store(out + m * N + n, y, in_out)


@triton.jit
def _affine(y, scale, bias, n, mask):
    if scale is not None:
        y *= tl.load(scale + n, mask, 0.0).to(tl.float32)
    if bias is not None:
        y += tl.load(bias + n, mask, 0.0).to(tl.float32)
    return y


def linear(
    x: Tensor,  # [B, K]
    weight: Tensor,  # [N, K], or [2N, K] if gated, with the gate's rows first
    scale: Tensor | None = None,  # of each row of an int8 weight
    bias: Tensor | None = None,
    *,
    norm: torch.nn.Module | None = None,  # an RMSNorm
    row_gain: Tensor | None = None,  # [B, K]
    gated: bool = False,
    residual: Tensor | None = None,  # [B, N]
) -> Tensor:
    """`residual + swiglu((norm(x) * row_gain) @ weight.T * scale + bias)`, each part optional."""
    (rows, inputs), outputs = x.shape, len(weight) // (1 + gated)
    tile_rows = min(max(triton.next_power_of_2(rows), min(LINEAR_TILES)), max(LINEAR_TILES))
    tile_outputs, tile_inputs, warps, stages = LINEAR_TILES[tile_rows]
    gain, eps = (None, 0.0) if norm is None else (norm.weight, norm.eps)
    stride = 0 if row_gain is None else row_gain.expand_as(x).stride(0)
    out = x.new_empty(rows, outputs)
    with torch.cuda.device_of(x):  # Triton launches on the current device
        _linear[triton.cdiv(rows, tile_rows), triton.cdiv(outputs, tile_outputs)](
            x.contiguous(), weight, scale, bias, gain, row_gain, residual, out, rows, stride, eps,
            outputs, inputs, gated, tile_rows, tile_outputs, tile_inputs * 2 // x.itemsize,
            num_warps=warps, num_stages=stages,
        )  # fmt: skip
    return out


# Triton has float8 only from sm_89 on, so such a ring comes as bytes. A float8 (e4m3) is the sign and bits
# 13 to 7 of the float16 that is 256 times smaller.
@triton.jit
def _to_ring(x, ring):
    if ring.dtype.element_ty == tl.uint8:
        size = tl.minimum(tl.abs(x.to(tl.float32)), 448.0)
        # Adding 2^20 times its power of two rounds it to three binary places. Subnormals end at 2^-6.
        exponent = tl.maximum(size, 2.0**-6).to(tl.int32, bitcast=True) >> 23
        large = ((exponent + 20) << 23).to(tl.float32, bitcast=True)
        bits = ((size + large - large) / 256).to(tl.float16).to(tl.uint16, bitcast=True)
        x = (bits.to(tl.int32) >> 7) | tl.where(x < 0, 0x80, 0)
    return x.to(ring.dtype.element_ty)


@triton.jit
def _from_ring(x, dtype: tl.constexpr):
    if x.dtype == tl.uint8:
        bits = x.to(tl.uint16)
        x = (((bits & 0x7F) << 7) | ((bits & 0x80) << 8)).to(tl.float16, bitcast=True) * 256
    return x.to(dtype)


@triton.jit
def _rotated(heads, mask, rotation, slot, d, D: tl.constexpr):
    """Loads the vectors that begin at `heads`, and applies RoPE."""
    x = tl.load(heads + d, mask, 0.0)
    if rotation is not None:
        cos = tl.load(rotation + slot * D + d // 2 * 2, d < D, 0.0)
        sin = tl.load(rotation + slot * D + (d | 1), d < D, 0.0)
        partner = tl.load(heads + (d ^ 1), mask, 0.0).to(tl.float32)
        x = (x.to(tl.float32) * cos + partner * tl.where(d % 2 == 0, -sin, sin)).to(x.dtype)
    return x


@triton.jit(do_not_specialize=["position", "pinned", "active", "capacity", "window"])
def _attend(
    qkv, rotation, pinned_rotation, ring, position, pinned, active, partials, out, capacity, window,
    H: tl.constexpr, G: tl.constexpr, D: tl.constexpr, BG: tl.constexpr, BD: tl.constexpr, BS: tl.constexpr,
):  # fmt: skip
    """The G queries of one of H key heads, against one split of its ring. Split 0 adds the new entry."""
    slot, head, split = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.program_id(2)
    g, d = tl.arange(0, BG)[:, None], tl.arange(0, BD)[None]
    row, in_query = qkv + slot * (G + 2) * H * D, (g < G) & (d < D)
    query = _rotated(row + (head * G + g) * D, in_query, rotation, slot, d, D)
    keys = ring + (slot * 2 * H + head) * capacity * D  # in 64 bits, since `slot` is
    values = ring + (slot * 2 * H + H + head) * capacity * D

    now, prompt = tl.load(position + slot).to(tl.int32), 0
    if pinned is not None:
        prompt = tl.load(pinned + slot).to(tl.int32)
        pinned_query = _rotated(row + (head * G + g) * D, in_query, pinned_rotation, slot, d, D)
    turning = capacity - prompt  # entries that take turns
    cached = tl.minimum(now, window - 1)  # entries that the query sees beside its own
    shift = (now - cached) % turning
    if active is not None:
        cached = tl.where(tl.load(active + slot), cached, 0)

    key = _to_ring(_rotated(row + (G * H + head) * D, d < D, rotation, slot, d, D), ring)
    value = _to_ring(tl.load(row + (G * H + H + head) * D + d, d < D, 0.0), ring)
    newest = (prompt + (now - prompt) % turning) * D + d
    tl.store(keys + newest, key, (d < D) & (split == 0))
    tl.store(values + newest, value, (d < D) & (split == 0))

    # The running softmax: the highest score, the sum of the weights, and the weighted sum of the values.
    own = tl.sum(query.to(tl.float32) * _from_ring(key, tl.float32), 1) * D**-0.5
    top = tl.where(split == 0, own, -1e30)
    total = tl.zeros((BG,), tl.float32) + tl.where(split == 0, 1.0, 0.0)
    mixed = total[:, None] * _from_ring(value, tl.float32)
    share = tl.cdiv(cached, tl.num_programs(2) * BS) * BS
    for start in range(split * share, tl.minimum((split + 1) * share, cached), BS):
        s = start + tl.arange(0, BS)
        index = tl.where(s < prompt, s, tl.where(s + shift < capacity, s + shift, s + shift - turning))
        entries, in_ring = index[:, None] * D + d, (s[:, None] < cached) & (d < D)
        tile = tl.trans(_from_ring(tl.load(keys + entries, in_ring, 0), query.dtype))
        scores = tl.dot(query, tile, None, "ieee")
        if pinned is not None:
            scores = tl.where(s[None] < prompt, tl.dot(pinned_query, tile, None, "ieee"), scores)
        scores = tl.where(s[None] < cached, scores * D**-0.5, -1e30)
        higher = tl.maximum(top, tl.max(scores, 1))
        decay, weights = tl.exp(top - higher), tl.exp(scores - higher[:, None])
        seen = _from_ring(tl.load(values + entries, in_ring, 0), query.dtype)
        mixed = tl.dot(weights.to(query.dtype), seen, mixed * decay[:, None], "ieee")
        top, total = higher, total * decay + tl.sum(weights, 1)

    query_head = (slot * H + head) * G + g
    if partials is None:
        tl.store(out + query_head * D + d, mixed / total[:, None], in_query)
    else:
        partial = partials + (query_head * tl.num_programs(2) + split) * (D + 2)
        tl.store(partial + d, mixed, in_query)
        tl.store(partial + D, top[:, None], g < G)
        tl.store(partial + D + 1, total[:, None], g < G)


@triton.jit(do_not_specialize=["splits"])
def _merge(partials, out, splits, D: tl.constexpr, BD: tl.constexpr, BSPLITS: tl.constexpr):
    """Joins the running softmaxes of one query head's splits."""
    split, d = tl.arange(0, BSPLITS), tl.arange(0, BD)
    partial = partials + (tl.program_id(0) * splits + split) * (D + 2)
    tops = tl.load(partial + D, split < splits, -1e30)
    weights = tl.exp(tops - tl.max(tops, 0))
    total = tl.sum(tl.load(partial + D + 1, split < splits, 0.0) * weights, 0)
    mixed = tl.load(partial[:, None] + d[None], (split[:, None] < splits) & (d[None] < D), 0.0)
    tl.store(out + tl.program_id(0) * D + d, tl.sum(mixed * weights[:, None], 0) / total, d < D)


def attend(
    qkv: Tensor,  # [B, (heads + 2 * kv_heads) * D]
    ring: Tensor,  # one layer of a `RingCache`
    position: Tensor,  # [B]
    window: int,
    *,
    rotation: Tensor | None = None,  # from `Rope`, as real pairs
    pinned: Tensor | None = None,  # [B]
    pinned_rotation: Tensor | None = None,
    active: Tensor | None = None,  # [B]
) -> Tensor:
    """RoPE, the write to the ring, and attention: [B, heads * D]. A slot reads only what it has filled."""
    slots, kv_heads, capacity, size = len(ring), ring.shape[1] // 2, *ring.shape[2:]
    heads = qkv.shape[1] // size - 2 * kv_heads
    group = heads // kv_heads
    tile_group, tile_size = (max(16, triton.next_power_of_2(each)) for each in (group, size))
    tile_entries = ATTENTION_TILE * 2 // qkv.itemsize
    splits = max(1, min(MAX_SPLITS, window // (2 * tile_entries), ATTENTION_PROGRAMS // (slots * kv_heads)))
    partials = qkv.new_empty(slots, heads, splits, size + 2, dtype=torch.float32) if splits > 1 else None
    out = qkv.new_empty(slots, heads * size)
    with torch.cuda.device_of(qkv):
        _attend[slots, kv_heads, splits](
            qkv, rotation, pinned_rotation, ring.view(torch.uint8) if ring.itemsize == 1 else ring,
            position, pinned, None if active is None else active.contiguous(), partials, out,
            capacity, window, kv_heads, group, size, tile_group, tile_size, tile_entries, num_stages=2,
        )  # fmt: skip
        if splits > 1:
            _merge[(slots * heads,)](partials, out, splits, size, tile_size, MAX_SPLITS)
    return out
