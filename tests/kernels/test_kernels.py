"""The kernels against the plain path."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from speech.layers import kernels
from speech.layers.linear import Int8Linear
from speech.layers.rope import Rope
from speech.layers.sampling import sample_top_k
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


BLOCKS = {
    "Mimi's": replace(BASE, norm="layer", ffn="gelu", window=69, frame=2, step=2),
    "Voxtral's encoder": replace(BASE, biases=frozenset({"qkv", "out", "down"}), window=9, step=4),
    "split": replace(BASE, heads=1, kv_heads=1, window=260, step=2),
}


@pytest.mark.parametrize("config", BLOCKS.values(), ids=BLOCKS)
def test_a_step_of_several_positions(device, launches, config):
    plain, fused = (seeded_stack(config, device, kernels=kind) for kind in ("off", "on"))
    theirs = plain.new_cache(3, block=config.step)
    theirs.layers[0].copy_(torch.randn(theirs.layers[0].shape))
    theirs.position.copy_(torch.tensor([0, config.window - 1, 4 * config.window + 16]))
    ours = theirs.clone()
    for paused in (1, 0):
        x = (torch.randn(3, config.step, config.dim) + 3).to(device)  # with a mean for LayerNorm to remove
        active = torch.arange(3, device=device) != paused
        expected, actual = plain(x / 10, theirs, active=active), fused(x / 10, ours, active=active)
        assert relative_error(actual[active], expected[active]) < 1e-5
    assert torch.equal(ours.position, theirs.position)
    assert relative_error(ours.layers[0], theirs.layers[0]) < 1e-5
    assert (launches["_attend"], launches["_merge"]) == (2, 2 * (config.window == 260))


@pytest.mark.parametrize(
    "changes", [{"step": 11, "heads": 6, "head_dim": 12}, {"step": 5, "rope_base": None}]
)
def test_two_way_attention(device, launches, changes):
    config = replace(BASE, causal=False, **changes)
    plain, fused = (seeded_stack(config, device, kernels=kind) for kind in ("off", "on"))
    x = torch.randn(2, config.step, config.dim).to(device) / 10
    assert relative_error(fused(x), plain(x)) < 1e-5
    assert launches == {"_linear": 4, "_attend_block": 1}


@pytest.mark.parametrize(("rows", "inputs"), [(1, 1100), (70, 300)])
def test_a_narrow_product_is_split_among_programs_time_after_time(device, launches, rows, inputs):
    torch.manual_seed(0)
    weight, bias = torch.randn(40, inputs, device=device), torch.randn(40, device=device)
    for _ in range(2):
        x, residual = torch.randn(rows, inputs, device=device), torch.randn(rows, 40, device=device)
        actual = kernels.linear(x, weight, None, bias, residual=residual)
        assert relative_error(actual, residual + functional.linear(x, weight, bias)) < 1e-5
    with kernels.recording() as recorded:
        kernels.linear(x, weight)
    assert recorded[0].grid[2] > 1


def test_rotations_are_those_of_rope_after_a_day(device, launches):
    rope, position = Rope(24, 1e6).to(device), torch.tensor([0, 7, 24 * 3600 * 50], device=device)
    positions = position[:, None] + torch.arange(2, device=device)
    for last in (2**31 - 1, 7):
        expected = torch.view_as_real(rope(positions.clamp(max=last))).view(6, 24)
        assert (kernels.rotations(position, rope.rates, 2, last) - expected).abs().max() < 1e-6


@pytest.mark.parametrize("vocabulary", [10, 100])
def test_sampling_draws_the_same_tokens(device, launches, vocabulary):
    torch.manual_seed(0)
    logits, (temperature, uniform) = torch.randn(24, vocabulary).to(device), torch.rand(24, 2).to(device).T
    top_k = torch.arange(1, 25, device=device)
    temperature[-1], uniform[-2], uniform[3] = 0, 0, 1 - 2**-24
    expected = sample_top_k(logits, temperature, top_k, uniform, 24)
    assert torch.equal(kernels.sample(logits, temperature, top_k, uniform, 24), expected)
    assert (expected != logits.argmax(-1)).sum() > 5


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
