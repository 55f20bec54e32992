"""Sampling on the device, with each slot's own settings.

The random numbers are arguments. A step is then a pure function, which a CUDA graph can replay, and
one stream's seed never depends on its neighbours.
"""

import torch
from torch import Tensor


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
