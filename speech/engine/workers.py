"""Decides which blocking call runs next: a live stream's at once, and the others by fair queueing."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import Any
from weakref import WeakValueDictionary

from speech.engine.metrics import Metrics
from speech.engine.scheduler import WAKE_UP_TURNS
from speech.runtime import machine
from speech.runtime.context import Out

MAX_THREADS = 256  # made as needed; most only wait, for a download or the disk
SLICE_SECONDS = 2.0  # of calls, after which a stream or a visitor goes to the back of the queue,
YIELD_SECONDS = 5.0  # and also lets those pass who arrive within this time


def count_slots() -> int:
    """How many calls suit the cores. Each runs on up to four threads, and keeps about half of them busy."""
    cores = machine.cores()
    return max(min(cores, 2), cores // 2)


@dataclass(eq=False)
class _TimeSlice:
    due: float  # the earliest goes first
    used: float = 0.0  # seconds
    first: bool = True

    def charge(self, seconds: float) -> None:
        self.used += seconds
        if self.used > SLICE_SECONDS:
            self.due, self.used, self.first = perf_counter() + YIELD_SECONDS, 0.0, False


@dataclass(frozen=True)
class Timing:
    seconds: float
    streams: int  # the most that had a call running meanwhile, its own included


@dataclass(eq=False)
class QueueState:
    """One stream's fair-queue state."""

    live: bool
    slices: tuple[_TimeSlice, ...]  # of its visitor's address and its visitor, if any, and last its own
    timed: Callable[[Timing], None]  # is told of each call that ends


@dataclass(eq=False)
class _WorkItem:
    queue: QueueState
    function: Callable[[], Any]
    ended: asyncio.Future[Future[Any]]
    streams: int = 1


class Workers:
    """Lives on the engine thread. `reserved` gives the slots that the live streams need."""

    def __init__(self, slots: int, metrics: Metrics, reserved: Callable[[], float]) -> None:
        self._slots, self._metrics, self._reserved = slots, metrics, reserved
        self._threads = ThreadPoolExecutor(MAX_THREADS, "antiphon-worker")
        self._slices: WeakValueDictionary[tuple[str, ...], _TimeSlice] = WeakValueDictionary()
        self._waiting: list[_WorkItem] = []
        self._running: set[_WorkItem] = set()
        self._holding: set[_WorkItem] = set()  # those that run, or whose stream may be about to ask again
        self._rest_ends = -math.inf

    def queued(self) -> int:
        """How many calls wait. Safe to ask from any thread."""
        return len(self._waiting)

    def queue_state(self, live: bool, key: tuple[str, ...], timed: Callable[[Timing], None]) -> QueueState:
        now = perf_counter()
        shared = [self._slices.setdefault(key[: depth + 1], _TimeSlice(now)) for depth in range(len(key))]
        return QueueState(live, (*shared, _TimeSlice(now)), timed)

    async def run_unqueued(self, function: Callable[[], Out]) -> Out:
        return await asyncio.wrap_future(self._threads.submit(function))

    async def run(self, queue: QueueState, function: Callable[[], Out]) -> Out:
        """A cancelled call leaves the queue. If it has begun, it keeps its slot until it ends."""
        call, asked = _WorkItem(queue, function, asyncio.get_running_loop().create_future()), perf_counter()
        if queue.live:  # admission has bounded their number
            self._start(call)
        else:
            self._waiting.append(call)
            self._fill_slots()
        try:
            outcome = await call.ended
        finally:
            if call in self._waiting:
                self._waiting.remove(call)
        self._metrics.worker_steps.observe(perf_counter() - asked)
        return outcome.result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _fill_slots(self) -> None:
        slots = max(self._slots - math.ceil(self._reserved()), 1)
        while sum(not call.queue.live for call in self._holding) < slots and (call := self._next()):
            self._waiting.remove(call)
            self._start(call)

    def _next(self) -> _WorkItem | None:
        # A call cannot be interrupted, so long work rests between time slices while a live stream computes.
        resting = perf_counter() < self._rest_ends and any(call.queue.live for call in self._holding)
        ready = (
            call
            for call in self._waiting
            if not call.ended.done() and (call.queue.slices[-1].first or not resting)
        )
        return min(ready, key=lambda call: [each.due for each in call.queue.slices], default=None)

    def _start(self, call: _WorkItem) -> None:
        loop, started = asyncio.get_running_loop(), perf_counter()
        self._holding.add(call)
        self._running.add(call)
        streams = len({other.queue for other in self._running})
        for other in self._running:
            other.streams = max(other.streams, streams)

        def report(outcome: Future[Any]) -> None:
            with suppress(RuntimeError):  # the engine has closed
                loop.call_soon_threadsafe(self._finish, call, outcome, perf_counter() - started)

        self._threads.submit(call.function).add_done_callback(report)

    def _finish(self, call: _WorkItem, outcome: Future[Any], seconds: float) -> None:
        queue = call.queue
        self._running.remove(call)
        queue.timed(Timing(seconds, call.streams))
        if not queue.live:
            for each in queue.slices:
                each.charge(seconds)
            if not queue.slices[-1].used:
                self._rest_ends = perf_counter() + SLICE_SECONDS
        if not call.ended.done():
            call.ended.set_result(outcome)
        self._release(call, WAKE_UP_TURNS)

    def _release(self, call: _WorkItem, loop_turns: int) -> None:
        """Only once its stream has had time to ask again. Else every stream would start, and none finish."""
        if loop_turns:
            asyncio.get_running_loop().call_soon(self._release, call, loop_turns - 1)
        else:
            self._holding.remove(call)
            self._fill_slots()
