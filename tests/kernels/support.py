from pathlib import Path

import torch

from speech.layers.placement import Placement
from speech.layers.transformer import Transformer
from speech.layers.weights import Checkpoint, load_network

FLOAT8 = torch.float8_e4m3fn


def seeded_stack(config, device, dtype=torch.float32, **placement):
    """A `Transformer` through the loader, with weights that keep each product's output near 1."""
    torch.manual_seed(0)
    tensors = {
        name: torch.randn_like(blank) / blank.shape[1] ** 0.5
        if blank.ndim == 2
        else torch.rand_like(blank) + 0.5
        for name, blank in Transformer(config).named_parameters()
    }
    where = Placement(torch.device(device), dtype, **placement)
    return load_network(
        lambda: Transformer(config), Checkpoint(Path("seeded"), {}), iter(tensors.items()), where
    )


def relative_error(actual, expected):
    return float((actual.float() - expected.float()).norm() / expected.float().norm())
