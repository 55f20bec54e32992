"""The order of the workers' calls. Each call here runs until the test lets it end."""

import asyncio
import threading
from queue import SimpleQueue

import pytest

from speech.engine import Engine, workers
from speech.engine.intake import Microphone
from speech.engine.stream import QUEUED_EVENTS
from speech.events import Progress
from speech.runtime import machine
from tests.support.browser import PATIENCE_SECONDS


class Bench:
    """An engine with one place, on a clock by which each call takes the seconds that the test gives it."""

    def __init__(self, engine):
        self.engine, self.now, self._begun = engine, 0.0, SimpleQueue()

    def call(self, name):
        self._begun.put((name, may_end := threading.Event()))
        assert may_end.wait(PATIENCE_SECONDS)

    def start(self, name, calls=1, **how):
        async def job(context):
            for _ in range(calls):
                await context.work(self.call, name)

        self.now += 0.001
        stream = self.engine.run(job, **how)
        self.settle()
        return stream

    def settle(self):
        self.engine.run(lambda context: asyncio.sleep(0)).result()

    def begun(self):
        return self._begun.get(timeout=PATIENCE_SECONDS)

    def order(self, calls, seconds=0.1):
        names = ""
        for _ in range(calls):
            name, may_end = self.begun()
            names, self.now = names + name, self.now + seconds
            may_end.set()
        return names

    def queued(self):
        self.settle()
        return self.engine.metrics.registry.get_sample_value("antiphon_queued_calls")


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 1)
    with Engine() as engine:
        bench = Bench(engine)
        monkeypatch.setattr(workers, "perf_counter", lambda: bench.now)
        yield bench


@pytest.mark.parametrize(("cores", "slots"), [(1, 1), (2, 2), (4, 2), (16, 8)])
def test_the_places_follow_the_cores(monkeypatch, cores, slots):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    assert workers.count_slots() == slots


def test_short_requests_finish_one_after_another(bench):
    for name in "abcd":
        bench.start(name, calls=3)
    assert bench.queued() == 3
    assert bench.order(12) == "aaabbbcccddd"


def test_long_work_takes_turns_and_lets_a_short_request_pass(bench):
    for name in "AB":
        bench.start(name, calls=4)
    assert bench.order(3, seconds=1.1) == "AAB"
    _, may_end = bench.begun()
    bench.start("s", calls=2)
    bench.now += 1.1
    may_end.set()
    assert bench.order(6) == "ssAABB"


def test_a_visitor_with_many_requests_gets_one_share(bench):
    for name in "abcd":
        bench.start(name, fairness_key=("one", ""))
    bench.start("X", fairness_key=("other", ""))
    assert bench.order(5, seconds=1.5) == "abXcd"


def test_live_calls_and_waits_need_no_place(bench):
    bench.start("f")
    bench.start("g")
    _, file_may_end = bench.begun()
    live = bench.start("L", microphone=Microphone(16_000))
    assert bench.order(1) == "L" and live.result() is None
    assert bench.engine.run(lambda context: context.io(abs, -1)).result() == 1
    assert bench.queued() == 1
    file_may_end.set()
    assert bench.order(1) == "g"


def test_long_work_rests_while_a_live_stream_computes(bench):
    bench.start("f", calls=2)
    _, file_may_end = bench.begun()
    bench.start("L", microphone=Microphone(16_000))
    _, live_may_end = bench.begun()
    short = bench.start("s")
    bench.now += 3
    file_may_end.set()
    assert bench.order(1) == "s" and short.result() is None
    assert bench.queued() == 1
    live_may_end.set()
    assert bench.order(1) == "f"


def test_abandoned_work_leaves_the_queue_but_a_running_call_keeps_its_place(bench):
    dropped = [bench.start("d", calls=2) for _ in range(20)]
    _, may_end = bench.begun()
    bench.start("n")
    for stream in dropped:
        stream.cancel()
        stream.result()
    assert bench.queued() == 1
    may_end.set()
    assert bench.order(1) == "n"


def test_no_place_is_held_by_a_stream_that_is_not_read_or_that_awaits_two_calls(bench):
    async def unread(context):
        await context.work(abs, 0)
        for _ in range(QUEUED_EVENTS + 1):
            await context.emit(Progress(""))

    with bench.engine.run(unread):
        both = bench.engine.run(lambda context: asyncio.gather(context.work(abs, -1), context.work(abs, -2)))
        assert both.result() == [1, 2]
