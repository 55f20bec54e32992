"""RoPE and attention. T is a step's positions, H key heads, G queries per key head, and D their size."""

# mypy: disable-error-code="no-untyped-def"

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from speech.layers.kernels.launch import PRECISION, launch
from speech.layers.rope import TURN

ATTENTION_TILE = 64  # cache entries at 16 bits
ATTENTION_PROGRAMS = 1024  # a ring is split until about this many programs share the work
MAX_SPLITS = 32
MIN_TILE = 16  # of each side of a `tl.dot`


@triton.jit(do_not_specialize=["position", "last"])
def _rotations(
    position, rates, out, last,
    PHASES: tl.constexpr, RADIANS: tl.constexpr, T: tl.constexpr, PAIRS: tl.constexpr, BP: tl.constexpr,
):  # fmt: skip
    row, pair = tl.program_id(0), tl.arange(0, BP)
    now = tl.minimum(tl.load(position + row // T) + row % T, last)
    angle = ((now * tl.load(rates + pair, pair < PAIRS, 0)) & (PHASES - 1)).to(tl.float32) * RADIANS
    tl.store(out + 2 * (row * PAIRS + pair), tl.cos(angle), pair < PAIRS)
    tl.store(out + 2 * (row * PAIRS + pair) + 1, tl.sin(angle), pair < PAIRS)


def rotations(position: Tensor, rates: Tensor, length: int, last: int = 2**31 - 1) -> Tensor:
    """`Rope` as real pairs [B * length, D], from each `position` [B] on. Positions stop at `last`."""
    out = position.new_empty(len(position) * length, 2 * len(rates), dtype=torch.float32)
    sizes = length, len(rates), triton.next_power_of_2(len(rates))
    launch(_rotations, (len(out),), position, rates, out, last, TURN, math.tau / TURN, *sizes, num_warps=2)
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
def _rotated(heads, mask, rotation, row, d, D: tl.constexpr):
    """Loads the vectors that begin at `heads`, and applies a row of `rotation` to them."""
    x = tl.load(heads + d, mask, 0.0)
    if rotation is not None:
        cos = tl.load(rotation + row * D + d // 2 * 2, d < D, 0.0)
        sin = tl.load(rotation + row * D + (d | 1), d < D, 0.0)
        partner = tl.load(heads + (d ^ 1), mask, 0.0).to(tl.float32)
        x = (x.to(tl.float32) * cos + partner * tl.where(d % 2 == 0, -sin, sin)).to(x.dtype)
    return x


@triton.jit(do_not_specialize=["position", "pinned", "active", "capacity", "window"])
def _attend(
    qkv, rotation, pinned_rotation, ring, position, pinned, active, partials, out, capacity, window,
    T: tl.constexpr, FRAME: tl.constexpr, H: tl.constexpr, G: tl.constexpr, D: tl.constexpr,
    BG: tl.constexpr, BD: tl.constexpr, BS: tl.constexpr,
):  # fmt: skip
    """One position's queries of one key head, against one split of its ring. Split 0 adds the new entries."""
    row, head, split = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.program_id(2)
    slot, t, width = row // T, tl.program_id(0) % T, (G + 2) * H * D
    g, d = tl.arange(0, BG)[:, None], tl.arange(0, BD)[None]
    queries, in_query = qkv + row * width + (head * G + g) * D, (g < G) & (d < D)
    query = _rotated(queries, in_query, rotation, row, d, D)
    keys = ring + (slot * 2 * H + head) * capacity * D  # in 64 bits, since `slot` is
    values = ring + (slot * 2 * H + H + head) * capacity * D

    now, prompt = tl.load(position + slot).to(tl.int32), 0
    if pinned is not None:
        prompt = tl.load(pinned + slot).to(tl.int32)
        pinned_query = _rotated(queries, in_query, pinned_rotation, row, d, D)
    turning = capacity - prompt  # entries that are overwritten in turn
    oldest = tl.maximum(((now + t) // FRAME + 1) * FRAME - window, 0)
    cached = tl.where(tl.load(active + slot), now - oldest, 0)  # entries of earlier steps that it sees
    shift = oldest % turning

    # The running softmax: the highest score, the sum of the weights, and the weighted sum of the values.
    top, total = tl.full((BG,), -1e30, tl.float32), tl.zeros((BG,), tl.float32)
    mixed = tl.zeros((BG, BD), tl.float32)
    # This step's entries come from `qkv`, since other programs may not have written them yet.
    for u in tl.static_range(T):
        if (split == 0) & (u <= t):
            new = qkv + (slot * T + u) * width + (G * H + head) * D
            key = _to_ring(_rotated(new, d < D, rotation, slot * T + u, d, D), ring)
            value = _to_ring(tl.load(new + H * D + d, d < D, 0.0), ring)
            entry = (prompt + (now + u - prompt) % turning) * D + d
            tl.store(keys + entry, key, (d < D) & (u == t))
            tl.store(values + entry, value, (d < D) & (u == t))
            score = tl.sum(query.to(tl.float32) * _from_ring(key, tl.float32), 1) * D**-0.5
            higher = tl.maximum(top, score)
            decay, weight = tl.exp(top - higher), tl.exp(score - higher)
            mixed = mixed * decay[:, None] + weight[:, None] * _from_ring(value, tl.float32)
            top, total = higher, total * decay + weight

    share = tl.cdiv(cached, tl.num_programs(2) * BS) * BS
    for start in range(split * share, tl.minimum((split + 1) * share, cached), BS):
        s = start + tl.arange(0, BS)
        index = tl.where(s < prompt, s, tl.where(s + shift < capacity, s + shift, s + shift - turning))
        entries, in_ring = index[:, None] * D + d, (s[:, None] < cached) & (d < D)
        tile = tl.trans(_from_ring(tl.load(keys + entries, in_ring, 0), query.dtype))
        scores = tl.dot(query, tile, None, PRECISION)
        if pinned is not None:
            scores = tl.where(s[None] < prompt, tl.dot(pinned_query, tile, None, PRECISION), scores)
        scores = tl.where(s[None] < cached, scores * D**-0.5, -1e30)
        higher = tl.maximum(top, tl.max(scores, 1))
        decay, weights = tl.exp(top - higher), tl.exp(scores - higher[:, None])
        seen = _from_ring(tl.load(values + entries, in_ring, 0), query.dtype)
        mixed = tl.dot(weights.to(query.dtype), seen, mixed * decay[:, None], PRECISION)
        top, total = higher, total * decay + tl.sum(weights, 1)

    query_head = (row * H + head) * G + g
    if tl.num_programs(2) == 1:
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
    qkv: Tensor,  # [B * T, (heads + 2 * kv_heads) * D]
    ring: Tensor,  # one layer of a `RingCache`
    position: Tensor,  # [B]
    window: int,
    *,
    frame: int = 1,  # as in `TransformerConfig`
    rotation: Tensor | None = None,  # from `rotations`
    pinned: Tensor | None = None,  # [B], only with T = 1
    pinned_rotation: Tensor | None = None,
    active: Tensor | None = None,  # [B]
) -> Tensor:
    """RoPE, the write to the ring, and attention: [B * T, heads * D]. Only filled entries are read."""
    rows, kv_heads, capacity, size = len(qkv), ring.shape[1] // 2, *ring.shape[2:]
    length, heads = rows // len(ring), qkv.shape[1] // size - 2 * kv_heads
    group, tile_entries = heads // kv_heads, ATTENTION_TILE * 2 // qkv.itemsize
    most = min(MAX_SPLITS, ATTENTION_PROGRAMS // (rows * kv_heads))
    splits = max(1, min(most, window // (2 * length * tile_entries)))
    partials = qkv.new_empty(rows, heads, splits, size + 2, dtype=torch.float32)
    active = torch.ones_like(position, dtype=torch.bool) if active is None else active.contiguous()
    out = qkv.new_empty(rows, heads * size)
    launch(
        _attend, (rows, kv_heads, splits),
        qkv, rotation, pinned_rotation, ring.view(torch.uint8) if ring.itemsize == 1 else ring,
        position, pinned, active, partials, out, capacity, window,
        length, frame, kv_heads, group, size, _tile(group), _tile(size), tile_entries, num_stages=2,
    )  # fmt: skip
    if splits > 1:
        launch(_merge, (rows * heads,), partials, out, splits, size, _tile(size), MAX_SPLITS)
    return out


@triton.jit
def _attend_block(
    qkv, rotation, out,
    T: tl.constexpr, H: tl.constexpr, G: tl.constexpr, D: tl.constexpr, BT: tl.constexpr, BD: tl.constexpr,
):  # fmt: skip
    """One query head of one sequence, in which every position sees every other."""
    head, t, d = tl.program_id(1), tl.arange(0, BT)[:, None], tl.arange(0, BD)[None]
    rows, inside = tl.program_id(0) * T + t, (t < T) & (d < D)
    heads, turn = qkv + rows * (G + 2) * H * D, tl.minimum(t, T - 1)
    query = _rotated(heads + head * D, inside, rotation, turn, d, D)
    key = _rotated(heads + (G * H + head // G) * D, inside, rotation, turn, d, D)
    value = tl.load(heads + (G * H + H + head // G) * D + d, inside, 0.0)
    scores = tl.dot(query, tl.trans(key), None, PRECISION) * D**-0.5
    scores = tl.where(tl.arange(0, BT)[None] < T, scores, -1e30)
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    mixed = tl.dot(weights.to(value.dtype), value, None, PRECISION) / tl.sum(weights, 1)[:, None]
    tl.store(out + (rows * G * H + head) * D + d, mixed, inside)


def attend_block(qkv: Tensor, length: int, heads: int, kv_heads: int, rotation: Tensor | None) -> Tensor:
    """RoPE and two-way attention within each `length` rows of `qkv`. `rotation` is [length, D]."""
    size = qkv.shape[1] // (heads + 2 * kv_heads)
    out = qkv.new_empty(len(qkv), heads * size)
    sizes = length, kv_heads, heads // kv_heads, size, _tile(length), _tile(size)
    launch(_attend_block, (len(qkv) // length, heads), qkv, rotation, out, *sizes)
    return out


def _tile(size: int) -> int:
    return max(MIN_TILE, triton.next_power_of_2(size))
