"""The kernels compile for each generation of card, at PersonaPlex's sizes. This needs no GPU."""

from collections import defaultdict
from itertools import product
from types import SimpleNamespace

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget

from speech.layers import kernels
from tests.kernels.support import FLOAT8

pytestmark = pytest.mark.kernels
SHARED_KB = {75: 64, 86: 99, 90: 227, 120: 99}  # that one program may use


@pytest.fixture
def dtype(capability, monkeypatch):
    """Launches now only compile for one card, and must fit it. Gives that card's 16-bit dtype."""
    compiled, run = [], triton.JITFunction.run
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


# Between them these cover every card and every branch; the slow cases are the other combinations.
QUICK = {(75, 8, 1, True), (86, 8, 1, True), (90, 16, 1, False), (120, 16, 1, True)}
CASES = [
    pytest.param(*each, marks=[] if each in QUICK else pytest.mark.slow)
    for each in sorted({*product(SHARED_KB, (8, 16, 32), (1, 32, 128), [True]), *QUICK})
]


@pytest.mark.parametrize(("capability", "bits", "rows", "with_options"), CASES)
def test_they_compile_and_fit_the_card(dtype, bits, rows, with_options):
    dtypes = {8: (dtype, torch.int8, FLOAT8), 16: [dtype] * 3, 32: [torch.float32] * 3}
    dtype, weight_dtype, cache_dtype = dtypes[bits]
    x, vector = torch.empty(rows, 4096, dtype=dtype), torch.empty(8192, dtype=dtype)
    norm = torch.nn.RMSNorm(4096, 1e-8, dtype=dtype)
    options = {"bias": vector, "norm": norm, "row_gain": x, "gated": True, "residual": x}
    weight, scale = torch.empty(8192, 4096, dtype=weight_dtype), vector if bits == 8 else None
    kernels.linear(x, weight, scale, **options if with_options else {})

    position, rotation = torch.empty(1, dtype=torch.int64), torch.empty(1, 128)
    options = {
        "rotation": rotation,
        "pinned": position,
        "pinned_rotation": rotation,
        "active": position.bool(),
    }
    ring = torch.empty(1, 64, 2999, 128, dtype=cache_dtype)
    kernels.attend(x.new_empty(1, 3 * 4096), ring, position, 2999, **options if with_options else {})
    if not with_options:  # the depformer's ring is too short to split
        kernels.attend(x.new_empty(1, 3 * 1024), x.new_empty(1, 32, 8, 64), position, 8)
