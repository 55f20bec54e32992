"""The runner's padding, and its check of each graph, with stand-ins for CUDA graphs."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from speech.layers.state import SlotState, write_active
from speech.runtime.batch import BatchRunner, Shape
from tests.support.meta import traced_graph


@dataclass
class Sums(SlotState):
    total: torch.Tensor
    steps: torch.Tensor
    latest: torch.Tensor  # no output depends on it


class Adder(BatchRunner):
    def __init__(self, backend=traced_graph, **options):
        state = Sums(torch.zeros(5, 3), torch.zeros(5, dtype=torch.int64), torch.zeros(5, 3))
        super().__init__(state, [np.ones(3, np.float32)], [4, 8], **options)
        self.backend, self.seen = backend, []

    def step(self, state, shape, active, x):
        self.seen.append(shape)
        write_active(state.total, state.total + x, active)
        write_active(state.latest, x, active)
        state.steps += active
        return state.total * state.steps[:, None]


def captured(runner):
    for shape in runner.shapes():
        runner.capture(shape)
    runner.seen.clear()
    return runner


@pytest.mark.parametrize("backend", [None, traced_graph])
def test_only_the_given_slots_advance_and_their_rows_come_back_in_order(backend):
    runner = captured(Adder(backend))
    assert runner.run({2: [[1, 2, 3]], 1: [[4, 5, 6]]}, 3).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert runner.run({2: [[1, 1, 1]]}, 5).tolist() == [[4, 6, 8]]
    assert runner.state.steps.tolist() == [0, 1, 2, 0, 0]
    assert runner.seen == ([] if backend else [Shape(range(1, 3), 3), Shape(range(2, 3), 5)])
    assert runner.fallback is None


def test_shapes_round_up_to_those_that_have_graphs():
    runner = Adder()
    assert runner.fit(range(2, 3), 5) == Shape(range(4), 8)
    assert {runner.fit(range(stop), kv_len) for stop in range(1, 6) for kv_len in (1, 99)} == {
        *runner.shapes()
    }
    assert runner.fit(range(2, 3), 5, "rare") == Shape(range(2, 3), 5, "rare")
    assert Adder(batched=False).fit(range(2, 3), 1) == Shape(range(2, 3), 4)


def test_capturing_puts_the_state_back():
    runner = Adder()
    runner.run({0: [[1, 2, 3]], 4: [[4, 5, 6]]})
    runner.state.latest.zero_()
    before = runner.state.clone()
    torch.testing.assert_close(vars(captured(runner).state), vars(before), atol=0, rtol=0)
    assert len(runner.graphs) == len(runner.shapes())


def test_capturing_copies_no_fresh_state(monkeypatch):
    runner, copied, to = Adder(), [], torch.Tensor.to

    def spy(tensor, *args, copy=False, **options):
        copied.extend([tensor.shape] * copy)
        return to(tensor, *args, copy=copy, **options)

    monkeypatch.setattr(torch.Tensor, "to", spy)
    assert captured(runner).graphs and not copied
    runner.state.steps += 1
    runner.capture(runner.shapes()[0])
    assert copied == [runner.state.steps.shape]


def stale_output(runner, replay):
    return torch.zeros_like(replay())


def lost_write(runner, replay):
    before, output = runner.state.latest[-1].clone(), replay()
    runner.state.latest[-1] = before + 1
    return output


def ignored_state(runner, replay):
    runner.state.total.zero_()
    return replay()


def ignored_mask(runner, replay):
    for (active, _), _ in runner.graphs.values():
        active.zero_()
    return replay()


def failing(runner, replay):
    raise RuntimeError("operation not permitted when stream is capturing")


def failing_in_triton(runner, replay):
    raise pytest.importorskip("triton").OutOfResources(200_000, 101_376, "shared memory")


@pytest.mark.parametrize(
    "fault", [stale_output, lost_write, ignored_state, ignored_mask, failing, failing_in_triton]
)
def test_a_graph_that_replays_wrongly_is_given_up(fault):
    def backend(call):
        replay = traced_graph(call)
        return lambda: fault(runner, replay)

    runner = Adder(backend)
    with pytest.warns(UserWarning, match="CUDA graphs are off") as warned:
        captured(runner)
    assert len(warned) == 1 and "Adder" in runner.fallback and not runner.graphs
    assert runner.run({4: [[1, 2, 3]]}).tolist() == [[1, 2, 3]]


def test_a_step_that_reads_its_state_on_the_host_is_given_up():
    class Peeking(Adder):
        def step(self, state, shape, active, x):
            return super().step(state, shape, active, x) + state.steps.tolist()[0] * active.tolist()[0]

    with pytest.warns(UserWarning, match="output"):
        assert captured(Peeking()).fallback
