"""Solves the flow, a chunk at a time for many requests, or over a whole piece for one.

Under the chunk mask no frame sees a later chunk, so each is solved once: every Euler step keeps the
keys and values that it made, and the inputs of its position convolutions.
"""

import math
import mmap
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from speech.errors import NonFiniteError
from speech.layers.attention import AttentionMetadata, attention_bias
from speech.layers.conv import ConvState
from speech.layers.graphs import GraphedStep, buckets, round_up
from speech.layers.state import SlotState
from speech.models.cosyvoice3.flow import EULER_STEPS, FRAMES_PER_TOKEN, MEL_BANDS, TOKENS_BEHIND, Flow

NOISE_FRAMES = 15_000
# A second of cache takes 90 MB in 16 bits, so it holds 40: the first 30, which cover the longest prompt,
# and the latest 10.
FIRST_FRAMES, LATEST_FRAMES = 1500, 500
CAPACITY = FIRST_FRAMES + LATEST_FRAMES
SPANS = buckets(512, CAPACITY)

Shape: TypeAlias = tuple[int, int, int, int]  # Euler step, slots, frames, span


@dataclass(frozen=True, eq=False)
class VoicePrompt:
    """The speech that the flow continues."""

    key: str  # equal for equal prompts
    tokens: list[int]
    mel: NDArray[np.float32]  # [frames, bands]
    speaker: NDArray[np.float32]


class Stage(NamedTuple):
    """How far a slot has come with one chunk."""

    slot: int
    start: int  # in frames, from the start of the prompt
    frames: int
    step: int = 0


@dataclass
class _Memory(SlotState):
    """What one Euler step keeps of the earlier chunks. Each slot has two rows."""

    rings: list[Tensor]  # by block: [2B, 2 * heads, CAPACITY + 1, head_dim]; idle rows write to the last
    carries: ConvState


@dataclass(frozen=True)
class _Bookmark:
    """The part of a voice's prompt that a slot's rings begin with, and the carries at its end."""

    key: str
    frames: int
    carries: list[ConvState]


