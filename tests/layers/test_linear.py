import platform
from pathlib import Path

import pytest
import torch
from torch.nn import functional

from speech.engine.fit import memory_needed
from speech.layers import linear
from speech.layers.conv import CausalConv, CausalUpsample, ConvState
from speech.layers.linear import QUANTIZED, prefers_onednn, product, tile_weights
from speech.layers.placement import Placement
from speech.models import catalogue
from speech.models.mimi.checkpoint import load_mimi
from speech.models.personaplex.batch import CallBatch
from speech.models.personaplex.checkpoint import load_language_model
from speech.models.personaplex.voices import KEPT_COLUMNS
from tests.support.cases import assert_within, case
from tests.support.needs import DEVICES


@pytest.fixture(autouse=True)
def _on_onednn(monkeypatch):
    monkeypatch.setattr(linear, "prefers_onednn", torch.backends.mkl.is_available)


@pytest.mark.parametrize(("vendor", "expected"), [("GenuineIntel", False), ("AuthenticAMD", True)])
def test_onednn_is_used_only_where_mkl_is_slow(monkeypatch, vendor, expected):
    monkeypatch.setattr(Path, "read_text", lambda *args, **options: f"vendor_id : {vendor}")
    monkeypatch.setattr(platform, "processor", lambda: f"Family 6, {vendor}")
    assert prefers_onednn.__wrapped__() == (expected and torch.backends.mkl.is_available())


@pytest.mark.parametrize(("rows", "outputs"), [(3, 400), (100, 32)])
def test_the_fast_product_is_the_plain_one(rows, outputs):
    torch.manual_seed(0)
    x, weight = torch.randn(2, 512, rows).transpose(1, 2), torch.randn(outputs, 512) / 20
    bias = torch.randn(outputs)
    assert_within(product(x, weight, bias), functional.linear(x, weight, bias), 1e-5)


@pytest.mark.parametrize("layer", [CausalConv(256, 256, 4, stride=2), CausalUpsample(256, 256, 2)])
def test_a_tiled_convolution_gives_the_same(layer):
    torch.manual_seed(0)
    for parameter in layer.requires_grad_(False).parameters():
        parameter.normal_(std=0.03)
    x = torch.randn(2, 6, 256)
    expected = layer(x, ConvState.of(layer, 2))
    tile_weights(layer)
    assert_within(layer(x, ConvState.of(layer, 2)), expected, 1e-5)


# Rounding Gaussian weights to 16 levels of their range costs 9%, and to 256 about 0.6% with bfloat16's own.
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("inputs", [192, 256])
@pytest.mark.parametrize(("kind", "error"), [("int4", 0.1), ("int8", 0.01)])
def test_quantised_weights_give_nearly_the_same(monkeypatch, kind, error, inputs, device):
    monkeypatch.setattr(linear, "QUANTIZED_AT_ONCE", 6000)
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(shape, device=device) for shape in ((2, 9, inputs), (80, inputs), (80,)))
    weight[3] = 0
    expected = functional.linear(x, weight, bias)
    assert (QUANTIZED[kind](weight, bias)(x) - expected).norm() < error * expected.norm()


@pytest.mark.parametrize(
    ("kind", "limit"), [("int8", 11e9), pytest.param("int4", 7.5e9, marks=pytest.mark.slow)]
)
def test_quantised_personaplex_fits_its_estimate_with_one_call(kind, limit):
    folder = case("personaplex", "published").hollow_folder
    placement = Placement(torch.device("meta"), torch.bfloat16, quantize=kind)
    batch = CallBatch(load_language_model(folder, placement), load_mimi(folder, placement), 1)
    tensors = [*batch.lm.state_dict().values(), *batch.mimi.state_dict().values()]
    held = sum(tensor.nbytes for tensor in tensors) + batch.state.nbytes
    kept_prompts = KEPT_COLUMNS * 2 * batch.lm.config.num_layers * batch.lm.config.dim * 2
    estimate = memory_needed(catalogue.find("personaplex"), 2, kind) - kept_prompts
    assert 0.9 * estimate < held < estimate < limit
