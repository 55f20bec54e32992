"""On a simulated clock, which steps and waits advance."""

import asyncio
import selectors

import pytest

from speech.engine.scheduler import Scheduler
from speech.errors import BusyError


class SimulatedLoop(asyncio.SelectorEventLoop):
    now = 0.0

    def __init__(self):
        class Skipping(selectors.SelectSelector):
            def select(_, timeout):
                assert timeout is not None, "everything waits for ever"
                self.now += max(timeout, 1e-5)
                return []

        super().__init__(Skipping())

    def time(self):
        return self.now


def simulate(scenario):
    async def main():
        scheduler = Scheduler(lambda batch, items: batch(items), asyncio.get_running_loop().time)
        running = asyncio.create_task(scheduler.run())
        try:
            return await scenario(scheduler)
        finally:
            running.cancel()

    with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
        return runner.run(main())


def spend(seconds):
    asyncio.get_running_loop().now += seconds


class Model:
    def __init__(self, seconds):
        self.seconds, self.batches = seconds, []

    def batch(self, items):
        spend(self.seconds)
        self.batches.append(len(items))
        return [item * 2 for item in items]


async def caller(scheduler, model, phase=0.0, frames=100):
    """How long after its arrival each frame was answered."""
    loop, delays = asyncio.get_running_loop(), []
    with scheduler.join_batch(model.batch, live=True) as advance:
        for frame in range(frames):
            arrival = phase + frame * 0.08
            await asyncio.sleep(arrival - loop.time())
            assert await advance(frame) == frame * 2
            delays.append(loop.time() - arrival)
    return delays


async def job(scheduler, seconds, done):
    while True:
        await scheduler.step(lambda: spend(seconds), kind=seconds)
        done.append(seconds)


def test_calls_share_one_step_and_other_work_fills_the_gaps():
    model, done = Model(0.02), []

    async def scenario(scheduler):
        jobs = [asyncio.create_task(job(scheduler, seconds, done)) for seconds in (0.01, 0.015)]
        delays = await asyncio.gather(*(caller(scheduler, model, phase) for phase in (0.1, 0.11, 0.13)))
        assert not any(task.done() for task in jobs)
        return delays

    assert max(map(max, simulate(scenario))) < 0.08
    assert model.batches.count(3) > 90
    assert done.count(0.01) > 100 and done.count(0.015) > 100


def test_a_lone_call_is_answered_at_once_beside_a_stalled_one():
    model = Model(0.02)

    async def scenario(scheduler):
        with scheduler.join_batch(model.batch, live=True):
            return await caller(scheduler, model)

    assert max(simulate(scenario)) < 0.021


def test_a_step_that_fits_in_no_gap_runs_rarely_and_delay_does_not_build_up():
    done = []

    async def scenario(scheduler):
        overlong = asyncio.create_task(job(scheduler, 0.1, done))
        delays = await caller(scheduler, Model(0.02))
        overlong.cancel()
        return delays

    assert max(simulate(scenario)) < 0.13
    assert 3 <= len(done) <= 9


def test_a_caller_who_would_make_the_others_late_is_refused():
    model = Model(0.05)

    async def scenario(scheduler):
        first = asyncio.create_task(caller(scheduler, model, frames=10))
        await asyncio.sleep(0.4)
        with pytest.raises(BusyError, match="50 ms of every 80"):
            await caller(scheduler, model)
        await first
        return await caller(scheduler, model, frames=1)

    assert simulate(scenario)


def test_a_failed_or_cancelled_step_ends_only_its_own_stream():
    ran = []

    async def scenario(scheduler):
        cancelled = asyncio.create_task(scheduler.step(lambda: ran.append("cancelled"), "a"))
        failing = asyncio.create_task(scheduler.step(lambda: 1 / 0, "b"))
        await asyncio.sleep(0)
        cancelled.cancel()
        await scheduler.step(lambda: ran.append("last"), "c")
        return failing.exception()

    assert isinstance(simulate(scenario), ZeroDivisionError)
    assert ran == ["last"]
