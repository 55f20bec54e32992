"""The three steady-state steps, each with the state of all its slots and one CUDA graph per shape.

Live slots hold full windows and advance by a frame at a time. Files have their own, much shorter
slots, so they can be wide without ever taking a live caller's place.
"""

import math
from abc import ABC, abstractmethod
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from speech.errors import NonFiniteError
from speech.events import Pcm
from speech.layers.graphs import GraphedStep, buckets, round_up
from speech.layers.placement import Placement
from speech.models.voxtral.config import ENCODER_STRIDE, FRAME, INVALID, OVERLAP, SILENT_STEPS
from speech.models.voxtral.network import Voxtral
from speech.models.voxtral.opening import Opening

MAX_LIVE_SLOTS = 64
BLOCK = 32  # frames of a file that the encoder takes in one pass
FEWEST_STEPS = 128  # the shortest cache length that has graphs of its own


class Shape(NamedTuple):
    slots: int
    steps: int  # as in the network


class Turn(NamedTuple):
    """One slot's share of a step."""

    slot: int
    position: int  # how many steps it has made
    token: int
    pcm: Pcm | None = None  # a live slot's next frame


class Batch(ABC):
    def __init__(self, device: torch.device, slots: int, steps: int) -> None:
        self.slots = slots
        self.graphs: GraphedStep[Shape] = GraphedStep(self.step, device)
        self._sizes = buckets(1, slots), buckets(FEWEST_STEPS, steps)

    @abstractmethod
    def step(self, shape: Shape, *inputs: Tensor) -> Tensor: ...

    @abstractmethod
    def idle_inputs(self, slots: int) -> tuple[Tensor, ...]:
        """What `step` takes, on the host, with no slot active."""

    def shapes(self) -> list[Shape]:
        """The largest first, so that the other graphs fit in the memory that it took."""
        return [Shape(*sizes) for sizes in product(*self._sizes)][::-1]

    def capture(self, shape: Shape) -> None:
        self.graphs.capture(shape, *self.idle_inputs(shape.slots))

    def _fit(self, slots: int, steps: int) -> Shape:
        if not self.graphs.enabled:
            return Shape(slots, steps)
        return Shape(round_up(slots, self._sizes[0]), round_up(steps, self._sizes[1]))


class TokenBatch(Batch):
    """A batch whose step takes each slot's last token and gives the logits of its next."""

    def idle_inputs(self, slots: int) -> tuple[Tensor, ...]:
        return torch.zeros(slots, dtype=torch.bool), torch.zeros(slots, 1, dtype=torch.int64)

    @abstractmethod
    def wipe(self, slot: int) -> None:
        """Unlike `reset`, this leaves nothing in the caches."""

    def advance(self, turns: list[Turn]) -> list[int]:
        best, likeliest = self.logits(turns).max(dim=1)
        tokens = likeliest.masked_fill(best.isnan(), INVALID).tolist()
        for turn in turns:
            if tokens[turn.slot] == INVALID:
                self.wipe(turn.slot)
        return [tokens[turn.slot] for turn in turns]

    def logits(self, turns: list[Turn]) -> Tensor:
        """One step for the slots of `turns`. Gives a row for every slot up to the highest of them."""
        shape = self._fit(max(turn.slot for turn in turns) + 1, max(turn.position for turn in turns) + 1)
        inputs = self.idle_inputs(shape.slots)
        arrays = [tensor.numpy() for tensor in inputs]
        for turn in turns:
            for array, value in zip(arrays, self._inputs(turn), strict=True):
                array[turn.slot] = value
        return self.graphs(shape, *inputs)

    def _inputs(self, turn: Turn) -> tuple[int | Pcm, ...]:
        return True, turn.token


