"""Attention and its ring cache. B is slots, T new positions, S cached ones, H heads and D their size."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.backends.cuda import SDPAParams, can_use_efficient_attention
from torch.nn import functional

from speech.layers.linear import Linear
from speech.layers.rope import rotate, rotate_
from speech.layers.state import SlotState

MAX_PINNED = 1024  # positions; the plain path reads that many keys twice once the window is full
BIAS_ALIGNMENT = 16  # elements; the memory-efficient attention kernel refuses other row strides


@dataclass
class RingCache(SlotState):
    """Keys and values of the latest positions of each slot. Position p lives at index p % capacity.

    A slot's first `pinned` positions are never evicted, and only the indices after them are reused.
    They count towards the window, and a query sees them as if they stood just before its oldest key.
    """

    layers: list[Tensor]  # [B, 2 * kv_heads, capacity, D]: the keys' heads, then the values'
    position: Tensor  # [B], how many positions each slot has seen
    pinned: Tensor | None = None  # [B], at most `max_pinned`; set once the slot has seen them

    @property
    def capacity(self) -> int:
        return self.layers[0].shape[2]

    @property
    def max_pinned(self) -> int:
        return min(MAX_PINNED, self.capacity * 3 // 4)

    def adopt(self, source: "RingCache", length: int) -> None:
        """Continue from `source`, which has seen `length` positions. Capacity and dtype may differ."""
        kept = min(length, self.capacity, source.capacity)
        positions = torch.arange(length - kept, length, device=self.position.device)
        for mine, theirs in zip(self.layers, source.layers, strict=True):
            entries = _storable(theirs, mine)[:, :, positions % source.capacity]
            _storable(mine, mine).index_copy_(2, positions % self.capacity, entries)
        self.position.fill_(length)

    def index(self, positions: Tensor) -> Tensor:
        """Where new `positions` [B, T] go."""
        if self.pinned is None:
            return positions % self.capacity
        pinned = self.pinned[:, None]
        return pinned + (positions - pinned) % (self.capacity - pinned)

    def visible(self, positions: Tensor, kv_len: int, window: int | None, frame: int) -> Tensor:
        """Which of the first `kv_len` entries each query sees once `positions` are written: [B, T, S]."""
        pinned = 0 if self.pinned is None else self.pinned[:, None, None]
        queries, newest = positions[..., None], positions[:, -1:, None]
        index = torch.arange(kv_len, device=positions.device)
        keys = newest - (newest - index) % (self.capacity - pinned)
        seen = (keys >= pinned) & (keys <= queries)
        if window is not None:
            seen &= keys >= (queries // frame + 1) * frame - (window - pinned)
        return seen if self.pinned is None else seen | (index < pinned)


def _storable(entries: Tensor, ring: Tensor) -> Tensor:
    """In the ring's dtype. Float8 is clamped, since it has no infinity, and viewed as bytes, for indexing."""
    if ring.itemsize > 1:
        return entries.to(ring.dtype)
    if entries.dtype != ring.dtype:
        limit = torch.finfo(ring.dtype).max
        entries = entries.clamp(-limit, limit).to(ring.dtype)
    return entries.view(torch.uint8)


@dataclass(frozen=True)
class AttentionMetadata:
    """RoPE table, mask and cache indices of one forward pass."""

    rotation: Tensor | None = None  # from `Rope`
    bias: Tensor | None = None  # from `attention_bias`; None lets every query see every key
    index: Tensor | None = None  # [B, 1, T, 1], where the new keys go in the ring
    kv_len: int = 0  # how many of the ring's entries are read
    pinned: Tensor | None = None  # [B, 1, 1, P], which of the first P entries are pinned
    pinned_rotation: Tensor | None = None  # of the queries against those


def attention_bias(visible: Tensor, group: int, dtype: torch.dtype) -> Tensor:
    """A mask [B, T, S] as an additive bias [B, 1, group * T, S], for `group` query heads per key head."""
    bias = torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)
    return (bias.repeat(1, group, 1) if group > 1 else bias)[:, None]


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    """`scaled_dot_product_attention`, but never on cuDNN, which stalls to build a plan for each new shape.

    Torch's switches for its backends are process-wide, so this names the operator instead.
    """
    if not queries.is_cuda or torch.version.hip:
        return functional.scaled_dot_product_attention(queries, keys, values, attn_mask=bias)
    if not can_use_efficient_attention(SDPAParams(queries, keys, values, bias, 0.0, False, False)):
        return torch.ops.aten._scaled_dot_product_attention_math(queries, keys, values, bias)[0]
    if bias is not None:
        if any(stride % BIAS_ALIGNMENT for stride in bias.stride()[:-1]):
            bias = functional.pad(bias, (0, -bias.shape[-1] % BIAS_ALIGNMENT))[..., : bias.shape[-1]]
        bias = bias.expand(*queries.shape[:-1], -1)
    return torch.ops.aten._scaled_dot_product_efficient_attention(queries, keys, values, bias, False)[0]


class Attention(nn.Module):
    def __init__(
        self, dim: int, heads: int, kv_heads: int, head_dim: int, *, qkv_bias: bool, out_bias: bool
    ) -> None:
        super().__init__()
        self.heads, self.kv_heads, self.head_dim = heads, kv_heads, head_dim
        self.qkv = Linear(dim, (heads + 2 * kv_heads) * head_dim, bias=qkv_bias)
        self.out = Linear(heads * head_dim, dim, bias=out_bias)

    def forward(self, x: Tensor, metadata: AttentionMetadata, ring: Tensor | None = None) -> Tensor:
        """x [B, T, dim]. With a `ring`, the new keys and values are written to it and then it is read."""
        batch, length, _ = x.shape
        qkv = self.qkv(x).view(batch, length, -1, self.head_dim)
        pinned_queries = None
        if metadata.pinned_rotation is not None:
            pinned_queries = rotate(qkv[:, :, : self.heads], metadata.pinned_rotation).transpose(1, 2)
        if metadata.rotation is not None:
            rotate_(qkv[:, :, : self.heads + self.kv_heads], metadata.rotation)
        queries, keys_values = qkv.transpose(1, 2).split([self.heads, 2 * self.kv_heads], dim=1)
        if ring is not None:
            assert metadata.index is not None
            index = metadata.index.expand_as(keys_values)
            _storable(ring, ring).scatter_(2, index, _storable(keys_values, ring))
            keys_values = ring[:, :, : metadata.kv_len].to(x.dtype)
        keys, values = keys_values.chunk(2, dim=1)
        # Query heads that share a key head attend as one longer sequence, so keys are never repeated.
        queries, bias = queries.reshape(batch, self.kv_heads, -1, self.head_dim), metadata.bias
        if pinned_queries is not None and metadata.pinned is not None and bias is not None:
            # Pinned keys are scored against differently rotated queries. The difference is added as a bias.
            change = (pinned_queries.reshape_as(queries) - queries) * self.head_dim**-0.5
            scores = change @ keys[:, :, : metadata.pinned.shape[-1]].mT * metadata.pinned
            bias = bias + functional.pad(scores, (0, metadata.kv_len - scores.shape[-1]))
        mixed = attend(queries, keys, values, bias)
        return self.out(mixed.reshape(batch, self.heads, length, -1).transpose(1, 2).flatten(2))
