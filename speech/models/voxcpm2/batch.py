"""Makes the next patch of every running request, in one batch.

A patch passes through stages: the language models read the patch before it, the solver crosses each
of its intervals, and the VAE decodes. A GPU runs them all as one graph. A CPU takes far longer, so
there each call runs one stage, and other streams have their turn in between.
"""

from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from speech.errors import InputError, NonFiniteError
from speech.events import Pcm
from speech.layers.attention import RingCache
from speech.layers.conv import ConvState
from speech.layers.placement import Placement
from speech.layers.state import SlotState, write_active
from speech.models.options import Arrays
from speech.models.voxcpm2.checkpoint import load_voxcpm2
from speech.models.voxcpm2.flow import idle_intervals
from speech.models.voxcpm2.network import Caches, Network
from speech.models.voxcpm2.vae import AudioVae
from speech.runtime.batch import BatchRunner, Shape
from speech.runtime.context import Context
from speech.runtime.slots import Slots

AUDIO_START, REFERENCE_START, REFERENCE_END = 101, 103, 104  # tokens
DEFAULT_STEPS, DEFAULT_GUIDANCE = 10, 2.0
READ, SOLVE = 0, 1  # the first stages; a request's first patch starts at SOLVE, after the prefill
CONTEXT_PATCHES = 3  # of a continued clip, which the VAE decodes before the new speech
MAX_SLOTS = 16
MIN_KV_LEN = 256  # positions; the shortest cache length that has graphs of its own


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
class SamplingParams:
    """The settings of one attempt. Lengths are in patches."""

    seed: int
    longest: int
    shortest: int = 4
    steps: int = DEFAULT_STEPS
    guidance: float = DEFAULT_GUIDANCE


@dataclass
class State(SlotState):
    caches: Caches
    plan: Tensor  # [B, 2, W]
    stop: Tensor  # [B], whether the patch being made should be the last
    patch: Tensor  # [B, F, D], the patch being solved
    previous: Tensor  # [B, F, D], the last finished patch
    conv_state: ConvState  # the VAE decoder's

    @classmethod
    def of(cls, network: Network, vae: AudioVae, slots: int) -> "State":
        config, like = network.config, network.fusion.weight
        return cls(
            caches=network.new_caches(slots, config.positions),
            plan=like.new_zeros(slots, 2, config.dit.dim),
            stop=like.new_zeros(slots, dtype=torch.bool),
            patch=like.new_zeros(slots, *config.patch_shape, dtype=torch.float32),
            previous=like.new_zeros(slots, *config.patch_shape, dtype=torch.float32),
            conv_state=ConvState.of(vae.decoder, slots),
        )


class Patch(NamedTuple):
    pcm: Pcm
    stop: bool  # the model would end here


class StepKind(NamedTuple):
    """What the requests of one step have in common."""

    first: int  # stage
    steps: int = DEFAULT_STEPS
    guided: bool = True


@dataclass
class PatchSequence:
    """One attempt in progress, in a slot that holds its prompt."""

    slot: int
    length: int  # positions in the slot's caches
    random: torch.Generator  # on the CPU, so that a seed gives the same noise on every device
    guidance: float
    next: StepKind


