"""From token ids and 16 kHz clips to a stream of audio, in steps of the engine.

What is derived from a clip is a set of arrays on the host, so that it can be kept with a saved voice.
"""

from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from speech.errors import InputError, NonFiniteError
from speech.events import Pcm
from speech.layers.attention import RingCache
from speech.layers.conv import ConvState
from speech.layers.placement import Placement
from speech.models.options import Arrays
from speech.models.voxcpm2.config import Config
from speech.models.voxcpm2.network import Memory, Network
from speech.models.voxcpm2.stepper import DEFAULT_GUIDANCE, DEFAULT_STEPS, Patch, Request, State, Stepper
from speech.models.voxcpm2.vae import AudioVae
from speech.runtime.context import Context
from speech.runtime.slots import Slots

AUDIO_START, REFERENCE_START, REFERENCE_END = 101, 103, 104
MAX_SLOTS = 16
PRIMING_PATCHES = 3  # of a continued clip, which the decoder hears before the new speech


@dataclass(frozen=True)
class Prompt:
    """The model reads the reference, then the tokens, then the clip that it is to continue."""

    tokens: list[int]
    reference: Arrays | None = None  # from `Generator.read_reference`
    continued: Arrays | None = None  # from `Generator.read_continued`

    @property
    def reference_length(self) -> int:
        return 0 if self.reference is None else self.reference["keys_values"].shape[-2]

    @property
    def length(self) -> int:
        continued = 0 if self.continued is None else len(self.continued["embeds"])
        return self.reference_length + len(self.tokens) + 1 + continued


@dataclass(frozen=True)
class Take:
    """One attempt at a prompt. Its lengths are in patches."""

    seed: int
    longest: int
    shortest: int = 4
    steps: int = DEFAULT_STEPS
    guidance: float = DEFAULT_GUIDANCE


