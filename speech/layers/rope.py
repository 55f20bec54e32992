"""Rotary positions. Channels 2i and 2i + 1 form a pair; weights that pair halves are permuted at load."""

import math

import torch
from torch import Tensor, nn

# Phases are whole numbers of 2^-48 turns. They wrap exactly, so a stream is as precise after a day as
# at its start, on devices without float64 too. Float32 angles drift within the hour.
TURN = 2**48


class Rope(nn.Module):
    rates: Tensor

    def __init__(self, head_dim: int, base: float, divisors: tuple[float, ...] | None = None) -> None:
        super().__init__()
        radians = [base ** (-2 * pair / head_dim) for pair in range(head_dim // 2)]
        if divisors:
            radians = [angle / divisor for angle, divisor in zip(radians, divisors, strict=True)]
        rates = [round(angle / math.tau * TURN) for angle in radians]
        self.register_buffer("rates", torch.tensor(rates, device="cpu"))

    def forward(self, positions: Tensor) -> Tensor:
        """Positions [B, T] to unit complex numbers [B, T, 1, head_dim / 2]."""
        phase = (positions[..., None, None] * self.rates) & (TURN - 1)
        angle = phase.float() * (math.tau / TURN)
        return torch.complex(angle.cos(), angle.sin())


def rotate(x: Tensor, rotation: Tensor) -> Tensor:
    """Turn x [B, T, heads, head_dim], in float32."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * rotation).flatten(-2).to(x.dtype)


def rotate_(x: Tensor, rotation: Tensor) -> None:
    """As `rotate`, in place."""
    if x.dtype == torch.float32:
        torch.view_as_complex(x.unflatten(-1, (-1, 2))).mul_(rotation)
    else:
        x.copy_(rotate(x, rotation))


def pair_adjacent(rows: Tensor, head_dim: int) -> Tensor:
    """Reorder a query or key weight (or bias) that pairs channel i with i + head_dim / 2."""
    return rows.unflatten(0, (-1, 2, head_dim // 2)).transpose(1, 2).flatten(0, 2)
