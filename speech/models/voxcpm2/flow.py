"""LocDiT and its solver, which turn noise into one patch of latents.

Patches are [B, F, D]: F frames of D channels. W is the DiT's width.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from speech.layers.transformer import Transformer
from speech.models.voxcpm2.config import Config


@dataclass(frozen=True)
class Interval:
    """One Euler step of the solver."""

    time_token: Tensor  # [W], for the time at which it starts
    length: float


def idle_intervals(steps: int) -> int:
    """How many of the solver's first intervals leave the noise as it is."""
    return max(1, int(0.04 * (steps + 1)))


def _time_mlp(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))


class Flow(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, latent = config.dit.dim, config.vae.latent_dim
        self.patch_in = nn.Linear(latent, width)
        self.previous_in = nn.Linear(latent, width)
        self.time_mlp = _time_mlp(width)
        self.delta_time_mlp = _time_mlp(width)
        self.dit = Transformer(config.dit)
        self.patch_out = nn.Linear(width, latent)
        self._schedules: dict[int, list[Interval]] = {}

    def time_tokens(self, times: Tensor) -> Tensor:
        """Times [N] to tokens [N, W]. The angles reach 1000, so they are worked out in float32."""
        weight = self.patch_in.weight
        half = len(weight) // 2
        rates = torch.exp(torch.arange(half) * -(math.log(10_000) / (half - 1)))

        def waves(times: Tensor) -> Tensor:
            angles = 1000 * times[:, None] * rates
            return torch.cat([angles.sin(), angles.cos()], dim=1).to(weight)

        return self.time_mlp(waves(times)) + self.delta_time_mlp(waves(torch.zeros(1)))

    def schedule(self, steps: int) -> list[Interval]:
        """The intervals that move the patch, worked out once per number of steps."""
        if steps not in self._schedules:
            even = torch.linspace(1, 0, steps + 1)[idle_intervals(steps) :]
            times = even + (torch.cos(math.pi / 2 * even) - 1 + even)
            tokens, lengths = self.time_tokens(times[:-1]), (-times.diff()).tolist()
            self._schedules[steps] = [Interval(*pair) for pair in zip(tokens, lengths, strict=True)]
        return self._schedules[steps]

    def velocity(self, x: Tensor, plan: Tensor, time_token: Tensor, previous: Tensor) -> Tensor:
        """One call of the DiT. `plan` is [B, 2, W], and `previous` has been through `previous_in`."""
        time = time_token.expand(len(x), -1)[:, None]
        tokens = torch.cat([plan, time, previous, self.patch_in(x.to(plan.dtype))], dim=1)
        return self.patch_out(self.dit(tokens)[:, -x.shape[1] :]).float()

    def solve(
        self, x: Tensor, plan: Tensor, previous: Tensor, intervals: list[Interval], guidance: Tensor | None
    ) -> Tensor:
        """Integrate x, in float32, over `intervals`. `guidance` is [B]; None means 1, at half the work."""
        previous = self.previous_in(previous.to(plan.dtype))
        if guidance is not None:
            plan, previous = torch.cat([plan, torch.zeros_like(plan)]), previous.repeat(2, 1, 1)
        for interval in intervals:
            if guidance is None:
                velocity = self.velocity(x, plan, interval.time_token, previous)
            else:
                both = self.velocity(x.repeat(2, 1, 1), plan, interval.time_token, previous)
                velocity = _guide(both, guidance)
            x = x.add(velocity, alpha=-interval.length)
        return x


def _guide(both: Tensor, guidance: Tensor) -> Tensor:
    """Push the planned velocity away from its own projection onto the unplanned one."""
    planned, unplanned = both.chunk(2)
    overlap, energy = (both.unflatten(0, (2, -1)) * unplanned).sum((2, 3), keepdim=True)
    return torch.lerp(unplanned * (overlap / (energy + 1e-8)), planned, guidance[:, None, None])
