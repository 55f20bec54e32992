"""On a simulated clock, which steps and waits advance."""

import asyncio
import itertools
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
    def __init__(self, seconds, per_caller=0.0):
        self.seconds, self.per_caller, self.batches = seconds, per_caller, []

    def batch(self, items):
        spend(self.seconds + self.per_caller * len(items))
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


@pytest.mark.parametrize(
    ("fixed", "per_caller", "admitted", "said"),
    [(0.035, 0.0005, 12, None), (0.05, 0, 12, None), (0.02, 0.011, 4, "64 ms"), (0, 0.03, 2, "60 ms")],
)
def test_callers_are_admitted_until_one_more_would_make_them_late(fixed, per_caller, admitted, said):
    model = Model(fixed, per_caller)

    async def scenario(scheduler):
        calls = []
        for number in range(12):
            calls.append(asyncio.create_task(caller(scheduler, model, number * 0.4, 70 - 5 * number)))
            await asyncio.sleep(0.4)
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
        assert await caller(scheduler, model, frames=1)  # once they have left, there is room again
        return outcomes

    outcomes = simulate(scenario)
    assert max(delays[-1] for delays in outcomes[:admitted]) < 0.08
    assert all(isinstance(error, BusyError) and said in str(error) for error in outcomes[admitted:])


@pytest.mark.parametrize("beside_a_call", [False, True])
def test_a_backlog_shares_the_time_with_other_work_and_still_drains(beside_a_call):
    model, done = Model(0.02), []

    async def scenario(scheduler):
        other = asyncio.create_task(job(scheduler, 0.005, done))
        call = asyncio.create_task(caller(scheduler, model, frames=100 if beside_a_call else 1))
        behind = asyncio.create_task(caller(scheduler, model, phase=-5, frames=200))
        await asyncio.sleep(1.5)
        other_steps = len(done)
        delays = await behind, await call
        other.cancel()
        return other_steps, *delays

    other_steps, behind, on_time = simulate(scenario)
    assert other_steps > 100 and behind[-1] < 0.08 and max(on_time) < 0.08


def test_a_backlog_runs_at_full_speed_when_nothing_else_waits():
    delays = simulate(lambda scheduler: caller(scheduler, Model(0.02), phase=-6))
    assert delays[-1] < 0.09


@pytest.mark.parametrize(
    ("callers", "other_work", "limit"), [(2, 0, 0.011), (16, 0, 0.026), (2, 0.005, 0.016)]
)
def test_callers_do_not_wait_for_each_other_without_need(callers, other_work, limit):
    model = Model(0.01)

    async def scenario(scheduler):
        jobs = [asyncio.create_task(job(scheduler, other_work, [])) for _ in range(bool(other_work))]
        delays = await asyncio.gather(*(caller(scheduler, model, n * 0.08 / callers) for n in range(callers)))
        assert not any(task.done() for task in jobs)
        return delays

    assert max(max(delays[2:]) for delays in simulate(scenario)) < limit


def test_many_calls_leave_gaps_that_other_work_fits_in():
    model, done = Model(0.01), []

    async def scenario(scheduler):
        other = asyncio.create_task(job(scheduler, 0.03, done))
        delays = await asyncio.gather(*(caller(scheduler, model, n * 0.005) for n in range(16)))
        other.cancel()
        return delays

    assert max(map(max, simulate(scenario))) < 0.08 and len(done) > 100


@pytest.mark.parametrize(("stage_of", "on_time"), [(None, False), (lambda seconds: seconds, True)])
def test_a_batchs_long_stage_waits_for_a_long_gap(stage_of, on_time):
    done = []

    def stages(items):
        spend(max(items))
        return items

    async def in_stages(scheduler):
        with scheduler.join_batch(stages, False, stage_of) as advance:
            for seconds in itertools.cycle([0.004] * 6 + [0.035]):
                done.append(await advance(seconds))

    async def scenario(scheduler):
        other = asyncio.create_task(in_stages(scheduler))
        delays = await caller(scheduler, Model(0.035))
        other.cancel()
        return delays

    assert (max(simulate(scenario)[10:]) < 0.04) == on_time
    assert done.count(0.035) >= 45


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
