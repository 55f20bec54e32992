"""Voxtral's three batched steps: live audio to tokens, a file's audio to embeddings, and those to tokens.

Live slots hold full windows and advance by a frame at a time. Files have their own, much shorter
slots, so many excerpts run at once without taking a live caller's slot.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from speech.errors import NonFiniteError
from speech.events import Pcm
from speech.layers.graphs import buckets
from speech.layers.placement import Placement
from speech.layers.state import SlotState
from speech.models.voxtral.checkpoint import load_voxtral
from speech.models.voxtral.config import (
    ENCODER_STRIDE,
    EXCERPT_FRAMES,
    FRAME,
    INVALID,
    SILENT_STEPS,
    START,
    WAIT,
)
from speech.models.voxtral.network import DecoderState, EncoderState, Voxtral
from speech.runtime.batch import BatchRunner, Shape, State
from speech.runtime.context import Context

MAX_LIVE_SLOTS = 64
FILE_SLOTS = 16  # together, the memory of about one live slot
BLOCK = 32  # frames of a file that the encoder takes in one pass
MIN_KV_LEN = 128  # steps; the shortest cache length that has graphs of its own


class StepInput(NamedTuple):
    slot: int
    position: int  # steps that the slot has made
    token: int
    pcm: Pcm | None = None  # a live slot's next frame


class PrefixCache:
    """The state after the silence that opens every stream, computed once and copied into slots."""

    def __init__(self, network: Voxtral) -> None:
        self._network = network
        self._encoder = network.encoder.new_state(1, block=SILENT_STEPS, length=SILENT_STEPS)
        silence = torch.zeros(1, SILENT_STEPS * FRAME, device=network.device)
        self._embeds = network.encoder(silence, self._encoder, SILENT_STEPS)
        self._decoders: dict[int, DecoderState] = {}  # by delay

    def reset_encoder(self, state: EncoderState) -> None:
        state.overlap.zero_()
        state.conv_state.copy_from(self._encoder.conv_state)
        state.cache.adopt(self._encoder.cache, ENCODER_STRIDE * SILENT_STEPS)

    def reset_decoder(self, state: DecoderState, delay: int) -> None:
        if delay not in self._decoders:
            self._decoders[delay] = self._prefill(delay)
        state.gains.copy_(self._decoders[delay].gains)
        state.cache.adopt(self._decoders[delay].cache, SILENT_STEPS)

    def _prefill(self, delay: int) -> DecoderState:
        decoder = self._network.decoder
        state = decoder.new_state(1, block=SILENT_STEPS, length=SILENT_STEPS)
        state.gains.copy_(decoder.gains(delay))
        prompt = torch.tensor([[START] + [WAIT] * (SILENT_STEPS - 1)], device=self._network.device)
        decoder(self._embeds, prompt, state, SILENT_STEPS)
        return state


@dataclass
class LiveState(SlotState):
    encoder: EncoderState
    decoder: DecoderState


@dataclass
class FileState(SlotState):
    decoder: DecoderState
    embeds: Tensor  # [B, frames, dim], each slot's whole excerpt


class TokenBatch(BatchRunner[State]):
    """Its step takes each slot's last token, and gives the logits of its next."""

    def advance(self, inputs: list[StepInput]) -> list[int]:
        best, likeliest = self.logits(inputs).max(dim=1)
        tokens = likeliest.masked_fill(best.isnan(), INVALID).tolist()
        for each, token in zip(inputs, tokens, strict=True):
            if token == INVALID:  # a NaN left in a cache would pass through the next caller's mask
                self.state.row(each.slot).reset()
        return tokens

    def logits(self, inputs: list[StepInput]) -> Tensor:
        rows = {slot: [[token]] if pcm is None else [[token], pcm] for slot, _, token, pcm in inputs}
        return self.launch(rows, 1 + max(each.position for each in inputs))


