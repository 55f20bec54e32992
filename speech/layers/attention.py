"""Attention and its ring cache. B is slots, T new positions, S cached ones, H heads and D their size."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from speech.layers.linear import Linear
from speech.layers.rope import rotate
from speech.layers.state import SlotState


@dataclass
class RingCache(SlotState):
    """Keys and values of the latest positions of each slot. Position p lives at index p % capacity."""

    layers: list[Tensor]  # [B, 2 * kv_heads, capacity, D]: the keys' heads, then the values'
    position: Tensor  # [B], how many positions each slot has seen

    @property
    def capacity(self) -> int:
        return self.layers[0].shape[2]

    def adopt(self, source: "RingCache", length: int) -> None:
        """Continue from `source`, which has seen `length` positions and may have another capacity."""
        kept = min(length, self.capacity, source.capacity)
        positions = torch.arange(length - kept, length, device=self.position.device)
        for mine, theirs in zip(self.layers, source.layers, strict=True):
            mine.index_copy_(2, positions % self.capacity, theirs[:, :, positions % source.capacity])
        self.position.fill_(length)

    def visible(self, positions: Tensor, kv_len: int, window: int | None, frame: int) -> Tensor:
        """Which of the first `kv_len` entries each query sees once `positions` are written: [B, T, S]."""
        newest = positions[:, -1:]
        index = torch.arange(kv_len, device=positions.device)
        keys = (newest - (newest - index) % self.capacity)[:, None]
        queries = positions[..., None]
        seen = (keys >= 0) & (keys <= queries)
        if window is not None:
            seen &= keys >= (queries // frame + 1) * frame - window
        return seen


@dataclass(frozen=True)
class AttentionMetadata:
    """What the layers of one pass share, worked out once."""

    rotation: Tensor | None = None  # from `Rope`
    bias: Tensor | None = None  # from `attention_bias`; None lets every query see every key
    index: Tensor | None = None  # [B, 1, T, 1], where the new keys go in the ring
    kv_len: int = 0  # how many of the ring's entries are read


def attention_bias(visible: Tensor, group: int, dtype: torch.dtype) -> Tensor:
    """A mask [B, T, S] as an additive bias [B, 1, group * T, S], for `group` query heads per key head."""
    bias = torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)
    return (bias.repeat(1, group, 1) if group > 1 else bias)[:, None]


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
        if metadata.rotation is not None:
            turned = qkv[:, :, : self.heads + self.kv_heads]
            turned.copy_(rotate(turned, metadata.rotation))
        queries, keys_values = qkv.transpose(1, 2).split([self.heads, 2 * self.kv_heads], dim=1)
        if ring is not None:
            assert metadata.index is not None
            ring.scatter_(2, metadata.index.expand_as(keys_values), keys_values)
            keys_values = ring[:, :, : metadata.kv_len]
        keys, values = keys_values.chunk(2, dim=1)
        # Query heads that share a key head attend as one longer sequence, so keys are never repeated.
        queries = queries.reshape(batch, self.kv_heads, -1, self.head_dim)
        mixed = functional.scaled_dot_product_attention(queries, keys, values, attn_mask=metadata.bias)
        return self.out(mixed.reshape(batch, self.heads, length, -1).transpose(1, 2).flatten(2))
