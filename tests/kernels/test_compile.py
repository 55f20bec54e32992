"""The kernels compile for each generation of card, at PersonaPlex's sizes. This needs no GPU."""

from collections import defaultdict
from types import SimpleNamespace

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget

from speech.layers import kernels
from tests.kernels.support import FLOAT8

pytestmark = pytest.mark.kernels
SHARED_KB = {75: 64, 86: 99, 90: 227, 120: 99}  # that one program may use


@pytest.fixture(params=SHARED_KB, ids="sm_{}".format)
def dtype(request, monkeypatch):
    """Launches now only compile for one card, and must fit it. Gives that card's 16-bit dtype."""
    capability, compiled, run = request.param, [], triton.JITFunction.run
    card = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", card)
    for kernel in (kernels._linear, kernels._attend, kernels._merge):
        monkeypatch.setattr(kernel, "device_caches", defaultdict(kernel.create_binder))
    monkeypatch.setattr(
        triton.JITFunction, "run", lambda *a, warmup, **k: compiled.append(run(*a, warmup=True, **k))
    )
    yield torch.bfloat16 if capability >= 80 else torch.float16
    assert {kernel.name for kernel in compiled} == {"_linear", "_attend", "_merge"}
    for kernel in compiled:
        assert kernel.asm["cubin"] and f".target sm_{capability}" in kernel.asm["ptx"]
        assert kernel.metadata.shared <= 1024 * SHARED_KB[capability], kernel.name


def launch(rows, dtype, weight_dtype, cache_dtype):
    x, scale = torch.empty(rows, 4096, dtype=dtype), torch.empty(8192, dtype=dtype)
    kernels.linear(
        *(
            x,
            torch.empty(8192, 4096, dtype=weight_dtype),
            scale if weight_dtype == torch.int8 else None,
            scale,
        ),
        **{"norm": torch.nn.RMSNorm(4096, 1e-8, dtype=dtype), "row_gain": x, "gated": True, "residual": x},
    )
    position, rotation = torch.empty(1, dtype=torch.int64), torch.empty(1, 128)
    kernels.attend(
        *(x.new_empty(1, 3 * 4096), torch.empty(1, 64, 2999, 128, dtype=cache_dtype), position, 2999),
        **{"rotation": rotation, "pinned": position, "pinned_rotation": rotation, "active": position.bool()},
    )


def test_int8_weights_and_a_float8_cache(dtype):
    launch(1, dtype, torch.int8, FLOAT8)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 32, 128])
@pytest.mark.parametrize("kind", ["8 bits", "16 bits", "32 bits"])
def test_every_tile_and_precision(dtype, kind, rows):
    dtypes = {"8 bits": (dtype, torch.int8, FLOAT8), "16 bits": [dtype] * 3, "32 bits": [torch.float32] * 3}
    launch(rows, *dtypes[kind])
