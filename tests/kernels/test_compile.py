"""The kernels that the published models launch, compiled for each generation of card. This needs no GPU."""

import re
import subprocess
from collections import defaultdict
from types import SimpleNamespace

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget

from speech.layers.kernel_choice import MIN_CAPABILITY, Fusable
from speech.layers.kernels import attention, product, recording, sampling
from tests.kernels.published import EIGHT_BITS, SIXTEEN_BITS, published, steady_step

pytestmark = pytest.mark.kernels
SHARED_KB = {80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}  # that one program may use
PRODUCTS = {"_linear", "_attend", "_attend_block"}
MODELS = ("personaplex", "voxcpm2", "voxtral", "cosyvoice3")


class HostGenerator(torch.Generator):
    """The `meta` device has no generator of its own."""

    def __new__(cls, device=None):
        return super().__new__(cls)


@pytest.fixture
def capability():
    return 90


@pytest.fixture(autouse=True)
def _card(capability, monkeypatch):
    card = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", card)
    for kernel in (value for module in (attention, product, sampling) for value in vars(module).values()):
        if isinstance(kernel, triton.JITFunction):
            monkeypatch.setattr(kernel, "device_caches", defaultdict(kernel.create_binder))
    monkeypatch.setattr(torch, "Generator", HostGenerator)


def binaries(launches):
    """One launch for each binary that Triton would compile, by its own key."""
    found = {}
    with triton.knobs.runtime.scope():
        for launch in launches:
            triton.knobs.runtime.jit_cache_hook = lambda key, launch=launch, **_: found.setdefault(
                (launch.kernel.fn.__name__, key), launch
            )
            launch.compile()
    return found


def trial_launches(model, placement):
    with recording() as launches:
        for network, where in published(model, placement)[1].items():
            layers = (layer for layer in network.modules() if isinstance(layer, Fusable))
            for build in dict(trial for layer in layers for trial in layer.trials()).values():
                build(where)()
    return launches


def most_demanding(launches):
    """For each kernel, precision and tile, the launch with the most options. Split products count apart."""
    chosen = {}
    for launch in sorted(launches, key=lambda launch: sum(each is not None for each in launch.arguments)):
        named = dict(zip(launch.kernel.arg_names, launch.arguments, strict=True))
        dtypes = [named[name].dtype for name in ("x", "weight", "qkv", "ring") if name in named]
        chosen[launch.kernel, *dtypes, named.get("BM"), named.get("partials") is None] = launch
    return list(chosen.values())


def assert_suits_the_card(launch, capability, tmp_path):
    kernel = launch.compile()
    described = kernel.name, [getattr(each, "dtype", each) for each in launch.arguments]
    assert f".target sm_{capability}" in kernel.asm["ptx"]
    assert kernel.metadata.shared <= 1024 * SHARED_KB[capability], described
    assert kernel.name not in PRODUCTS or re.search(r"\b(wg)?mma[._]", kernel.asm["ptx"]), described
    (tmp_path / "cubin").write_bytes(kernel.asm["cubin"])
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", tmp_path / "cubin"])
    # Registers spill to the stack. CUDA's sine and cosine keep 32 bytes there for very large angles.
    assert int(re.search(rb"STACK:(\d+)", usage)[1]) <= 32 * (kernel.name == "_rotations"), described


def test_the_oldest_supported_card_is_among_those_compiled_for():
    assert divmod(min(SHARED_KB), 10) == MIN_CAPABILITY


def test_one_call_uses_the_tensor_cores_and_spills_nothing(capability, tmp_path):
    launches = steady_step(published("personaplex", SIXTEEN_BITS)[0], 1)()
    for launch in {launch.kernel: launch for launch in reversed(launches)}.values():
        assert_suits_the_card(launch, capability, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("capability", SHARED_KB)
def test_every_precision_and_tile_uses_the_tensor_cores_and_spills_nothing(capability, tmp_path):
    loads = [*((model, SIXTEEN_BITS) for model in MODELS), ("personaplex", EIGHT_BITS)]
    launches = most_demanding(launch for load in loads for launch in trial_launches(*load))
    assert {launch.kernel.fn.__name__ for launch in launches} == {
        *PRODUCTS,
        "_merge",
        "_rotations",
        "_sample",
    }
    for launch in launches:
        assert_suits_the_card(launch, capability, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("placement", [SIXTEEN_BITS, EIGHT_BITS], ids=["16 bits", "8 bits"])
@pytest.mark.parametrize("model", MODELS)
def test_the_trials_at_load_leave_no_step_anything_to_compile(model, placement):
    runner, compiled = published(model, placement)[0], binaries(trial_launches(model, placement))
    for slots in (1, 3, 9, 17, 63):
        needed = binaries(steady_step(runner, slots)())
        assert needed and not needed.keys() - compiled.keys()