class PatchBatch(BatchRunner[State]):
    def __init__(self, network: Network, vae: AudioVae, slots: int) -> None:
        self.network, self.vae, config = network, vae, network.config
        example = np.float32(DEFAULT_GUIDANCE), np.ones(config.patch_shape, np.float32)
        kv_lens = {
            StepKind(SOLVE): [0],
            StepKind(READ): network.base.graph_kv_lens(MIN_KV_LEN, config.positions),
        }
        super().__init__(State.of(network, vae, slots), example, kv_lens)
        self.in_stages = self.device.type == "cpu" and self.backend is None

    def advance(self, requests: list[PatchSequence]) -> list[Patch | None]:
        """Each request's next patch, or None if it needs further calls."""
        groups: dict[StepKind, list[PatchSequence]] = {}
        for request in requests:
            groups.setdefault(request.next, []).append(request)
        patches: dict[int, Patch] = {}
        for kind, group in groups.items():
            # A group waits for groups at an earlier stage, so that they merge into one batch.
            if not (self.in_stages and any(other[1:] == kind[1:] and other < kind for other in groups)):
                patches |= self._run(kind, group)
        return [patches.get(request.slot) for request in requests]

    def _run(self, kind: StepKind, requests: list[PatchSequence]) -> dict[int, Patch]:
        stages, decodes = self._stages(kind)
        inputs = {}
        for request in requests:
            noise = torch.zeros(self.network.config.patch_shape[::-1])  # channels first, as published
            if SOLVE in stages:
                noise.normal_(generator=request.random)
            inputs[request.slot] = request.guidance, noise.T.numpy()
            request.length += READ in stages
            request.next = kind._replace(first=READ if decodes else stages.stop)
        rows = self.run(inputs, max(request.length for request in requests) if READ in stages else 0, kind)
        patches = (Patch(row[:-1], bool(row[-1])) for row in rows)
        return dict(zip(inputs, patches, strict=True)) if decodes else {}

    def _stages(self, kind: StepKind) -> tuple[range, bool]:
        """The stages that one call runs, and whether the VAE's is among them."""
        count = kind.steps - idle_intervals(kind.steps) + 2
        stop = kind.first + 1 if self.in_stages else count
        return range(kind.first, stop), stop == count

    def step(self, state: State, shape: Shape, active: Tensor, guidance: Tensor, noise: Tensor) -> Tensor:
        """After the last stage, the output is [B, samples + 1]: the audio, then the stop flag."""
        network, kind, (stages, decodes) = self.network, shape.variant, self._stages(shape.variant)
        if READ in stages:
            embeds = network.patch_encoder(state.previous)[:, None]
            is_audio = torch.ones_like(active)[:, None]
            plan, stop = network.read(embeds, is_audio, state.caches, shape.kv_len, active)
            write_active(state.plan, plan, active)
            write_active(state.stop, stop, active)
        patch = noise if SOLVE in stages else state.patch
        schedule = enumerate(network.flow.schedule(kind.steps), start=SOLVE)
        if intervals := [interval for stage, interval in schedule if stage in stages]:
            strength = guidance if kind.guided else None
            patch = network.flow.solve(patch, state.plan, state.previous, intervals, strength)
        write_active(state.previous if decodes else state.patch, patch, active)
        if not decodes:
            return patch
        return torch.cat([self.vae.decode(patch, state.conv_state, active), state.stop[:, None]], dim=1)