class Generator:
    def __init__(self, network: Network, vae: AudioVae, placement: Placement) -> None:
        self.network, self.vae, self.config = network, vae, network.config
        self._device, self._dtype = placement.device, placement.dtype
        self.slots = Slots(placement.count_slots(State.of(network, vae, 1).nbytes, MAX_SLOTS))
        self.stepper = Stepper(network, vae, self.slots.count)
        # How much one step takes on: patches of a clip, and positions of a prompt.
        self._clip_block, self._prompt_block = (2, 64) if self.stepper.in_stages else (16, 256)

    @classmethod
    async def load(cls, context: Context, folder: Path, placement: Placement) -> "Generator":
        config = await context.work(Config.read, folder)
        network = await context.work(Network.load, folder, config, placement)
        vae = await context.work(AudioVae.load, folder, config.vae, placement)
        generator = await context.step(cls, network, vae, placement)
        stepper = generator.stepper
        for shape in stepper.graph_shapes():
            await context.step(stepper.graphs.capture, shape, *stepper.idle_inputs(shape))
        return generator

    async def encode(self, context: Context, pcm: Pcm, *, pad_start: bool = False) -> Tensor:
        """A clip as patches [N, F, D], filled up with silence at its end or at its start."""
        size = self.config.patch_input_samples
        if not len(pcm):
            raise InputError("The reference clip is empty.")
        if len(pcm) > size * (self.config.positions - 3):
            raise InputError("The reference clip is too long for VoxCPM2. Use one of 30 seconds or less.")
        missing = -len(pcm) % size
        padded = torch.from_numpy(np.pad(pcm, (missing, 0) if pad_start else (0, missing)))
        carries = await context.step(ConvState.of, self.vae.encoder, 1)

        def encode(block: Tensor) -> Tensor:
            return self.vae.encode(block[None].to(self._device), carries).reshape(
                -1, *self.config.patch_shape
            )

        return torch.cat(
            [await context.step(encode, block) for block in padded.split(size * self._clip_block)]
        )

    async def read_reference(self, context: Context, pcm: Pcm) -> Arrays:
        """A clip whose voice is to be copied. It opens the prompt, so its keys and values never change."""
        patches = await self._embed_patches(context, await self.encode(context, pcm))
        start, end = await context.step(self._embed_tokens, [REFERENCE_START, REFERENCE_END])
        embeds = torch.cat([start[None], patches, end[None]])
        memory = await context.step(self.network.new_memory, 1, len(embeds))
        await self._read(context, memory, 0, embeds, range(1, len(embeds) - 1))
        layers = memory.base.layers + memory.residual.layers
        return await context.step(lambda: {"keys_values": _to_host(torch.stack(layers))})

    async def read_continued(self, context: Context, pcm: Pcm) -> Arrays:
        """A clip that the speech is to go on from, with the state of a decoder that has just played it."""
        patches = await self.encode(context, pcm, pad_start=True)
        embeds = await self._embed_patches(context, patches)

        def prime() -> Arrays:
            carries = ConvState.of(self.vae.decoder, 1)
            self.vae.decode(patches[-PRIMING_PATCHES:].flatten(0, 1)[None], carries)
            tensors = {"embeds": embeds, "last_patch": patches[-1], **dict(_named(carries))}
            return {name: _to_host(tensor) for name, tensor in tensors.items()}

        return await context.step(prime)

    async def generate(self, context: Context, prompt: Prompt, take: Take) -> AsyncGenerator[Patch]:
        """Patch after patch. The last has `stop` set, unless the speech was cut off."""
        room = self.config.positions - prompt.length
        if room < take.shortest:
            raise InputError(
                f"The text and the voice take {prompt.length:,} of VoxCPM2's {self.config.positions:,} "
                "positions, which leaves no room for speech. Use a shorter text."
            )
        async with self.slots.take(wait=True) as slot:
            await self._read_prompt(context, self.stepper.state.row(slot), prompt)
            random = torch.Generator().manual_seed(take.seed)
            request = Request(slot, prompt.length, random, take.steps, take.guidance)
            with context.join_batch(self.stepper.advance) as advance:
                for count in range(1, min(take.longest, room) + 1):
                    while (patch := await advance(request)) is None:
                        pass
                    if not np.isfinite(patch.pcm).all():
                        raise NonFiniteError("VoxCPM2")
                    stop = patch.stop and count >= take.shortest
                    yield Patch(patch.pcm, stop)
                    if stop:
                        return

    async def _read_prompt(self, context: Context, state: State, prompt: Prompt) -> None:
        embeds = await context.step(self._restore, state, prompt)
        audio = range(len(prompt.tokens) + 1, len(embeds))
        plan = await self._read(context, state.memory, prompt.reference_length, embeds, audio)
        await context.step(state.plan.copy_, plan)

    def _restore(self, state: State, prompt: Prompt) -> Tensor:
        """Put the prepared voice into a slot, and embed the part of the prompt that is still to be read."""
        state.reset()
        if prompt.reference is not None:
            layers = list(self._to_device(prompt.reference["keys_values"]))
            count, position = self.config.base.layers, state.memory.base.position
            saved = Memory(RingCache(layers[:count], position), RingCache(layers[count:], position))
            state.memory.adopt(saved, prompt.reference_length)
        embeds = self._embed_tokens([*prompt.tokens, AUDIO_START])
        if prompt.continued is None:
            return embeds
        for name, tensor in (("last_patch", state.previous), *_named(state.carries)):
            tensor.copy_(torch.from_numpy(prompt.continued[name]))
        return torch.cat([embeds, self._to_device(prompt.continued["embeds"])])

    async def _read(
        self, context: Context, memory: Memory, start: int, embeds: Tensor, audio: range
    ) -> Tensor:
        """Continue one slot from position `start`. `audio` says which of `embeds` [T, H] are patches."""

        def read(first: int) -> Tensor:
            block = embeds[None, first : first + self._prompt_block]
            stop = first + block.shape[1]
            index = torch.arange(first, stop, device=self._device)[None]
            is_audio = (index >= audio.start) & (index < audio.stop)
            return self.network.read(block, is_audio, memory, start + stop)[0]

        for first in range(0, len(embeds), self._prompt_block):
            plan = await context.step(read, first)
        return plan

    async def _embed_patches(self, context: Context, patches: Tensor) -> Tensor:
        blocks = patches.split(self._prompt_block)
        return torch.cat([await context.step(self.network.patch_encoder, block) for block in blocks])

    def _embed_tokens(self, tokens: list[int]) -> Tensor:
        return self.network.embedding(torch.tensor(tokens, device=self._device))

    def _to_device(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device).to(self._dtype)


def _to_host(tensor: Tensor) -> NDArray[np.float32]:
    return tensor.float().cpu().numpy()


def _named(carries: ConvState) -> Iterator[tuple[str, Tensor]]:
    return ((f"carry.{index}", carry) for index, carry in enumerate(carries.by_layer.values()))
