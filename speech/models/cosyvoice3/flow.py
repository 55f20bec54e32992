"""The flow: speech tokens to conditions, the DiT that steers noise into mel frames, and its solver.

B is requests and T frames. The DiT runs two rows for each request: with its conditions, and without.
Under the chunk mask no frame sees a later chunk, so each chunk is solved once: every Euler step keeps
the keys and values that it made, and the inputs of its position convolutions.
"""

import math
import mmap
from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from speech.errors import NonFiniteError
from speech.layers.attention import Attention, AttentionMetadata, attention_bias
from speech.layers.conv import CausalConv, ConvState
from speech.layers.graphs import buckets
from speech.layers.linear import Linear
from speech.layers.rope import Rope
from speech.layers.state import SlotState
from speech.models.cosyvoice3.config import (
    EULER_STEPS,
    FRAMES_PER_TOKEN,
    MEL_BANDS,
    SPEECH_TOKENS,
    TIMES,
    FlowConfig,
)
from speech.runtime.batch import BatchRunner, Shape

TOKENS_BEHIND = 2  # that a token's condition depends on
NOISE_FRAMES = 15_000
# A second of cache takes 90 MB in 16 bits, so it holds 40: the first 30, which cover the longest prompt,
# and the latest 10.
FIRST_FRAMES, LATEST_FRAMES = 1500, 500
CAPACITY = FIRST_FRAMES + LATEST_FRAMES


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
        self, mel: Tensor, conditions: Tensor, conv_state: ConvState, active: Tensor | None = None
    ) -> Tensor:
        """The noisy mel [B, T, bands] and its conditions [B, T, 3 * bands], as [2B, T, dim]."""
        mel = mel.to(conditions.dtype)
        rows = [torch.cat([mel, given], dim=2) for given in (conditions, torch.zeros_like(conditions))]
        x = place = self.project_in(torch.stack(rows, dim=1).flatten(0, 1))
        for convolution in self.position:
            place = functional.mish(convolution(place, conv_state, active))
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


@dataclass(frozen=True, eq=False)
class VoicePrompt:
    """The speech that the flow continues."""

    key: str  # equal for equal prompts
    tokens: list[int]
    mel: NDArray[np.float32]  # [frames, bands]
    speaker: NDArray[np.float32]


class FlowChunk(NamedTuple):
    """A chunk of one slot's mel, and its next Euler step."""

    slot: int
    start: int  # in frames, from the start of the prompt
    frames: int
    step: int = 0


@dataclass
class EulerState(SlotState):
    mel: Tensor  # [B, T, bands], the chunk being solved; all Euler steps share this and `conditions`
    conditions: Tensor  # [B, T, 3 * bands]
    rings: list[Tensor]  # by block: [B, 2, 2 * heads, CAPACITY + 1, head_dim]; padding writes to the last
    conv_state: ConvState  # [B, 2, positions, channels]


class EulerBatch(BatchRunner[EulerState]):
    """One of the Euler steps, for a chunk of each request. A shape's variant is the chunks' frames."""

    def __init__(
        self, dit: Dit, index: int, mel: Tensor, conditions: Tensor, prefixes: dict[int, "_Prefix"]
    ) -> None:
        self.dit, self.index, config, slots = dit, index, dit.config, len(mel)
        self._prefixes = prefixes
        ring = (slots, 2, 2 * config.heads, CAPACITY + 1, config.head_dim)
        pairs = ConvState.of(dit, 2 * slots).by_layer
        by_layer = {conv: left_context.unflatten(0, (slots, 2)) for conv, left_context in pairs.items()}
        rings = [_lazy_zeros(ring, conditions) for _ in dit.blocks]
        state, frames = EulerState(mel, conditions, rings, ConvState(by_layer)), config.chunk_frames
        super().__init__(state, [frames, frames], {frames: buckets(512, CAPACITY)})

    def reset_slots(self) -> None:
        self._prefixes.clear()  # they lie in the rings
        super().reset_slots()

    def step(self, state: EulerState, shape: Shape, active: Tensor, start: Tensor, count: Tensor) -> Tensor:
        """Each slot's chunk has `count` [B] frames from frame `start` [B]."""
        dit, frames = self.dit, shape.variant
        start, count = (x[:, None].expand(-1, 2).reshape(-1, 1) for x in (start, count * active))
        offsets = torch.arange(frames, device=self.device)
        positions, padding = start + offsets, offsets >= count
        wrapped = FIRST_FRAMES + (positions - FIRST_FRAMES) % LATEST_FRAMES
        index = torch.minimum(positions, wrapped).masked_fill(padding, CAPACITY)
        visible = torch.arange(shape.kv_len, device=self.device) < start + count
        bias = attention_bias(visible[:, None], 1, state.conditions.dtype)
        metadata = AttentionMetadata(dit.rotation(positions), bias, index[:, None, :, None], shape.kv_len)

        mel = state.mel[:, :frames]
        conv_state = ConvState(
            {conv: left_context.flatten(0, 1) for conv, left_context in state.conv_state.by_layer.items()}
        )
        x = dit.enter(mel, state.conditions[:, :frames], conv_state, count[:, 0] > 0)
        for block, ring in zip(dit.blocks, state.rings, strict=True):
            x = block(x, self.index, metadata, ring.flatten(0, 1))
        change = dit.change(dit.velocities(x, self.index), self.index)
        return mel.add_(change.masked_fill(padding[::2, :, None], 0))


class _Prefix(NamedTuple):
    """The part of a voice's prompt that a slot's rings begin with, and the convolutions' state at its end."""

    key: str
    frames: int
    conv_states: list[ConvState]  # by Euler step