class Generator:
    """From token ids and 16 kHz clips to audio. Clips become arrays on the host, to keep with a voice."""

    def __init__(self, network: Network, vae: AudioVae, placement: Placement) -> None:
        self.network, self.vae, self.config = network, vae, network.config
        self._device = placement.device
        self.slots = Slots(placement.count_slots(State.of(network, vae, 0).slot_bytes, MAX_SLOTS))
        self.batch = PatchBatch(network, vae, self.slots.count)
        # Patches of a clip, and positions of a prompt, in one engine step.
        self._clip_block, self._prompt_block = (2, 64) if self.batch.in_stages else (16, 256)

    @classmethod
    async def load(cls, context: Context, folder: Path, placement: Placement) -> "Generator":
        network, vae = await context.work(load_voxcpm2, folder, placement)
        return await context.step(cls, network, vae, placement)

    async def encode(self, context: Context, pcm: Pcm, *, pad_start: bool = False) -> Tensor:
        """A clip as patches [N, F, D], filled up with silence at its end or at its start."""
        size = self.config.patch_input_samples
        if not len(pcm):
            raise InputError("The reference clip is empty.")
        if len(pcm) > size * (self.config.positions - 3):
            raise InputError("The reference clip is too long for VoxCPM2. Use one of 30 seconds or less.")
        missing = -len(pcm) % size
        padded = np.pad(pcm, (missing, 0) if pad_start else (0, missing))
        samples = await context.step(lambda: torch.from_numpy(padded)[None].to(self._device))
        conv_state = await context.step(ConvState.of, self.vae.encoder, 1)
        blocks = samples.split(size * self._clip_block, dim=1)
        latents = [await context.step(self.vae.encode, block, conv_state) for block in blocks]
        return torch.cat(latents, dim=1).reshape(-1, *self.config.patch_shape)

    async def read_reference(self, context: Context, pcm: Pcm) -> Arrays:
        """A clip whose voice is to be copied. It opens the prompt, so its keys and values never change."""
        patches = await self._embed_patches(context, await self.encode(context, pcm))
        start, end = await context.step(self._embed_tokens, [REFERENCE_START, REFERENCE_END])
        embeds = torch.cat([start[None], patches, end[None]])
        caches = await context.step(self.network.new_caches, 1, len(embeds))
        await self._prefill(context, caches, 0, embeds, range(1, len(embeds) - 1))
        layers = caches.base.layers + caches.residual.layers
        return await context.step(lambda: {"keys_values": np.stack([_to_host(layer) for layer in layers])})

    async def read_continued(self, context: Context, pcm: Pcm) -> Arrays:
        """A clip that the speech is to go on from, with the state of a decoder that has just played it."""
        patches = await self.encode(context, pcm, pad_start=True)
        embeds = await self._embed_patches(context, patches)

        def decode_end() -> Arrays:
            conv_state = ConvState.of(self.vae.decoder, 1)
            self.vae.decode(patches[-CONTEXT_PATCHES:].flatten(0, 1)[None], conv_state)
            tensors = {"embeds": embeds, "last_patch": patches[-1], **dict(_named(conv_state))}
            return {name: _to_host(tensor) for name, tensor in tensors.items()}

        return await context.step(decode_end)

    async def generate(
        self, context: Context, prompt: Prompt, params: SamplingParams
    ) -> AsyncGenerator[Patch]:
        """Patch after patch. The last has `stop` set, unless the speech was cut off."""
        room = self.config.positions - prompt.length
        if room < params.shortest:
            raise InputError(
                f"The text and the voice take {prompt.length:,} of VoxCPM2's {self.config.positions:,} "
                "positions, which leaves no room for speech. Use a shorter text."
            )
        async with self.slots.take(wait=True) as slot:
            state = self.batch.state.row(slot)
            embeds = await context.step(self._restore, state, prompt)
            audio = range(len(prompt.tokens) + 1, len(embeds))
            plan = await self._prefill(context, state.caches, prompt.reference_length, embeds, audio)
            await context.step(state.plan.copy_, plan)
            random = torch.Generator().manual_seed(params.seed)
            first = StepKind(SOLVE, params.steps, params.guidance != 1)
            request = PatchSequence(slot, prompt.length, random, params.guidance, first)
            with context.join_batch(self.batch.advance, stage_of=lambda request: request.next) as advance:
                for count in range(1, min(params.longest, room) + 1):
                    while (patch := await advance(request)) is None:
                        pass
                    if not np.isfinite(patch.pcm).all():
                        raise NonFiniteError("VoxCPM2")
                    stop = patch.stop and count >= params.shortest
                    yield Patch(patch.pcm, stop)
                    if stop:
                        return

    def _restore(self, state: State, prompt: Prompt) -> Tensor:
        """Put the prepared voice into a slot, and embed the part of the prompt that follows it."""
        state.reset()
        if prompt.reference is not None:
            layers = list(state.plan.new_tensor(prompt.reference["keys_values"]))
            count, position = self.config.base.layers, state.caches.base.position
            saved = Caches(RingCache(layers[:count], position), RingCache(layers[count:], position))
            state.caches.adopt(saved, prompt.reference_length)
        embeds = self._embed_tokens([*prompt.tokens, AUDIO_START])
        if prompt.continued is None:
            return embeds
        for name, tensor in (("last_patch", state.previous), *_named(state.conv_state)):
            tensor.copy_(torch.from_numpy(prompt.continued[name]))
        return torch.cat([embeds, embeds.new_tensor(prompt.continued["embeds"])])

    async def _prefill(
        self, context: Context, caches: Caches, start: int, embeds: Tensor, audio: range
    ) -> Tensor:
        """Continue one slot from position `start`. `audio` says which of `embeds` [T, H] are patches."""

        def read(first: int) -> Tensor:
            block = embeds[None, first : first + self._prompt_block]
            stop = first + block.shape[1]
            index = torch.arange(first, stop, device=self._device)[None]
            is_audio = (index >= audio.start) & (index < audio.stop)
            return self.network.read(block, is_audio, caches, start + stop)[0]

        for first in range(0, len(embeds), self._prompt_block):
            plan = await context.step(read, first)
        return plan

    async def _embed_patches(self, context: Context, patches: Tensor) -> Tensor:
        blocks = patches.split(self._prompt_block)
        return torch.cat([await context.step(self.network.patch_encoder, block) for block in blocks])

    def _embed_tokens(self, tokens: list[int]) -> Tensor:
        return self.network.embedding(torch.tensor(tokens, device=self._device))


def _to_host(tensor: Tensor) -> NDArray[np.float32]:
    return tensor.float().cpu().numpy()


def _named(conv_state: ConvState) -> Iterator[tuple[str, Tensor]]:
    """Its tensors, by the names that they have in saved voices."""
    return ((f"carry.{index}", tensor) for index, tensor in enumerate(conv_state.tensors()))