class FlowSlots:
    """The flow with a cache for each slot. Its methods are engine steps."""

    def __init__(self, flow: Flow, slots: int) -> None:
        config, like = flow.config, flow.dit.modulation
        self.flow, self.device = flow, like.device
        ring = (2 * slots, 2 * config.heads, CAPACITY + 1, config.head_dim)
        self._memories = [
            _Memory(
                [_untouched_zeros(ring, like) for _ in flow.dit.blocks], ConvState.of(flow.dit, 2 * slots)
            )
            for _ in range(EULER_STEPS)
        ]
        self._mel = like.new_zeros(slots, config.chunk_frames, MEL_BANDS, dtype=torch.float32)
        self._conditions = like.new_zeros(slots, config.chunk_frames, 3 * MEL_BANDS)
        self._bookmarks: dict[int, _Bookmark] = {}
        # Every request starts from the same noise, as it does in the publisher's code.
        noise = torch.randn(MEL_BANDS, NOISE_FRAMES, generator=torch.Generator().manual_seed(0))
        self.noise = noise.T.contiguous().to(self.device)
        self._batches = buckets(1, slots)
        self._graphs: GraphedStep[Shape] = GraphedStep(self.step, self.device)

    @staticmethod
    def slot_bytes(flow: Flow) -> int:
        config = flow.config
        per_frame = EULER_STEPS * config.layers * 2 * 2 * config.heads * config.head_dim
        return CAPACITY * per_frame * flow.dit.modulation.itemsize

    def captures(self) -> Iterator[Callable[[], None]]:
        for step, slots, span in (
            product(range(EULER_STEPS), self._batches, SPANS) if self._graphs.enabled else ()
        ):
            idle = torch.zeros(slots, 2, dtype=torch.int64)
            yield partial(self._graphs.capture, (step, slots, self.flow.config.chunk_frames, span), idle)

    def resume(self, slot: int, voice: VoicePrompt) -> int:
        """Start a request, and return how many frames of its prompt an earlier one has solved already."""
        holders = [other for other, bookmark in self._bookmarks.items() if bookmark.key == voice.key]
        if not holders:
            self._bookmarks.pop(slot, None)
            for memory in self._memories:
                _slot(memory, slot).carries.reset()
            return 0
        holder = slot if slot in holders else holders[0]
        bookmark = self._bookmarks[slot] = self._bookmarks[holder]
        for memory, carries in zip(self._memories, bookmark.carries, strict=True):
            mine = _slot(memory, slot)
            mine.carries.copy_from(carries)
            if holder != slot:
                for ring, source in zip(mine.rings, _slot(memory, holder).rings, strict=True):
                    ring[:, :, : bookmark.frames] = source[:, :, : bookmark.frames]
        return bookmark.frames

    def bookmark(self, slot: int, voice: VoicePrompt, frames: int) -> None:
        """Note that the slot has just solved `frames` of a prompt, none of which depend on the text."""
        carries = [_slot(memory, slot).carries.clone() for memory in self._memories]
        self._bookmarks[slot] = _Bookmark(voice.key, frames, carries)

    def begin(self, stage: Stage, voice: VoicePrompt, tokens: list[int]) -> None:
        slot, start, frames, _ = stage
        self._mel[slot, :frames] = self.noise[start : start + frames]
        self._conditions[slot, :frames] = self.conditions(voice, tokens, start, frames)

    def advance(self, stages: list[Stage]) -> list[Stage]:
        """Take one Euler step with the chunks that are furthest behind. The rest wait, and are joined."""
        step = min(stage.step for stage in stages)
        moving = [stage for stage in stages if stage.step == step]
        slots, frames = max(stage.slot for stage in moving) + 1, max(stage.frames for stage in moving)
        span = min(max(stage.start + stage.frames for stage in moving), CAPACITY)
        if self._graphs.enabled:
            slots, frames, span = round_up(slots, self._batches), self._mel.shape[1], round_up(span, SPANS)
        extents = np.zeros((slots, 2), np.int64)
        for stage in moving:
            extents[stage.slot] = stage.start, stage.frames
        self._graphs((step, slots, frames, span), torch.from_numpy(extents))
        return [stage._replace(step=step + 1) if stage.step == step else stage for stage in stages]

    def solved(self, stage: Stage) -> Tensor:
        mel = self._mel[stage.slot, : stage.frames]
        if not mel.isfinite().all():
            self._bookmarks.pop(stage.slot, None)
            for memory in self._memories:
                _slot(memory, stage.slot).reset()
            raise NonFiniteError("CosyVoice3")
        return mel.clone()

    def step(self, shape: Shape, extents: Tensor) -> Tensor:
        """`extents` [B, 2] has each slot's first frame and number of frames, which is 0 for an idle one."""
        step, slots, frames, span = shape
        dit, memory = self.flow.dit, self._memories[step].rows(0, 2 * slots)
        start, count = extents[:, None].expand(-1, 2, -1).flatten(0, 1).split(1, dim=1)
        offsets = torch.arange(frames, device=self.device)
        positions = start + offsets
        wrapped = FIRST_FRAMES + (positions - FIRST_FRAMES) % LATEST_FRAMES
        index = torch.minimum(positions, wrapped).masked_fill(offsets >= count, CAPACITY)
        visible = torch.arange(span, device=self.device) < (start + count).clamp(min=1)
        bias = attention_bias(visible[:, None], 1, self._conditions.dtype)
        metadata = AttentionMetadata(dit.rotation(positions), bias, index[:, None, :, None], span)

        mel = self._mel[:slots, :frames]
        x = dit.enter(mel, self._conditions[:slots, :frames], memory.carries, count[:, 0] > 0)
        for block, ring in zip(dit.blocks, memory.rings, strict=True):
            x = block(x, step, metadata, ring)
        change = dit.change(dit.velocities(x, step), step)
        mel += change.masked_fill((offsets >= extents[:, 1:])[..., None], 0)
        return change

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


def _slot(memory: _Memory, slot: int) -> _Memory:
    return memory.rows(2 * slot, 2 * slot + 2)


def _untouched_zeros(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """On the CPU these take memory only once they are written, and a short piece writes few of them."""
    if like.device.type != "cpu":
        return like.new_zeros(shape)
    return torch.frombuffer(mmap.mmap(-1, math.prod(shape) * like.itemsize), dtype=like.dtype).view(shape)
