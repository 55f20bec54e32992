"""Stand-ins for CUDA graphs, which show without a GPU that a step could be one."""

import re
from collections import Counter
from contextlib import contextmanager
from functools import partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class _Trace(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), f"{operation} touches a tensor on the host"
        self.operations.append((operation, [tuple(tensor.shape) for tensor in tensors]))
        return result


def assert_graphable(step):
    """`step()`, on the `meta` device, runs the same operations on the same shapes each time.

    A host sync raises by itself there, since a meta tensor has no value to read.
    """
    runs = []
    for _ in range(2):
        with torch.no_grad(), _Trace() as trace:
            step()
        runs.append(trace.operations)
    assert runs[0], "the step ran no operation"
    assert runs[0] == runs[1]


def assert_runner_graphable(runner):
    """Each variant of the step of a `BatchRunner` on the `meta` device, at its smallest shape."""
    for shape in {shape.variant: shape for shape in runner.shapes()}.values():
        state = runner.state.rows(shape.rows.start, shape.rows.stop)
        inputs = [tensor.to("meta") for tensor in runner.pad(shape, {})]
        assert_graphable(partial(runner.step, state, shape, *inputs))


class _Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if not operation.is_view:
            self.calls.append((operation, args, kwargs or {}, tree_leaves(result)))
        return result


def traced_graph(call):
    """A graph backend for the CPU. As a CUDA graph does, it repeats operations on the same memory.

    No Python of the step runs again, so a value that it read on the host stays as it was recorded.
    """
    with _Recording() as recording:
        output = call()

    def replay():
        for operation, args, kwargs, recorded in recording.calls:
            for target, result in zip(recorded, tree_leaves(operation(*args, **kwargs)), strict=True):
                if isinstance(target, torch.Tensor) and target.data_ptr() != result.data_ptr():
                    target.copy_(result)
        return output

    return replay


class _Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if not (operation.is_view or re.search("empty|_unsafe_view", str(operation))):
            self.counts[str(operation)] += 1
        return operation(*args, **(kwargs or {}))


@contextmanager
def counted_operations():
    """Torch's operations by name, without views and allocations, which launch nothing.

    On `meta`, attention and RMSNorm count as their parts, though a GPU runs each as one.
    """
    with _Counting() as mode:
        yield mode.counts
