"""The kernels against the plain path."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from speech.layers import kernels
from speech.layers.linear import Int8Linear
from speech.layers.transformer import TransformerConfig
from tests.kernels.support import FLOAT8, relative_error, seeded_stack

pytestmark = pytest.mark.kernels
BASE = TransformerConfig(64, 1, 2, 2, 16, 64, 1e-6, rope_base=100, window=70)
PINNED = replace(BASE, pins_prompt=True)
CASES = {
    "grouped heads of an odd size": (replace(BASE, heads=6, head_dim=12, ffn_dim=50), {}, 1e-5),
    "biases": (replace(BASE, biases=frozenset({"qkv", "out", "up", "down"})), {}, 1e-5),
    "no positions": (replace(BASE, rope_base=None), {}, 1e-5),
    "pinned": (PINNED, {}, 1e-5),
    "pinned and split": (replace(PINNED, kv_heads=1, window=200), {}, 1e-5),
    "float16": (PINNED, {"dtype": torch.float16}, 3e-3),
    "float16 cache": (PINNED, {"cache_dtype": torch.float16}, 1e-4),
    "float8 cache": (PINNED, {"cache_dtype": FLOAT8}, 1e-4),
    "int8 weights": (PINNED, {"quantize": "int8"}, 1e-2),  # the CPU's plain product rounds to bfloat16
}


@pytest.mark.parametrize(("config", "placement", "tolerance"), CASES.values(), ids=CASES)
def test_a_step_of_empty_full_wrapped_and_paused_slots(device, launches, config, placement, tolerance):
    plain, fused = (seeded_stack(config, device, kernels=kind, **placement) for kind in ("off", "on"))
    theirs = plain.new_cache(4, block=3)
    theirs.layers[0].copy_(torch.randn(theirs.layers[0].shape))
    theirs.position.copy_(torch.tensor([0, config.window - 1, 5 * config.window + 17, 40]))
    if config.pins_prompt:
        theirs.pinned.copy_(torch.tensor([0, 9, 37, 5]))
    ours = theirs.clone()
    for paused in (3, 0):
        x, gain = torch.randn(2, 4, 1, config.dim).to(next(plain.parameters()))
        active = torch.arange(4, device=device) != paused
        expected = plain(x / 10, theirs, active=active, ffn_gains=[gain])
        actual = fused(x / 10, ours, active=active, ffn_gains=[gain])
        assert relative_error(actual[active], expected[active]) < tolerance
    assert torch.equal(ours.position, theirs.position)
    assert relative_error(ours.layers[0], theirs.layers[0]) < tolerance
    assert (launches["_linear"], launches["_attend"]) == (8, 2)
    assert launches["_merge"] == 2 * (config.window == 200)


def test_a_slot_reads_only_what_it_has_filled(device, launches):
    stack = seeded_stack(BASE, device, kernels="on")
    cache = stack.new_cache(2)
    cache.position.copy_(torch.tensor([3, 60]))
    cache.layers[0][0, :, 3:] = torch.nan
    assert stack(torch.randn(2, 1, 64, device=device), cache).isfinite().all()


@pytest.mark.parametrize("rows", [1, 17, 128])
def test_an_int8_product_of_any_batch(device, launches, rows):
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(shape, device=device) for shape in ((rows, 1, 192), (80, 192), (80,)))
    layer = Int8Linear(weight, bias)
    layer.fused = True
    assert relative_error(layer(x), functional.linear(x, layer.codes * layer.scale[:, None], bias)) < 1e-5
    assert launches == {"_linear": 1}


def test_float8_is_written_and_read_as_torch_does(device, launches):
    """Every finite float8, the ties between neighbours, and values beyond both ends."""
    exact = torch.arange(127, dtype=torch.uint8).view(FLOAT8).float()
    values = torch.cat([exact, (exact[1:] + exact[:-1]) / 2, torch.tensor([1e-6, 470, 1e6])])
    values = torch.stack([values, -values]).to(device)
    ring = torch.zeros(2, 2, 1, 256, dtype=FLOAT8, device=device)
    read = kernels.attend(values.repeat(1, 3), ring, torch.zeros(2, dtype=torch.int64, device=device), 1)
    expected = values.clamp(-448, 448).to(FLOAT8).float()
    assert torch.equal(ring[:, 1, 0].float(), expected)
    assert torch.equal(read, expected)


def test_offsets_past_two_to_the_31(device, launches):
    """The ring is 3 GB of address space, of which the CPU touches a few pages."""
    ring = torch.empty(3, 2, 2**25, 16, dtype=FLOAT8, device=device)
    ring[:, :, :2] = torch.zeros((), device=device)
    qkv = torch.ones(3, 48, device=device)
    kernels.attend(qkv, ring, torch.ones(3, dtype=torch.int64, device=device), 8)
    assert ring[:, :, 1].float().eq(1).all()
