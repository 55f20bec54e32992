"""These tests need only torch, Triton, numpy, safetensors and pytest. Triton has wheels only for Linux."""

import sys
from collections import Counter
from functools import cache

import pytest
import torch

from tests.support.needs import GPU

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=GPU)])
def device(request):
    """The CPU runs the kernels in Triton's interpreter. Of several GPUs the last is taken."""
    if request.param == "cpu":
        request.getfixturevalue("interpreter")
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.device_count() - 1)


@pytest.fixture
def interpreter(monkeypatch):
    """What TRITON_INTERPRET=1 does, for one test. That variable counts only before Triton is imported."""
    from triton import JITFunction
    from triton.runtime import interpreter

    from speech.layers.kernels import product

    interpreted = cache(interpreter.InterpretedFunction)
    scopes = [interpreter._patch_lang(function.fn) for function in (product._linear, product.tl.sum)]
    monkeypatch.setattr(interpreter, "_patch_lang", lambda function: interpreter._LangPatchScope())
    monkeypatch.setattr(JITFunction, "run", lambda self, *a, **k: interpreted(self.fn).run(*a, **k))
    monkeypatch.setattr(JITFunction, "__call__", lambda self, *a, **k: interpreted(self.fn)(*a, **k))
    yield
    for scope in reversed(scopes):
        scope.restore()


@pytest.fixture
def launches(device, monkeypatch):
    """How often each kernel has been launched, by name."""
    from triton import JITFunction

    counts, run = Counter(), JITFunction.run

    def counted(kernel, *args, **kwargs):
        if not kwargs["warmup"]:  # which only compiles
            counts[kernel.fn.__name__] += 1
        return run(kernel, *args, **kwargs)

    monkeypatch.setattr(JITFunction, "run", counted)
    with torch.no_grad():
        yield counts
