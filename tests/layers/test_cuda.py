"""How the layers use CUDA, against stand-ins for the parts of `torch.cuda` that they call."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from speech.layers import attention
from speech.layers.graphs import CudaGraphs
from speech.layers.placement import Placement
from speech.models.mimi.checkpoint import load_mimi
from speech.models.personaplex.batch import CallState
from speech.models.personaplex.checkpoint import load_language_model
from tests.support.cases import assert_within, case
from tests.support.needs import GPU

GB = 10**9


def test_a_slot_is_measured_without_memory():
    folder, placement = case("personaplex", "tiny").folder, Placement(torch.device("cpu"))
    networks = load_language_model(folder, placement), load_mimi(folder, placement)
    empty = CallState.new(*networks, 0)
    assert (empty.nbytes, empty.slot_bytes) == (0, CallState.new(*networks, 1).nbytes)


def test_memory_in_torchs_cache_counts_as_free(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1 * GB, 24 * GB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 22 * GB)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 17 * GB)
    assert Placement(torch.device("cuda")).count_slots(2 * GB) == 2


@pytest.mark.parametrize("fails", [None, "begin", "step", "end"])
def test_a_capture_has_its_own_workspace_and_always_leaves_its_stream(monkeypatch, fails):
    events = []

    def event(name):
        def record(*args, **kwargs):
            events.append(name)
            if name == fails:
                raise RuntimeError(name)

        return record

    @contextmanager
    def on_stream(stream):
        events.append("enter")
        try:
            yield
        finally:
            events.append("leave")

    for name, value in {
        "Stream": lambda device: SimpleNamespace(device=device, wait_stream=event("wait")),
        "CUDAGraph": lambda: SimpleNamespace(capture_begin=event("begin"), capture_end=event("end")),
        "current_stream": lambda device: None,
        "graph_pool_handle": lambda: None,
        "stream": on_stream,
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", event("clear"), raising=False)
    try:
        CudaGraphs(torch.device("cuda"))(event("step"))
    except RuntimeError as error:
        events.append(f"{error} failed")
    captured = ["begin"] if fails == "begin" else ["begin", "step", "end"]
    assert events == [
        "wait",
        "clear",
        "enter",
        *captured,
        "leave",
        "clear",
        *[f"{fails} failed"] * bool(fails),
    ]


class OnCard(torch.Tensor):
    is_cuda = True


class EfficientKernel(TorchDispatchMode):
    """Stands in for CUDA's memory-efficient attention, and has its demands on the bias."""

    calls = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert "cudnn" not in str(operation) and "flash" not in str(operation)
        if "efficient" not in str(operation):
            return operation(*args, **(kwargs or {}))
        queries, keys, values, bias, _ = args
        assert bias.shape == (*queries.shape[:3], keys.shape[2])
        assert [stride % 16 for stride in bias.stride()] == [0, 0, 0, 1]
        self.calls += 1
        return ((queries @ keys.mT / queries.shape[-1] ** 0.5 + bias).softmax(-1) @ values,) * 4


def attention_inputs(length):
    torch.manual_seed(0)
    return [torch.randn(2, *shape) for shape in ((3, 5, 8), (3, length, 8), (3, length, 8), (1, 5, length))]


@pytest.mark.parametrize("efficient", [True, False])
@pytest.mark.parametrize("length", [1, 21, 32])
def test_attention_on_a_card_leaves_torch_no_choice_of_backend(monkeypatch, efficient, length):
    queries, *others = attention_inputs(length)
    expected = functional.scaled_dot_product_attention(queries, *others)
    monkeypatch.setattr(attention, "can_use_efficient_attention", lambda params: efficient)
    monkeypatch.setattr(torch._C, "_set_sdp_use_cudnn", lambda enabled: pytest.fail("changed a setting"))
    with EfficientKernel() as kernel:
        actual = attention.attend(queries.as_subclass(OnCard), *others)
    assert kernel.calls == efficient
    assert_within(actual.as_subclass(torch.Tensor), expected, 1e-5)


@pytest.mark.parametrize("length", [pytest.param(length, marks=GPU) for length in (1, 21, 32)])
def test_attention_on_a_real_card_is_torchs(length):
    inputs = attention_inputs(length)
    actual = attention.attend(*(tensor.cuda() for tensor in inputs))
    assert_within(actual, functional.scaled_dot_product_attention(*inputs), 1e-4)
