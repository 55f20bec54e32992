"""Sampling on the device, with each slot's own settings.

The random numbers are arguments. A step is then a pure function, which a CUDA graph can replay, and
one stream's seed never depends on its neighbours.
"""

from collections.abc import Hashable, Iterator
from functools import partial

import torch
from torch import Tensor

from speech.layers.kernel_choice import Fusable, Trial, TrialBuilder, trial_noise
from speech.layers.placement import Placement

TRIAL_ROWS = 8


def draw(weights: Tensor, uniform: Tensor) -> Tensor:
    """An index [B] in proportion to `weights` [B, N], given `uniform` [B] from [0, 1)."""
    total = weights.cumsum(-1)
    mark = (uniform[:, None] * total[:, -1:]).clamp(min=1e-30)  # above 0, to pass over weights of 0
    return (total < mark).sum(-1)


def sample_top_k(
    logits: Tensor, temperature: Tensor, top_k: Tensor, uniform: Tensor, most: int, top_p: float = 1.0
) -> Tensor:
    """A token [B] from each row of `logits`. `most` bounds every `top_k`; temperature 0 is greedy."""
    best, tokens = logits.float().topk(min(most, logits.shape[-1]))
    weights = ((best - best[:, :1]) / temperature[:, None].clamp(min=1e-10)).exp()
    weights *= torch.arange(best.shape[-1], device=best.device) < top_k[:, None]
    if top_p < 1:  # keep the fewest tokens that hold this share of the weight
        weights *= weights.cumsum(-1) - weights < top_p * weights.sum(-1, keepdim=True)
    return tokens.gather(1, draw(weights, uniform)[:, None])[:, 0]


class TopKSampler(Fusable):
    """`sample_top_k` as a layer. On the kernels it takes two operations."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self.most = most

    def forward(self, logits: Tensor, temperature: Tensor, top_k: Tensor, uniform: Tensor) -> Tensor:
        if not self.fused:
            return sample_top_k(logits, temperature, top_k, uniform, self.most)
        from speech.layers import kernels

        return kernels.sample(logits, temperature, top_k, uniform, self.most)

    def trials(self) -> Iterator[tuple[Hashable, TrialBuilder]]:
        yield (TopKSampler, self.most), self._trial

    def _trial(self, placement: Placement) -> Trial:
        rows = torch.arange(TRIAL_ROWS, device=placement.device)
        logits = trial_noise(placement, TRIAL_ROWS, 4 * self.most)
        top_k = 1 + rows * (self.most - 1) // (TRIAL_ROWS - 1)
        return partial(self, logits, rows / 4, top_k, (rows + 0.5).flip(0) / TRIAL_ROWS)
