"""Decides which torch step runs next: live frames on time, everything else in the gaps."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any

from speech.engine.metrics import Metrics
from speech.errors import BusyError
from speech.runtime.context import FRAME_SECONDS

Batch = Callable[[list[Any]], Sequence[Any]]

LIVE_SHARE = 0.85  # of a frame that live steps may fill before a new caller is refused
CALLER_SHARE = 0.1  # of a step that one more caller is taken to add, until two batch sizes have been timed
WAIT_SHARE = 0.75  # of its slack that a live step may ever wait; the rest lets it catch up
AT_ONCE_SECONDS = 0.004  # a member that asks again this soon after an answer has a backlog
OVERLONG_INTERVAL = 1.0  # seconds between steps that fit in no gap, which would otherwise never run
WAKE_UP_TURNS = 4  # turns of the event loop in which a stream uses a result and asks for the next


@dataclass(eq=False)
class _Lane:
    """Requests that one call serves together."""

    batch: Batch
    kind: Hashable  # steps of one kind take about equally long
    live: bool = False
    members: dict[object, float] = field(default_factory=dict)  # when each last asked
    waiting: list[tuple[Any, asyncio.Future[Any]]] = field(default_factory=list)
    since: float = 0.0  # when the oldest waiting request came, or else the last batch's
    urgent: bool = False  # a waiting request is not from a backlog
    costs: dict[int, float] = field(default_factory=dict)  # seconds, by batch size
    variables: Context = field(default_factory=copy_context)  # of the stream that opened it


class Scheduler:
    def __init__(
        self,
        execute: Callable[[Batch, list[Any]], Sequence[Any]],
        clock: Callable[[], float] = time.perf_counter,
        metrics: Metrics | None = None,
    ) -> None:
        self._execute = execute
        self._clock = clock
        self._metrics = metrics
        self._joined: dict[tuple[Batch, bool], _Lane] = {}
        self._spare: deque[_Lane] = deque()  # lanes that wait for a gap, oldest first
        self._costs: dict[Hashable, float] = {}
        self._changed = asyncio.Event()
        self._after_live = False
        self._last_overlong = -math.inf
        self._last_step = (-math.inf, -math.inf)  # when it started and ended

    def queued(self) -> int:
        """How many requests wait. Safe to ask from any thread."""
        return sum(len(lane.waiting) for lane in {*self._joined.copy().values(), *self._spare.copy()})

    async def step(self, call: Callable[[], Any], kind: Hashable) -> Any:
        return await self._request(_Lane(lambda _: [call()], kind), None)

    @contextmanager
    def join_batch(
        self, batch: Batch, live: bool, stage_of: Callable[[Any], Hashable] | None = None
    ) -> Iterator[Callable[[Any], Awaitable[Any]]]:
        # A bound method's id, not the method, so that the cost table keeps no model in memory.
        kind = (id(getattr(batch, "__self__", None)), kind_of(batch), live)
        lane = self._joined.get((batch, live)) or _Lane(batch, kind, live, since=self._clock())
        if live:
            self._admit(lane)
        self._joined[batch, live] = lane
        answered = -math.inf

        async def advance(item: Any) -> Any:
            nonlocal answered
            now, (started, ended) = self._clock(), self._last_step
            # A step blocks the event loop, so audio that comes during one is seen only at its end.
            lane.members[advance] = (started + ended) / 2 if now - ended < AT_ONCE_SECONDS else now
            lane.urgent |= now - answered > AT_ONCE_SECONDS
            if stage_of:
                items = [item, *(other for other, _ in lane.waiting)]
                lane.kind = (kind, frozenset(map(stage_of, items)))
            result = await self._request(lane, item)
            answered = self._clock()
            return result

        lane.members[advance] = -math.inf
        try:
            yield advance
        finally:
            del lane.members[advance]
            if not lane.members:
                del self._joined[batch, live]
            self._changed.set()

    async def run(self) -> None:
        while True:
            for _ in range(WAKE_UP_TURNS):
                await asyncio.sleep(0)
            self._changed.clear()
            if not self._serve_next():
                due = min((self._due(lane) for lane in self._live_lanes() if lane.waiting), default=math.inf)
                pause = min(due - self._clock(), FRAME_SECONDS if self._spare else math.inf)
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if pause == math.inf else pause):
                        await self._changed.wait()

    async def _request(self, lane: _Lane, item: Any) -> Any:
        if not lane.waiting:
            lane.since = self._clock()
            if not lane.live and lane not in self._spare:
                self._spare.append(lane)
        request = (item, asyncio.get_running_loop().create_future())
        lane.waiting.append(request)
        self._changed.set()
        try:
            return await request[1]
        finally:
            lane.waiting = [other for other in lane.waiting if other is not request]

    def _live_lanes(self) -> list[_Lane]:
        return [lane for lane in self._joined.values() if lane.live]

    def _cost(self, lane: _Lane) -> float:
        return self._costs.get(lane.kind, 0.0 if lane.live else FRAME_SECONDS / 4)

    def _batch_cost(self, lane: _Lane, size: int) -> float:
        """As timed, or else along the line through the smallest and the largest batch that were."""
        costs = lane.costs or {1: self._cost(lane)}
        low, high = min(costs), max(costs)
        slope = (costs[high] - costs[low]) / (high - low) if high > low else CALLER_SHARE * costs[low] / low
        return costs.get(size, costs[high] + max(slope, 0) * (size - high))

    def _admit(self, lane: _Lane) -> None:
        running = {other: self._batch_cost(other, len(other.members)) for other in self._live_lanes()}
        now = sum(running.values())
        then = now - running.get(lane, 0) + self._batch_cost(lane, len(lane.members) + 1)
        if running and then > LIVE_SHARE * FRAME_SECONDS:
            raise BusyError(
                f"The live streams already take {now * 1000:.0f} ms of every {FRAME_SECONDS * 1000:.0f}, "
                "so one more would make them stutter. Try again when one has ended."
            )

    def _due(self, lane: _Lane) -> float:
        """When a live lane should run, or is next expected to."""
        # A member that has missed a whole frame has stalled, and holds nothing up.
        stalled = self._clock() - 2 * FRAME_SECONDS
        arrivals = [asked + FRAME_SECONDS for asked in lane.members.values() if asked > stalled]
        if not lane.waiting:
            return min(arrivals, default=math.inf)
        cost = self._cost(lane)
        slack = WAIT_SHARE * max(FRAME_SECONDS - cost, 0)
        # Other work needs a gap of its own length, which only a wait may open.
        gap = max((cost + spare for spare in map(self._cost, self._spare) if spare < slack), default=0)
        if not lane.urgent:
            return min([lane.since + min(gap, slack), *arrivals])
        # Without other work, waiting pays only for a member that is due in the first half of this step.
        wait = min(gap or cost / 2, slack)
        return lane.since + wait * any(abs(arrival - lane.since) < wait for arrival in arrivals)

    def _serve_next(self) -> bool:
        lane = self._pick()
        if lane is None:
            return False
        requests = [(item, future) for item, future in lane.waiting if not future.done()]
        lane.waiting, lane.urgent = [], False
        self._after_live = lane.live
        if requests:
            self._serve(lane, requests)
        return True

    def _pick(self) -> _Lane | None:
        now, live = self._clock(), self._live_lanes()
        if self._spare and self._after_live and now - self._last_overlong > OVERLONG_INTERVAL:
            oldest = self._spare[0]
            if oldest.kind not in self._costs or now - oldest.since > OVERLONG_INTERVAL:
                self._last_overlong = now
                return self._spare.popleft()
        if due := [lane for lane in live if lane.waiting and self._due(lane) <= now]:
            return min(due, key=self._due)
        gap = min(map(self._due, live), default=math.inf) - now
        for lane in self._spare:
            if self._cost(lane) <= gap:
                self._spare.remove(lane)
                return lane
        return None

    def _serve(self, lane: _Lane, requests: list[tuple[Any, asyncio.Future[Any]]]) -> None:
        started = self._clock()
        try:
            results = lane.variables.run(self._execute, lane.batch, [item for item, _ in requests])
            outcomes = list(zip(requests, results, strict=True))
        except Exception as error:
            for _, future in requests:
                future.set_exception(error)
            return
        took = self._clock() - started
        self._last_step = (started, started + took)
        if self._metrics:
            self._metrics.record_step(
                live=lane.live, items=len(requests), waited=started - lane.since, took=took
            )
        self._costs[lane.kind] = 0.75 * self._costs.get(lane.kind, took) + 0.25 * took
        lane.costs[len(requests)] = 0.75 * lane.costs.get(len(requests), took) + 0.25 * took
        for (_, future), result in outcomes:
            future.set_result(result)


def kind_of(call: Callable[..., Any]) -> str:
    inner = getattr(call, "func", call)  # through a partial
    return f"{inner.__module__}.{getattr(inner, '__qualname__', type(inner).__qualname__)}"
