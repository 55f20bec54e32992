"""Makes the next patch of every running request, in one batch.

A patch passes through stages: the language models read the patch before it, the solver crosses each
of its intervals, and the VAE decodes. A GPU runs them all as one graph. A CPU takes far longer, so
there each call runs one stage, and other streams have their turn in between.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from speech.events import Pcm
from speech.layers.conv import ConvState
from speech.layers.graphs import GraphedStep, buckets, round_up
from speech.layers.state import SlotState
from speech.models.voxcpm2.flow import idle_intervals
from speech.models.voxcpm2.network import Memory, Network
from speech.models.voxcpm2.vae import AudioVae

DEFAULT_STEPS = 10
DEFAULT_GUIDANCE = 2.0
READ, SOLVE = 0, 1  # the first stages; a request's first patch starts at SOLVE, its prompt being read
SHORTEST_SPAN = 256


@dataclass
class State(SlotState):
    memory: Memory
    plan: Tensor  # [B, 2, W]
    stop: Tensor  # [B], whether the patch being made should be the last
    patch: Tensor  # [B, F, D], the patch being solved
    previous: Tensor  # [B, F, D], the last finished patch
    carries: ConvState  # the VAE decoder's

    @classmethod
    def of(cls, network: Network, vae: AudioVae, slots: int) -> "State":
        config, like = network.config, network.fusion.weight
        return cls(
            memory=network.new_memory(slots, config.positions),
            plan=like.new_zeros(slots, 2, config.dit.dim),
            stop=like.new_zeros(slots, dtype=torch.bool),
            patch=like.new_zeros(slots, *config.patch_shape, dtype=torch.float32),
            previous=like.new_zeros(slots, *config.patch_shape, dtype=torch.float32),
            carries=ConvState.of(vae.decoder, slots),
        )


class Solver(NamedTuple):
    """What the requests of one pass must have in common."""

    steps: int = DEFAULT_STEPS
    guided: bool = True

    @property
    def stages(self) -> int:
        return self.steps - idle_intervals(self.steps) + 2


class Shape(NamedTuple):
    rows: range
    stages: range
    span: int  # of the caches; 0 if no stage reads them
    solver: Solver


@dataclass
class Request:
    """One attempt at one piece of text, in a slot that has read its prompt."""

    slot: int
    length: int  # the positions read so far
    random: torch.Generator  # on the CPU, so that a seed gives the same noise on every device
    steps: int
    guidance: float
    stage: int = SOLVE

    @property
    def solver(self) -> Solver:
        return Solver(self.steps, self.guidance != 1)


class Patch(NamedTuple):
    pcm: Pcm
    stop: bool  # the model would end here


class Stepper:
    def __init__(self, network: Network, vae: AudioVae, slots: int) -> None:
        self.network, self.vae = network, vae
        self.state = State.of(network, vae, slots)
        self.device = self.state.plan.device
        self.in_stages = self.device.type == "cpu"
        self.graphs: GraphedStep[Shape] = GraphedStep(self.step, self.device)
        self._row_counts = buckets(1, slots)
        self._spans = buckets(SHORTEST_SPAN, network.config.positions)

    def graph_shapes(self) -> list[Shape]:
        """Every shape that requests with the default solver can have on a GPU."""
        solver = Solver()
        passes = [(SOLVE, 0), *((READ, span) for span in self._spans)]
        return [
            Shape(range(rows), range(first, solver.stages), span, solver)
            for rows in reversed(self._row_counts)  # the largest sizes the memory that all share
            for first, span in passes
        ]

    def idle_inputs(self, shape: Shape) -> tuple[Tensor, Tensor, Tensor]:
        """`active`, `guidance` and `noise` for `step`, on the host, with no row active."""
        rows = len(shape.rows)
        noise = torch.zeros(rows, *self.network.config.patch_shape)
        return torch.zeros(rows, dtype=torch.bool), torch.ones(rows), noise

    def advance(self, requests: list[Request]) -> list[Patch | None]:
        """Each request's next patch, or None if it needs further calls."""
        patches: dict[int, Patch] = {}
        for solver in {request.solver for request in requests}:
            alike = [request for request in requests if request.solver == solver]
            # Running only those that lag brings all into step.
            stages = sorted({request.stage for request in alike})
            for stage in stages[:1] if self.in_stages else stages:
                patches |= self._run([request for request in alike if request.stage == stage])
        return [patches.get(request.slot) for request in requests]

    def _run(self, requests: list[Request]) -> dict[int, Patch]:
        shape = self._shape(requests)
        active, guidance, noise = self.idle_inputs(shape)
        frames, channels = self.network.config.patch_shape
        for request in requests:
            row = shape.rows.index(request.slot)
            active[row], guidance[row] = True, request.guidance
            if SOLVE in shape.stages:
                noise[row] = torch.randn(channels, frames, generator=request.random).T
            request.length += READ in shape.stages
            request.stage = shape.stages.stop % shape.solver.stages
        result = self.graphs(shape, active, guidance, noise)
        if shape.stages.stop < shape.solver.stages:
            return {}
        rows = dict(zip(shape.rows, result.cpu().numpy(), strict=True))
        return {each.slot: Patch(rows[each.slot][:-1], bool(rows[each.slot][-1])) for each in requests}

    def _shape(self, requests: list[Request]) -> Shape:
        first, solver = requests[0].stage, requests[0].solver
        slots = [request.slot for request in requests]
        rows, span = range(min(slots), max(slots) + 1), max(request.length for request in requests) + 1
        if self.graphs.enabled:
            rows, span = range(round_up(rows.stop, self._row_counts)), round_up(span, self._spans)
        stages = range(first, first + 1 if self.in_stages else solver.stages)
        return Shape(rows, stages, span if READ in stages else 0, solver)

    def step(self, shape: Shape, active: Tensor, guidance: Tensor, noise: Tensor) -> Tensor:
        """Run some stages for the `active` rows. After the last: [B, samples + 1], audio and stop flag."""
        network, state = self.network, self.state.rows(shape.rows.start, shape.rows.stop)

        def keep(kept: Tensor, new: Tensor) -> None:
            torch.where(active.view(-1, *[1] * (new.ndim - 1)), new, kept, out=kept)

        if READ in shape.stages:
            embeds = network.patch_encoder(state.previous)[:, None]
            is_audio = torch.ones_like(active)[:, None]
            plan, stop = network.read(embeds, is_audio, state.memory, shape.span, active)
            keep(state.plan, plan)
            keep(state.stop, stop)
        patch = noise if SOLVE in shape.stages else state.patch
        schedule = enumerate(network.flow.schedule(shape.solver.steps), start=SOLVE)
        if intervals := [interval for stage, interval in schedule if stage in shape.stages]:
            strength = guidance if shape.solver.guided else None
            patch = network.flow.solve(patch, state.plan, state.previous, intervals, strength)
        if shape.stages.stop < shape.solver.stages:
            keep(state.patch, patch)
            return patch
        keep(state.previous, patch)
        return torch.cat([self.vae.decode(patch, state.carries, active), state.stop[:, None]], dim=1)