class LiveBatch(TokenBatch[LiveState]):
    def __init__(self, network: Voxtral, prefix: PrefixCache, placement: Placement) -> None:
        self.network, self._prefix = network, prefix
        slot_bytes = network.encoder.new_state(0).slot_bytes + network.decoder.new_state(0).slot_bytes
        slots = placement.count_slots(slot_bytes, MAX_LIVE_SLOTS)
        state = LiveState(network.encoder.new_state(slots), network.decoder.new_state(slots))
        full = max(state.decoder.cache.capacity, math.ceil(state.encoder.cache.capacity / ENCODER_STRIDE))
        kv_lens = network.decoder.transformer.graph_kv_lens(MIN_KV_LEN, full)
        super().__init__(state, [[WAIT], np.ones(FRAME, np.float32)], kv_lens)

    def reset(self, slot: int, delay: int) -> None:
        self._prefix.reset_encoder(self.state.encoder.row(slot))
        self._prefix.reset_decoder(self.state.decoder.row(slot), delay)

    def step(self, state: LiveState, shape: Shape, active: Tensor, tokens: Tensor, pcm: Tensor) -> Tensor:
        embeds = self.network.encoder(pcm, state.encoder, shape.kv_len, active)
        return self.network.decoder(embeds, tokens, state.decoder, shape.kv_len, active)


class FileEncoder(BatchRunner[EncoderState]):
    """Encodes one excerpt of a file at a time, block by block."""

    def __init__(self, network: Voxtral, prefix: PrefixCache) -> None:
        self.network, self._prefix = network, prefix
        state = network.encoder.new_state(1, block=BLOCK)
        full = math.ceil(state.cache.capacity / ENCODER_STRIDE)
        super().__init__(state, [np.ones(BLOCK * FRAME, np.float32)], buckets(MIN_KV_LEN, full))

    def encode(self, pcm: Pcm, first: int, embeds: Tensor) -> None:
        """Fill the block of `embeds` [frames, dim] that starts at frame `first` of `pcm`. Go in order."""
        if first == 0:
            self._prefix.reset_encoder(self.state)
        block = pcm[first * FRAME :][: BLOCK * FRAME]
        padded = np.pad(block, (0, BLOCK * FRAME - len(block)))
        encoded = self.launch({0: [padded]}, SILENT_STEPS + first + BLOCK)[0]
        if not encoded.isfinite().all():
            self.state.reset()
            raise NonFiniteError("Voxtral")
        embeds[first : first + BLOCK] = encoded

    def step(self, state: EncoderState, shape: Shape, active: Tensor, pcm: Tensor) -> Tensor:
        return self.network.encoder(pcm, state, shape.kv_len, active)


class FileDecoder(TokenBatch[FileState]):
    """Decodes the excerpts whose embeddings `FileEncoder` has written into its slots."""

    def __init__(self, network: Voxtral, prefix: PrefixCache) -> None:
        self.network, self._prefix = network, prefix
        decoder = network.decoder.new_state(FILE_SLOTS, length=SILENT_STEPS + EXCERPT_FRAMES)
        frames = math.ceil(EXCERPT_FRAMES / BLOCK) * BLOCK
        state = FileState(decoder, decoder.gains.new_zeros(FILE_SLOTS, frames, network.encoder.embed_dim))
        kv_lens = network.decoder.transformer.graph_kv_lens(MIN_KV_LEN, decoder.cache.capacity)
        super().__init__(state, [[WAIT]], kv_lens)

    def reset(self, slot: int, delay: int) -> None:
        self._prefix.reset_decoder(self.state.decoder.row(slot), delay)

    def step(self, state: FileState, shape: Shape, active: Tensor, tokens: Tensor) -> Tensor:
        frame = (state.decoder.cache.position - SILENT_STEPS) * active
        embeds = state.embeds[torch.arange(len(frame), device=self.device), frame]
        return self.network.decoder(embeds[:, None], tokens, state.decoder, shape.kv_len, active)


class Runners(NamedTuple):
    live: LiveBatch
    file_encoder: FileEncoder
    file_decoder: FileDecoder

    @classmethod
    async def load(cls, context: Context, folder: Path, placement: Placement) -> "Runners":
        network = await context.work(load_voxtral, folder, placement)
        prefix = await context.step(PrefixCache, network)
        files = (
            await context.step(FileEncoder, network, prefix),
            await context.step(FileDecoder, network, prefix),
        )
        return cls(await context.step(LiveBatch, network, prefix, placement), *files)
