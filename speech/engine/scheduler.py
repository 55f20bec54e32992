"""Decides which torch step runs next: live frames on time, everything else in the gaps."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from speech.engine.metrics import Metrics
from speech.errors import BusyError
from speech.runtime.context import FRAME_SECONDS

Batch = Callable[[list[Any]], Sequence[Any]]

LIVE_SHARE = 0.85  # of a frame that live steps may fill before a new caller is refused
GATHER_SHARE = 0.75  # of its slack that a live step waits for other members; the rest lets one catch up
STALLED_SECONDS = 2 * FRAME_SECONDS  # a member that is silent for this long is not waited for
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
        self._seated: dict[tuple[Batch, bool], _Lane] = {}
        self._spare: deque[_Lane] = deque()  # lanes that wait for a gap, oldest first
        self._costs: dict[Hashable, float] = {}
        self._changed = asyncio.Event()
        self._after_live = False
        self._last_overlong = -math.inf

    def queued(self) -> int:
        """How many requests wait. Safe to ask from any thread."""
        return sum(len(lane.waiting) for lane in {*self._seated.copy().values(), *self._spare.copy()})

    async def step(self, call: Callable[[], Any], kind: Hashable) -> Any:
        return await self._request(_Lane(lambda _: [call()], kind), None)

    @contextmanager
    def join_batch(self, batch: Batch, live: bool) -> Iterator[Callable[[Any], Awaitable[Any]]]:
        # A bound method's id, not the method, so that the cost table keeps no model in memory.
        kind = (id(getattr(batch, "__self__", None)), kind_of(batch), live)
        lane = self._seated.get((batch, live)) or _Lane(batch, kind, live, since=self._clock())
        if live:
            self._admit(lane)
        self._seated[batch, live] = lane

        def advance(item: Any) -> Awaitable[Any]:
            lane.members[advance] = self._clock()
            return self._request(lane, item)

        lane.members[advance] = -math.inf
        try:
            yield advance
        finally:
            del lane.members[advance]
            if not lane.members:
                del self._seated[batch, live]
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
        return [lane for lane in self._seated.values() if lane.live]

    def _cost(self, lane: _Lane) -> float:
        return self._costs.get(lane.kind, 0.0)

    def _admit(self, lane: _Lane) -> None:
        running = self._live_lanes()
        now = sum(map(self._cost, running))
        if running and now + self._cost(lane) / max(len(lane.members), 1) > LIVE_SHARE * FRAME_SECONDS:
            raise BusyError(
                f"The live streams already take {now * 1000:.0f} ms of every {FRAME_SECONDS * 1000:.0f}, "
                "so one more would make them stutter. Try again when one has ended."
            )

    def _due(self, lane: _Lane) -> float:
        """When a live lane should run, or is next expected to."""
        if not lane.waiting:
            return lane.since + FRAME_SECONDS
        expected = sum(asked > lane.since - STALLED_SECONDS for asked in lane.members.values())
        if len(lane.waiting) >= expected:
            return lane.since
        return lane.since + GATHER_SHARE * max(FRAME_SECONDS - self._cost(lane), 0)

    def _serve_next(self) -> bool:
        lane = self._pick()
        if lane is None:
            return False
        requests = [(item, future) for item, future in lane.waiting if not future.done()]
        lane.waiting = []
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
        # A lane that has missed a whole frame has stalled, and holds nothing up.
        expected = [self._due(lane) for lane in live if self._due(lane) > now - FRAME_SECONDS]
        gap = min(expected, default=math.inf) - now
        for lane in self._spare:
            if self._costs.get(lane.kind, FRAME_SECONDS / 4) <= gap:
                self._spare.remove(lane)
                return lane
        return None

    def _serve(self, lane: _Lane, requests: list[tuple[Any, asyncio.Future[Any]]]) -> None:
        started = self._clock()
        try:
            results = self._execute(lane.batch, [item for item, _ in requests])
            outcomes = list(zip(requests, results, strict=True))
        except Exception as error:
            for _, future in requests:
                future.set_exception(error)
            return
        took = self._clock() - started
        if self._metrics:
            self._metrics.record_step(
                live=lane.live, items=len(requests), waited=started - lane.since, took=took
            )
        self._costs[lane.kind] = 0.75 * self._costs.get(lane.kind, took) + 0.25 * took
        for (_, future), result in outcomes:
            future.set_result(result)


def kind_of(call: Callable[..., Any]) -> str:
    inner = getattr(call, "func", call)  # through a partial
    return f"{inner.__module__}.{getattr(inner, '__qualname__', type(inner).__qualname__)}"
