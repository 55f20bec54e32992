"""Which path a network gets at load."""

import importlib.util
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from speech.layers import kernel_choice as choosing
from speech.layers import kernels
from speech.layers.kernel_choice import KernelChoice, choose_kernels, kernel_choice, kernel_support
from speech.layers.placement import Placement
from speech.layers.sampling import TopKSampler
from speech.layers.transformer import TransformerConfig
from tests.kernels.support import FLOAT8, seeded_stack

pytestmark = pytest.mark.kernels
CONFIG = TransformerConfig(64, 2, 2, 1, 32, 64, 1e-6, rope_base=100, window=24, pins_prompt=True)


@pytest.fixture
def times(interpreter, monkeypatch):
    """The CPU passes for a GPU, on which a trial takes `times[path]`."""
    times, paths = {"plain": 2.0, "kernels": 1.0}, iter(["plain", "kernels"] * 99)
    monkeypatch.setattr(choosing, "kernel_support", lambda device: KernelChoice(True, ""))
    monkeypatch.setattr(choosing, "replay_ms", lambda trial, device: times[next(paths)])
    monkeypatch.setattr("speech.layers.transformer.TRIAL_ROWS", (2,))
    return times


def chosen(config=CONFIG, device="cpu", **placement):
    stack = seeded_stack(config, device, **placement)
    choice = kernel_choice(stack)
    assert {layer.fused for layer in stack.modules() if hasattr(layer, "fused")} == {choice.used}
    return str(choice)


def test_the_faster_path_is_kept(times):
    assert chosen() == "Triton kernels: trial steps took 1.00 ms with the kernels and 2.00 ms without"
    assert chosen(quantize="int8", cache_dtype=FLOAT8).startswith("Triton kernels")
    times["kernels"] = 3.0
    assert chosen() == "plain torch: trial steps took 3.00 ms with the kernels and 2.00 ms without"


@pytest.mark.parametrize("changes", [{"causal": False, "step": 2}, {"step": 2, "frame": 2}])
def test_blocks_of_positions_are_checked_too(times, monkeypatch, changes):
    config = replace(CONFIG, pins_prompt=False, **changes)
    assert chosen(config).startswith("Triton kernels")
    name = "attend" if config.causal else "attend_block"
    attend = getattr(kernels, name)
    monkeypatch.setattr(kernels, name, lambda *args, **kwargs: attend(*args, **kwargs).flip(0))
    assert chosen(config).startswith("plain torch: the kernels' output was")


def test_the_sampler_is_checked_too(times, monkeypatch):
    sampler, placement = TopKSampler(16), Placement(torch.device("cpu"))
    choose_kernels(sampler, placement)
    assert sampler.fused
    monkeypatch.setattr(kernels, "sample", lambda logits, *settings: logits.argmax(-1))
    choose_kernels(sampler, placement)
    assert not sampler.fused


@pytest.mark.parametrize("factor", [0.8, torch.nan])
def test_wrong_kernels_are_dropped_though_faster(times, monkeypatch, factor):
    attend = kernels.attend
    monkeypatch.setattr(kernels, "attend", lambda *args, **kwargs: factor * attend(*args, **kwargs))
    assert chosen().startswith("plain torch: the kernels' output was")


def test_kernels_that_do_not_compile_are_dropped(times, monkeypatch):
    def fail(*args, **kwargs):
        raise OSError("cannot find -lcuda")

    monkeypatch.setattr(kernels, "linear", fail)
    assert chosen() == "plain torch: the kernels failed with OSError: cannot find -lcuda"


@pytest.mark.parametrize(
    ("placement", "reason"),
    [({}, "NVIDIA GPU"), ({"kernels": "off"}, "settings"), ({"kernels": "on", "quantize": "int4"}, "int4")],
)
def test_no_trial_is_needed(placement, reason):
    choice = chosen(**placement)
    assert choice.startswith("plain torch") and reason in choice


def test_a_network_without_such_layers_needs_no_trial():
    choose_kernels(network := torch.nn.Linear(2, 2), Placement(torch.device("cpu"), kernels="on"))
    assert str(kernel_choice(network)) == "plain torch: the kernels serve none of its layers"


@pytest.mark.parametrize(
    ("capability", "lacks", "reason"),
    [
        ((8, 0), None, None),
        ((12, 0), None, None),
        ((6, 1), None, "8.0"),
        ((7, 5), None, "8.0"),
        ((8, 6), (importlib.util, "find_spec"), "Triton is not installed"),
        ((8, 6), (shutil, "which"), "C compiler"),
        ((8, 6), (Path, "exists"), "headers"),
    ],
)
def test_support_names_what_is_missing(capability, lacks, reason):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CC", raising=False)
        patch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        for probe in ((importlib.util, "find_spec"), (shutil, "which"), (Path, "exists")):
            patch.setattr(*probe, lambda name, found=(probe != lacks or None): found)
        support = kernel_support(torch.device("cuda:1"))
    assert support.used == (reason is None) and (reason or "") in support.reason


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("placement", [{}, {"quantize": "int8", "cache_dtype": FLOAT8}])
def test_on_a_gpu_the_kernels_pass_their_check_and_are_timed_as_graphs(placement):
    config = replace(
        CONFIG, dim=4096, layers=1, heads=32, kv_heads=32, head_dim=128, ffn_dim=11264, window=2999
    )
    assert "trial steps took" in chosen(config, "cuda", dtype=torch.bfloat16, **placement)
