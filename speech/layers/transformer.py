"""The pre-norm transformer stack that every network here is a setting of."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from speech.layers.attention import Attention, AttentionMetadata, RingCache, attention_bias
from speech.layers.graphs import buckets
from speech.layers.kernel_choice import Fusable, Trial, TrialBuilder, trial_noise
from speech.layers.linear import TRIAL_ROWS, Linear
from speech.layers.placement import Placement
from speech.layers.rope import Rope, pair_adjacent
from speech.layers.weights import Checkpoint, Weights, copied

TRIAL_WINDOW = 1024
TRIAL_ENTRIES = 8192  # of all of a trial's slots, which bounds its memory


@dataclass(frozen=True)
class TransformerConfig:
    dim: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    ffn_dim: int
    eps: float
    norm: Literal["rms", "layer"] = "rms"
    ffn: Literal["swiglu", "gelu"] = "swiglu"
    biases: frozenset[str] = frozenset()  # which of "qkv", "out", "up" and "down" have one
    rope_base: float | None = None  # None means no positions
    rope_divisors: tuple[float, ...] | None = None
    window: int | None = None  # keys that a query sees, its own included
    frame: int = 1  # positions that come together; the window counts back from the last of them
    final_norm: bool = True
    pins_prompt: bool = False  # its caches have `RingCache.pinned`
    causal: bool = True  # else it has no cache, and every position sees every other
    takes_ffn_gains: bool = False
    step: int = 1  # positions in each pass of the steady step; the kernels serve passes of this length

    def make_norm(self) -> nn.RMSNorm | nn.LayerNorm:
        return nn.RMSNorm(self.dim, self.eps) if self.norm == "rms" else nn.LayerNorm(self.dim, self.eps)


class FeedForward(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.gated = config.ffn == "swiglu"
        width = config.ffn_dim * (2 if self.gated else 1)  # the gate's rows come first
        self.up = Linear(config.dim, width, bias="up" in config.biases)
        self.down = Linear(config.ffn_dim, config.dim, bias="down" in config.biases)

    def forward(self, x: Tensor) -> Tensor:
        x = self.up(x)
        if not self.gated:
            return self.down(functional.gelu(x))
        gate, value = x.chunk(2, dim=-1)
        return self.down(functional.silu(gate) * value)


class Block(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.attention_norm = config.make_norm()
        self.attention = Attention(
            config.dim,
            config.heads,
            config.kv_heads,
            config.head_dim,
            qkv_bias="qkv" in config.biases,
            out_bias="out" in config.biases,
        )
        self.ffn_norm = config.make_norm()
        self.ffn = FeedForward(config)

    def forward(
        self, x: Tensor, metadata: AttentionMetadata, ring: Tensor | None, ffn_gain: Tensor | None
    ) -> Tensor:
        x = x + self.attention(self.attention_norm(x), metadata, ring)
        normed = self.ffn_norm(x)
        return x + self.ffn(normed if ffn_gain is None else normed * ffn_gain)


class Transformer(Fusable):
    cache_dtype: torch.dtype | None = None  # None is that of the weights
    block_rotation: Tensor | None  # [step, head_dim / 2, 2], of a stack that is not causal

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.rope = (
            Rope(config.head_dim, config.rope_base, config.rope_divisors) if config.rope_base else None
        )
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = config.make_norm() if config.final_norm else nn.Identity()
        rotation = None if config.causal else self._rotation(torch.arange(config.step, device="cpu"))
        pairs = None if rotation is None else torch.view_as_real(rotation[:, 0])
        self.register_buffer("block_rotation", pairs, persistent=False)

    def graph_kv_lens(self, least: int, most: int) -> list[int]:
        """The cache lengths that need graphs. The kernels read only filled entries, so one will do."""
        return [most] if self.fused else buckets(least, most)

    def new_cache(self, slots: int, *, block: int = 1, length: int | None = None) -> RingCache:
        """Room for passes of up to `block` positions, in a stream of any length or of at most `length`.

        A pass writes before it reads, so the ring is `block - 1` longer than the window.
        """
        config = self.config
        endless = None if config.window is None else config.window + block - 1
        capacity = min(size for size in (endless, length) if size is not None)
        like = next(self.parameters())
        shape = (slots, 2 * config.kv_heads, capacity, config.head_dim)
        position = like.new_zeros(slots, dtype=torch.int64)
        rings = [like.new_zeros(shape, dtype=self.cache_dtype) for _ in self.blocks]
        return RingCache(rings, position, position.clone() if config.pins_prompt else None)

    def forward(
        self,
        x: Tensor,
        cache: RingCache | None = None,
        *,
        active: Tensor | None = None,
        kv_len: int | None = None,
        ffn_gains: Sequence[Tensor] | None = None,
    ) -> Tensor:
        """Continue each slot of `cache` causally with x [B, T, dim]. Without one, attention is two-way.

        Slots that are not `active` [B] stay where they are: what they write lies outside every window
        and is overwritten when they go on. `kv_len` bounds the positions that any active slot has seen,
        these included, and spares reading the empty part of the ring. `ffn_gains` scale each block's
        normed feed-forward input.
        """
        if self.fused and x.shape[1] == self.config.step and self.config.causal == (cache is not None):
            return self.norm(self._fused_step(x, cache, active, ffn_gains))
        positions = torch.arange(x.shape[1], device=x.device)[None]
        if cache is None:
            metadata = AttentionMetadata(self._rotation(positions))
        else:
            metadata = self._metadata(cache, cache.position[:, None] + positions, kv_len, x.dtype)
            cache.position += x.shape[1] if active is None else x.shape[1] * active
        for layer, block in enumerate(self.blocks):
            ring = None if cache is None else cache.layers[layer]
            x = block(x, metadata, ring, None if ffn_gains is None else ffn_gains[layer])
        return self.norm(x)

    def _rotation(self, positions: Tensor) -> Tensor | None:
        return None if self.rope is None else self.rope(positions)

    def _metadata(
        self, cache: RingCache, positions: Tensor, kv_len: int | None, dtype: torch.dtype
    ) -> AttentionMetadata:
        config = self.config
        kv_len = min(kv_len or cache.capacity, cache.capacity)
        visible = cache.visible(positions, kv_len, config.window, config.frame)
        bias = attention_bias(visible, config.heads // config.kv_heads, dtype)
        index = cache.index(positions)[:, None, :, None]
        metadata = AttentionMetadata(self._rotation(positions), bias, index, kv_len)
        if cache.pinned is None or config.window is None or kv_len < config.window:
            return metadata
        # Off the CPU, reading the longest prompt's length would wait for the device.
        longest = int(cache.pinned.max()) if cache.pinned.is_cpu else min(cache.max_pinned, kv_len)
        pinned = torch.arange(longest, device=positions.device) < cache.pinned[:, None, None, None]
        rotation = self._rotation(positions.clamp(max=config.window - 1)) if longest else None
        return replace(metadata, pinned=pinned, pinned_rotation=rotation)

    def _fused_step(
        self, x: Tensor, cache: RingCache | None, active: Tensor | None, ffn_gains: Sequence[Tensor] | None
    ) -> Tensor:
        """The blocks on the Triton kernels."""
        from speech.layers.kernels import linear

        config, shape = self.config, x.shape
        attend = self._two_way_attention() if cache is None else self._cached_attention(cache, active)
        x = x.flatten(0, 1).contiguous()
        for layer, block in enumerate(self.blocks):
            assert isinstance(block, Block)
            attention, ffn, gain = block.attention, block.ffn, ffn_gains[layer][:, 0] if ffn_gains else None
            qkv = linear(x, *attention.qkv.operands, norm=block.attention_norm)
            x = linear(attend(qkv, layer), *attention.out.operands, residual=x)
            hidden = linear(x, *ffn.up.operands, norm=block.ffn_norm, row_gain=gain, activation=config.ffn)
            x = linear(hidden, *ffn.down.operands, residual=x)
        if cache is not None:
            cache.position.add_(1 if active is None else active, alpha=config.step)
        return x.view(shape)

    def _two_way_attention(self) -> Callable[[Tensor, int], Tensor]:
        from speech.layers.kernels import attend_block

        sizes = self.config.step, self.config.heads, self.config.kv_heads
        return lambda qkv, layer: attend_block(qkv, *sizes, self.block_rotation)

    def _cached_attention(self, cache: RingCache, active: Tensor | None) -> Callable[[Tensor, int], Tensor]:
        from speech.layers.kernels import attend, rotations

        config, position = self.config, cache.position
        window = min(config.window or cache.capacity, cache.capacity)
        active = torch.ones_like(position, dtype=torch.bool) if active is None else active
        shared: dict[str, Any] = {"frame": config.frame, "pinned": cache.pinned, "active": active}
        if self.rope is not None:
            shared["rotation"] = rotations(position, self.rope.rates, config.step)
            if cache.pinned is not None:
                shared["pinned_rotation"] = rotations(position, self.rope.rates, config.step, window - 1)
        return lambda qkv, layer: attend(qkv, cache.layers[layer], position, window, **shared)

    def trials(self) -> Iterator[tuple[Hashable, TrialBuilder]]:
        for rows in TRIAL_ROWS:
            slots = max(1, rows // self.config.step)
            yield (self.config, slots), partial(self._trial, slots)

    def _trial(self, slots: int, placement: Placement) -> Trial:
        """The first block on a cache of noise, with slots from wrapped round to nearly empty."""
        config = self.config
        window = min(config.window or TRIAL_WINDOW, TRIAL_WINDOW, TRIAL_ENTRIES // slots)
        stack = Transformer(replace(config, layers=0, window=window, final_norm=False))
        stack.blocks, stack.rope, stack.cache_dtype = self.blocks[:1], self.rope, self.cache_dtype
        stack.block_rotation = self.block_rotation
        noise = trial_noise(placement, 2, slots, config.step, config.dim)
        x = noise[0] / 100  # small, so that the residual does not hide an error in the block's output
        gains = [1 + noise[1] / 4] if config.takes_ffn_gains else None
        cache = stack.new_cache(slots, block=config.step) if config.causal else None
        halvings = torch.arange(slots, device=placement.device) % 8
        position = (2 * window // config.step // 2**halvings) * config.step
        if cache is not None:
            cache.layers[0].copy_(trial_noise(placement, *cache.layers[0].shape[1:]))
            if cache.pinned is not None:
                cache.pinned.copy_(position // 16)

        def step() -> Tensor:
            stack.fused = self.fused
            if cache is not None:
                cache.position.copy_(position)
            return stack(x, cache, ffn_gains=gains)

        return step


def llama_weights(
    checkpoint: Checkpoint,
    prefix: str,
    config: TransformerConfig,
    norms: tuple[str, str] = ("input_layernorm", "post_attention_layernorm"),
) -> Weights:
    """A stack stored as transformers stores Llama: separate projections, and RoPE that pairs halves."""
    for layer in range(config.layers):
        theirs, ours = f"{prefix}.layers.{layer}", f"blocks.{layer}"
        for kind in ("weight", "bias") if "qkv" in config.biases else ("weight",):
            query, value = (checkpoint[f"{theirs}.self_attn.{part}_proj.{kind}"] for part in "qv")
            name = f"{theirs}.self_attn.k_proj.{kind}"
            key = checkpoint[name] if kind == "weight" or name in checkpoint else torch.zeros_like(value)
            turned = pair_adjacent(torch.cat([query, key]), config.head_dim)
            yield f"{ours}.attention.qkv.{kind}", torch.cat([turned, value])
        yield from copied(checkpoint, f"{theirs}.self_attn.o_proj", f"{ours}.attention.out")
        gate_and_up = [f"{theirs}.mlp.{part}_proj.weight" for part in ("gate", "up")]
        yield f"{ours}.ffn.up.weight", checkpoint.concatenated(gate_and_up)
        yield from copied(checkpoint, f"{theirs}.mlp.down_proj", f"{ours}.ffn.down")
        yield from copied(checkpoint, f"{theirs}.{norms[0]}", f"{ours}.attention_norm")
        yield from copied(checkpoint, f"{theirs}.{norms[1]}", f"{ours}.ffn_norm")
    yield from copied(checkpoint, f"{prefix}.norm", "norm")
