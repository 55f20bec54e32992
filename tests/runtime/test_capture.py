"""A model that loads beside a running call, on the real scheduler and a simulated clock."""

import asyncio
import threading
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from speech.engine import Engine, ModelSettings, Settings
from speech.events import Progress
from speech.layers import kernel_choice
from speech.layers.kernel_choice import KernelChoice
from speech.layers.placement import Placement
from speech.models.catalogue import CATALOGUE
from speech.models.voxcpm2.checkpoint import load_voxcpm2
from speech.runtime.capture import capture_graphs, capture_when_idle
from speech.runtime.context import FRAME_SECONDS
from tests.engine.test_scheduler import Model, caller, simulate, spend
from tests.runtime.test_batch import Adder
from tests.support.cases import case
from tests.support.meta import traced_graph

COMPILE_SECONDS, CAPTURE_SECONDS, STEP_SECONDS = 3.0, 0.25, 0.005


def steps_of_a_load(monkeypatch):
    """The seconds of each step that VoxCPM2's load asks of the engine thread, with a cold Triton cache."""
    triton = pytest.importorskip("triton")
    steps, compiled = [], set()

    def launch(kernel, *arguments, grid, warmup, **options):
        named = zip(kernel.params, arguments, strict=True)
        compiled.add((kernel, *(value if each.is_constexpr else value is None for each, value in named)))

    def run(call):
        before, result = len(compiled), call()
        steps.append(STEP_SECONDS + COMPILE_SECONDS * (len(compiled) - before))
        return result

    monkeypatch.setattr(triton.JITFunction, "run", launch)
    monkeypatch.setattr(kernel_choice, "kernel_support", lambda device: KernelChoice(True, ""))
    monkeypatch.setattr(kernel_choice, "replay_ms", lambda trial, device: 1.0)
    load_voxcpm2(case("voxcpm2", "tiny").folder, Placement(torch.device("cpu"), run=run))
    assert len(compiled) > 10
    return steps


def slow_backend(call):
    spend(CAPTURE_SECONDS)
    return traced_graph(call)


def context_of(scheduler):
    return SimpleNamespace(step=lambda call, *args: scheduler.step(partial(call, *args), call.__name__))


def test_a_load_makes_no_frame_of_a_call_late_and_has_its_graphs_after_the_call(monkeypatch):
    steps, runner = steps_of_a_load(monkeypatch), Adder(slow_backend)

    async def scenario(scheduler):
        call, context = asyncio.create_task(caller(scheduler, Model(0.02), frames=200)), context_of(scheduler)
        for seconds in steps:
            await scheduler.step(partial(spend, seconds), "load")
        await capture_graphs(context, [runner], call.done, essential=True)
        assert not call.done() and runner.run({2: [[1, 2, 3]]}).tolist() == [[1, 2, 3]]
        await capture_when_idle(context, [runner], call.done)
        return call.result()

    assert max(simulate(scenario)) < FRAME_SECONDS
    assert {*runner.graphs} == {*runner.shapes()}


def test_a_call_that_begins_stops_the_capturing():
    runner = Adder(slow_backend)

    async def scenario(scheduler):
        def allowed():
            return asyncio.get_running_loop().time() < 1.5 * CAPTURE_SECONDS

        return await capture_graphs(context_of(scheduler), [runner], allowed)

    assert not simulate(scenario) and len(runner.graphs) == 2


def test_the_essential_graph_serves_a_lone_stream_at_any_length():
    runner = Adder(slow_backend)
    assert simulate(lambda scheduler: capture_graphs(context_of(scheduler), [runner], essential=True))
    runner.seen.clear()
    assert [runner.run({0: [[1, 1, 1]]}, kv_len)[0, 0] for kv_len in (1, 8)] == [1, 4]
    assert len(runner.graphs) == 1 and not runner.seen
    assert runner.run({1: [[1, 2, 3]]}).tolist() == [[1, 2, 3]] and runner.seen


shown = threading.Event()


async def load(context, folder, placement):
    placement.report("reading model.safetensors", 0.5)
    await context.io(shown.wait, 30)
    return SimpleNamespace(runners=[Adder()], slot_pools=())


def test_the_engine_shows_a_loads_progress_and_captures_the_rest_once_the_model_is_idle(
    monkeypatch, tmp_path
):
    monkeypatch.setitem(CATALOGUE, "voxcpm2", replace(CATALOGUE["voxcpm2"], loader=f"{__name__}:load"))
    monkeypatch.setattr("speech.runtime.capture.POLL_SECONDS", 0.01)

    async def job(context):
        async with context.borrow("voxcpm2", object) as model:
            (runner,) = model.runners
            await asyncio.sleep(0.05)
            while_in_use = len(runner.graphs)
        async with asyncio.timeout(30):
            while runner.missing_shapes():
                await asyncio.sleep(0.01)
        return while_in_use, len(runner.graphs)

    with Engine(Settings({"voxcpm2": ModelSettings(tmp_path, "cpu")})) as engine:
        stream = engine.run(job)
        assert Progress("Loading VoxCPM2: reading model.safetensors", 0.5) in iter(stream)
        shown.set()
        assert stream.result() == (1, 8)
