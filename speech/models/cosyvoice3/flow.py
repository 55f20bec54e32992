"""The flow's networks: speech tokens to conditions, and the DiT that steers noise into mel frames.

B is requests and T frames. The DiT runs two rows for each request: with its conditions, and without.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from speech.layers.attention import Attention, AttentionMetadata
from speech.layers.conv import CausalConv, ConvState
from speech.layers.linear import Linear, tile_weights
from speech.layers.placement import Placement
from speech.layers.rope import Rope
from speech.layers.weights import Checkpoint, Weights, copied, load_network, prefixed
from speech.models.cosyvoice3.talker import SPEECH_TOKENS

MEL_BANDS = 80
FRAMES_PER_TOKEN = 2
TOKENS_BEHIND = 2  # that a token's condition depends on
EULER_STEPS = 10
TIMES = [1 - math.cos(step / EULER_STEPS * math.pi / 2) for step in range(EULER_STEPS + 1)]


@dataclass(frozen=True)
class FlowConfig:
    speaker_dim: int
    tokens_ahead: int  # that a token's condition depends on
    look_ahead_dim: int
    chunk_tokens: int  # when streaming, a frame sees its own chunk and all earlier ones
    guidance: float
    dim: int
    layers: int
    heads: int
    head_dim: int
    ffn_dim: int

    @cached_property
    def chunk_frames(self) -> int:
        return self.chunk_tokens * FRAMES_PER_TOKEN


class Conditioner(nn.Module):
    def __init__(self, config: FlowConfig) -> None:
        super().__init__()
        self.tokens_ahead = config.tokens_ahead
        self.embedding = nn.Embedding(SPEECH_TOKENS, MEL_BANDS)
        self.ahead = CausalConv(MEL_BANDS, config.look_ahead_dim, config.tokens_ahead + 1)
        self.behind = CausalConv(config.look_ahead_dim, MEL_BANDS, TOKENS_BEHIND + 1)
        self.speaker = nn.Linear(config.speaker_dim, MEL_BANDS)

    def content(self, tokens: Tensor) -> Tensor:
        """Tokens [B, N] as [B, N, bands], with zeros beyond both ends."""
        x = self.embedding(tokens)
        y = functional.leaky_relu(self.ahead.unpadded(functional.pad(x, (0, 0, 0, self.tokens_ahead))))
        return x + self.behind.unpadded(functional.pad(y, (0, 0, TOKENS_BEHIND, 0)))

    def timbre(self, speaker: Tensor) -> Tensor:
        return self.speaker(functional.normalize(speaker, dim=-1))


def _modulate(x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], gain, shift, eps=1e-6)


class DitBlock(nn.Module):
    def __init__(self, config: FlowConfig) -> None:
        super().__init__()
        dim, heads = config.dim, config.heads
        self.modulation = nn.Parameter(torch.empty(EULER_STEPS, 6, dim))
        self.attention = Attention(dim, heads, heads, config.head_dim, qkv_bias=True, out_bias=True)
        self.up = Linear(dim, config.ffn_dim)
        self.down = Linear(config.ffn_dim, dim)

    def forward(
        self, x: Tensor, step: int, metadata: AttentionMetadata, ring: Tensor | None = None
    ) -> Tensor:
        shift, gain, gate, ffn_shift, ffn_gain, ffn_gate = self.modulation[step]
        x = torch.addcmul(x, gate, self.attention(_modulate(x, gain, shift), metadata, ring))
        wide = functional.gelu(self.up(_modulate(x, ffn_gain, ffn_shift)), approximate="tanh")
        return torch.addcmul(x, ffn_gate, self.down(wide))


class Dit(nn.Module):
    """An Euler step is `enter`, each of the `blocks`, then `velocities` and `change`."""

    def __init__(self, config: FlowConfig) -> None:
        super().__init__()
        self.config = config
        self.project_in = nn.Linear(4 * MEL_BANDS, config.dim)
        self.position = nn.ModuleList(CausalConv(config.dim, config.dim, 31, groups=16) for _ in range(2))
        self.rope = Rope(config.head_dim, 10_000)
        self.blocks = nn.ModuleList(DitBlock(config) for _ in range(config.layers))
        self.modulation = nn.Parameter(torch.empty(EULER_STEPS, 2, config.dim))
        self.project_out = nn.Linear(config.dim, MEL_BANDS)

    def rotation(self, positions: Tensor) -> Tensor:
        """Only the first head is turned, in the queries and in the keys."""
        turn = self.rope(positions)
        heads = torch.arange(2 * self.config.heads, device=positions.device)
        return torch.where((heads % self.config.heads == 0)[:, None], turn, torch.ones_like(turn))

    def enter(
        self, mel: Tensor, conditions: Tensor, carries: ConvState, active: Tensor | None = None
    ) -> Tensor:
        """The noisy mel [B, T, bands] and its conditions [B, T, 3 * bands], as [2B, T, dim]."""
        mel = mel.to(conditions.dtype)
        rows = [torch.cat([mel, given], dim=2) for given in (conditions, torch.zeros_like(conditions))]
        x = place = self.project_in(torch.stack(rows, dim=1).flatten(0, 1))
        for convolution in self.position:
            place = functional.mish(convolution(place, carries, active))
        return x + place

    def velocities(self, x: Tensor, step: int) -> Tensor:
        gain, shift = self.modulation[step]
        return self.project_out(_modulate(x, gain, shift))

    def change(self, velocities: Tensor, step: int) -> Tensor:
        """What this step adds to the mel: [B, T, bands], in float32."""
        guided, free = velocities.float().unflatten(0, (-1, 2)).unbind(1)
        return (guided + self.config.guidance * (guided - free)) * (TIMES[step + 1] - TIMES[step])


class Flow(nn.Module):
    def __init__(self, config: FlowConfig) -> None:
        super().__init__()
        self.config = config
        self.conditioner = Conditioner(config)
        self.dit = Dit(config)


def load_flow(path: Path, config: FlowConfig, placement: Placement) -> Flow:
    checkpoint = Checkpoint.open(path).renamed(lambda name: name.removeprefix("decoder.estimator."))
    flow = load_network(lambda: Flow(config), checkpoint, _weights(checkpoint, config), placement)
    tile_weights(flow)
    return flow


def _weights(checkpoint: Checkpoint, config: FlowConfig) -> Weights:
    yield from copied(checkpoint, "input_embedding", "conditioner.embedding")
    yield from copied(checkpoint, "pre_lookahead_layer.conv1", "conditioner.ahead")
    yield from copied(checkpoint, "pre_lookahead_layer.conv2", "conditioner.behind")
    yield from copied(checkpoint, "spk_embed_affine_layer", "conditioner.speaker")
    yield from prefixed("dit", _dit_weights(checkpoint, config))


def _dit_weights(checkpoint: Checkpoint, config: FlowConfig) -> Weights:
    """The layers that depend on time alone, 42% of the weights, are replaced by their ten results."""

    def linear(name: str, x: Tensor) -> Tensor:
        weight, bias = checkpoint[f"{name}.weight"].float(), checkpoint[f"{name}.bias"].float()
        return functional.linear(x.to(weight.device), weight, bias)

    def modulation(name: str, is_gain: list[int]) -> Tensor:
        rows = linear(name, time).unflatten(1, (len(is_gain), -1))
        return rows + rows.new_tensor(is_gain)[:, None]

    angles = 1000 * torch.tensor(TIMES[:-1])[:, None] * 10_000 ** -torch.linspace(0, 1, 128)
    time = torch.cat([angles.sin(), angles.cos()], dim=1)
    for layer in (0, 2):
        time = functional.silu(linear(f"time_embed.time_mlp.{layer}", time))

    checkpoint.skip(r"rotary_embed\.inv_freq")
    yield from copied(checkpoint, "input_embed.proj", "project_in")
    for index in range(2):
        yield from copied(checkpoint, f"input_embed.conv_pos_embed.conv{index + 1}.0", f"position.{index}")
    for layer in range(config.layers):
        theirs, ours = f"transformer_blocks.{layer}", f"blocks.{layer}"
        yield f"{ours}.modulation", modulation(f"{theirs}.attn_norm.linear", [0, 1, 0, 0, 1, 0])
        for kind in ("weight", "bias"):
            parts = [checkpoint[f"{theirs}.attn.to_{part}.{kind}"] for part in "qkv"]
            yield f"{ours}.attention.qkv.{kind}", torch.cat(parts)
        yield from copied(checkpoint, f"{theirs}.attn.to_out.0", f"{ours}.attention.out")
        yield from copied(checkpoint, f"{theirs}.ff.ff.0.0", f"{ours}.up")
        yield from copied(checkpoint, f"{theirs}.ff.ff.2", f"{ours}.down")
    yield "modulation", modulation("norm_out.linear", [1, 0])
    yield from copied(checkpoint, "proj_out", "project_out")