class LiveBatch(TokenBatch):
    """From a frame of audio to a token."""

    def __init__(self, network: Voxtral, opening: Opening, placement: Placement) -> None:
        self.network, self._opening = network, opening
        slot_bytes = network.encoder.new_state(1).nbytes + network.decoder.new_state(1).nbytes
        slots = placement.count_slots(slot_bytes, MAX_LIVE_SLOTS)
        self.encoder = network.encoder.new_state(slots)
        self.decoder = network.decoder.new_state(slots)
        self._windows = np.zeros((slots, OVERLAP + FRAME), np.float32)
        full = max(self.decoder.cache.capacity, math.ceil(self.encoder.cache.capacity / ENCODER_STRIDE))
        super().__init__(network.device, slots, full)

    def reset(self, slot: int, delay: int) -> None:
        self._windows[slot] = 0
        self._opening.reset_encoder(self.encoder.row(slot))
        self._opening.reset_decoder(self.decoder.row(slot), delay)

    def wipe(self, slot: int) -> None:
        self.encoder.row(slot).reset()
        self.decoder.row(slot).reset()

    def idle_inputs(self, slots: int) -> tuple[Tensor, ...]:
        return *super().idle_inputs(slots), torch.zeros(slots, OVERLAP + FRAME)

    def _inputs(self, turn: Turn) -> tuple[int | Pcm, ...]:
        window = self._windows[turn.slot]
        window[:OVERLAP], window[OVERLAP:] = window[-OVERLAP:], turn.pcm
        return *super()._inputs(turn), window

    def step(self, shape: Shape, *inputs: Tensor) -> Tensor:
        active, tokens, pcm = inputs
        sounds = self.network.encoder(pcm, self.encoder.rows(0, shape.slots), shape.steps, active)
        return self.network.decoder(sounds, tokens, self.decoder.rows(0, shape.slots), shape.steps, active)


class FileEncoder(Batch):
    """From a block of frames to their sounds, for one piece of a file at a time."""

    def __init__(self, network: Voxtral, opening: Opening) -> None:
        self.network, self._opening = network, opening
        self._state = network.encoder.new_state(1, block=BLOCK)
        super().__init__(network.device, 1, math.ceil(self._state.cache.capacity / ENCODER_STRIDE))

    def encode(self, pcm: Pcm, first: int, sounds: Tensor) -> None:
        """Fill the block of `sounds` [frames, dim] that starts at frame `first` of `pcm`. Go in order."""
        if first == 0:
            self._opening.reset_encoder(self._state)
        block = pcm[max(first * FRAME - OVERLAP, 0) : (first + BLOCK) * FRAME]
        active, window = self.idle_inputs(1)
        window.numpy()[0, 0 if first else OVERLAP :][: len(block)] = block
        shape = self._fit(1, SILENT_STEPS + first + BLOCK)
        encoded = self.graphs(shape, active.fill_(True), window)[0]
        if not encoded.isfinite().all():
            self._state.reset()
            raise NonFiniteError("Voxtral")
        sounds[first : first + BLOCK] = encoded

    def idle_inputs(self, slots: int) -> tuple[Tensor, ...]:
        return torch.zeros(slots, dtype=torch.bool), torch.zeros(slots, OVERLAP + BLOCK * FRAME)

    def step(self, shape: Shape, *inputs: Tensor) -> Tensor:
        active, pcm = inputs
        return self.network.encoder(pcm, self._state, shape.steps, active)


class FileDecoder(TokenBatch):
    """From the sounds of a piece of at most `frames`, which `FileEncoder` left in its slot, to tokens."""

    def __init__(self, network: Voxtral, opening: Opening, slots: int, frames: int) -> None:
        self.network, self._opening = network, opening
        self._state = network.decoder.new_state(slots, length=SILENT_STEPS + frames)
        whole_blocks = math.ceil(frames / BLOCK) * BLOCK
        self.sounds = self._state.gains.new_zeros(slots, whole_blocks, network.encoder.sound_dim)
        super().__init__(network.device, slots, self._state.cache.capacity)

    def reset(self, slot: int, delay: int) -> None:
        self._opening.reset_decoder(self._state.row(slot), delay)

    def wipe(self, slot: int) -> None:
        self._state.row(slot).reset()

    def step(self, shape: Shape, *inputs: Tensor) -> Tensor:
        active, tokens = inputs
        state = self._state.rows(0, shape.slots)
        frame = (state.cache.position - SILENT_STEPS) * active
        sounds = self.sounds[torch.arange(shape.slots, device=frame.device), frame]
        return self.network.decoder(sounds[:, None], tokens, state, shape.steps, active)