class FlowSolver:
    """Solves a chunk at a time for many requests, or a whole piece for one. Its methods are engine steps."""

    def __init__(self, flow: Flow, slots: int) -> None:
        frames, like = flow.config.chunk_frames, flow.dit.modulation
        self.flow, self.device = flow, like.device
        self._mel = like.new_zeros(slots, frames, MEL_BANDS, dtype=torch.float32)
        self._conditions = like.new_zeros(slots, frames, 3 * MEL_BANDS)
        self._prefixes: dict[int, _Prefix] = {}  # by slot
        shared = self._mel, self._conditions, self._prefixes
        self.steps = [EulerBatch(flow.dit, step, *shared) for step in range(EULER_STEPS)]
        # Every request starts from the same noise, as it does in the publisher's code.
        noise = torch.randn(MEL_BANDS, NOISE_FRAMES, generator=torch.Generator().manual_seed(0))
        self.noise = noise.T.contiguous().to(self.device)

    @staticmethod
    def slot_bytes(flow: Flow) -> int:
        config = flow.config
        per_frame = EULER_STEPS * config.layers * 2 * 2 * config.heads * config.head_dim
        return CAPACITY * per_frame * flow.dit.modulation.itemsize

    def resume(self, slot: int, voice: VoicePrompt) -> int:
        """Start a request, and return how many frames of its prompt an earlier one has solved already."""
        holders = [other for other, prefix in self._prefixes.items() if prefix.key == voice.key]
        if not holders:
            self._prefixes.pop(slot, None)
            for step in self.steps:
                step.state.conv_state.row(slot).reset()
            return 0
        holder = slot if slot in holders else holders[0]
        prefix = self._prefixes[slot] = self._prefixes[holder]
        for step, conv_state in zip(self.steps, prefix.conv_states, strict=True):
            step.state.conv_state.row(slot).copy_from(conv_state)
            for ring in step.state.rings if holder != slot else ():
                ring[slot, :, :, : prefix.frames] = ring[holder, :, :, : prefix.frames]
        return prefix.frames

    def cache_prefix(self, slot: int, voice: VoicePrompt, frames: int) -> None:
        """Note that the slot has just solved `frames` of a prompt, none of which depend on the text."""
        conv_states = [step.state.conv_state.row(slot).clone() for step in self.steps]
        self._prefixes[slot] = _Prefix(voice.key, frames, conv_states)

    def begin(self, chunk: FlowChunk, voice: VoicePrompt, tokens: list[int]) -> None:
        slot, start, frames, _ = chunk
        self._mel[slot, :frames] = self.noise[start : start + frames]
        self._conditions[slot, :frames] = self.conditions(voice, tokens, start, frames)

    def advance(self, chunks: list[FlowChunk]) -> list[FlowChunk]:
        """Take one Euler step with the chunks that are furthest behind. The rest wait, and are joined."""
        step = min(chunk.step for chunk in chunks)
        runner, moving = self.steps[step], [chunk for chunk in chunks if chunk.step == step]
        frames = self.flow.config.chunk_frames if runner.backend else max(chunk.frames for chunk in moving)
        kv_len = min(max(chunk.start + chunk.frames for chunk in moving), CAPACITY)
        runner.launch({chunk.slot: (chunk.start, chunk.frames) for chunk in moving}, kv_len, frames)
        return [chunk._replace(step=step + 1) if chunk.step == step else chunk for chunk in chunks]

    def solved(self, chunk: FlowChunk) -> Tensor:
        mel = self._mel[chunk.slot, : chunk.frames]
        if not mel.isfinite().all():
            self._prefixes.pop(chunk.slot, None)
            for step in self.steps:
                step.state.row(chunk.slot).reset()
            raise NonFiniteError("CosyVoice3")
        return mel.clone()

    def solve_whole(self, voice: VoicePrompt, tokens: list[int]) -> Generator[Tensor | None]:
        """Without mask or cache. Yields None after each short piece of work, and lastly the mel."""
        dit, frames = self.flow.dit, len(tokens) * FRAMES_PER_TOKEN
        mel, conditions = self.noise[None, :frames], self.conditions(voice, tokens, 0, frames)[None]
        metadata = AttentionMetadata(dit.rotation(torch.arange(frames, device=self.device)[None]))
        for step in range(EULER_STEPS):
            x = dit.enter(mel, conditions, ConvState.of(dit, 2))
            for block in dit.blocks:
                yield None
                x = block(x, step, metadata)
            mel = mel + dit.change(dit.velocities(x, step), step)
        yield mel[0]

    def conditions(self, voice: VoicePrompt, tokens: list[int], start: int, frames: int) -> Tensor:
        """The prompt's mel, the content and the timbre of some frames: [frames, 3 * bands]."""
        conditioner, like = self.flow.conditioner, self._conditions
        first, last = start // FRAMES_PER_TOKEN, (start + frames) // FRAMES_PER_TOKEN
        behind = min(first, TOKENS_BEHIND)
        window = torch.tensor([tokens[first - behind : last + conditioner.tokens_ahead]], device=self.device)
        content = conditioner.content(window)[0, behind:].repeat_interleave(FRAMES_PER_TOKEN, dim=0)[:frames]
        known = like.new_tensor(voice.mel[start : start + frames])
        timbre = conditioner.timbre(like.new_tensor(voice.speaker)).expand(frames, -1)
        return torch.cat([functional.pad(known, (0, 0, 0, frames - len(known))), content, timbre], dim=1)


def _lazy_zeros(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """On the CPU these take memory only once they are written, and a short piece writes few of them."""
    if like.device.type != "cpu":
        return like.new_zeros(shape)
    return torch.frombuffer(mmap.mmap(-1, math.prod(shape) * like.itemsize), dtype=like.dtype).view(shape)
