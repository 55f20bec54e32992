"""How many live streams the light models can serve: a model's load is measured on its streams' calls.

Load is counted in worker slots: the share of the time that a stream's calls take while someone speaks.
"""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter

from speech.engine.metrics import Metrics
from speech.engine.workers import Timing
from speech.errors import BusyError
from speech.events import Audio, Event, Ready, Words
from speech.models.spec import ModelSpec
from speech.runtime.context import FRAME_SECONDS

WINDOW_SECONDS = 2.0  # over which one cost is measured
LEARNING_RATE = 0.2
QUIET_SHARE = 0.25  # of the catalogue's cost. A window below it held no speech
SLOW_CALL_SECONDS = 3.0  # a call this long costs a whole slot, since all that wait behind it come late
MAX_STEP_SECONDS = 1.0  # a step that takes longer is late, however much audio it catches up on
JUMP_SECONDS = 15.0  # more audio than this is no step: a transcript was resumed


@dataclass
class _Window:
    started: float
    worked: float = 0.0  # seconds
    longest: float = 0.0
    shared: bool = False  # with another stream's calls


@dataclass(eq=False)
class Activity:
    """What the engine knows of one running stream."""

    live: bool
    lossless: bool = False  # its audio may come faster than the clock
    task: asyncio.Task[None] | None = None
    spec: ModelSpec | None = None  # its model, once it is admitted
    helpers: list[ModelSpec] = field(default_factory=list)  # light models that run live beside it
    ready_at: float = math.inf
    active_at: float = -math.inf  # when it last got live input, or worked some through
    heard: float = 0.0  # seconds of live audio that it has worked through
    last_call: float = 0.0  # seconds
    window: _Window = field(default_factory=lambda: _Window(math.inf))

    def touch(self) -> None:
        self.active_at = perf_counter()

    def timed(self, call: Timing) -> None:
        self.last_call = call.seconds
        self.window.worked += call.seconds / call.streams
        self.window.longest = max(self.window.longest, call.seconds / call.streams)
        self.window.shared |= call.streams > 1


class Admission:
    """Lives on the engine thread. For the large models, their slots and the scheduler decide."""

    def __init__(self, capacity: float, metrics: Metrics) -> None:
        self.capacity = capacity
        self.streams: set[Activity] = set()
        self._metrics = metrics
        self._costs: dict[str, float] = {}  # by model

    def staying(self) -> list[Activity]:
        """Without those that are ending, so that a caller can hang up and call again at once."""
        return [stream for stream in self.streams.copy() if not (stream.task and stream.task.cancelling())]

    def call_runs(self) -> bool:
        """Whether any live stream has begun, so that a long step would make it late."""
        return any(stream.live and stream.ready_at < math.inf for stream in self.streams)

    def cost(self, spec: ModelSpec) -> float:
        return self._costs.get(spec.name, min(spec.live_cost, 1.0))

    def load(self) -> float:
        """The worker slots that the live streams take. Safe to ask from any thread."""
        live = (stream for stream in self.staying() if stream.live)
        return sum(self.cost(spec) for stream in live for spec in (stream.spec, *stream.helpers) if spec)

    def admit(self, stream: Activity, spec: ModelSpec) -> None:
        """The stream counts from this instant, long before its first call. A lone one is never refused."""
        self._check_capacity(stream, spec)
        stream.spec = spec

    @contextmanager
    def reserve(self, stream: Activity, helper: ModelSpec) -> Iterator[None]:
        self._check_capacity(stream, helper)
        stream.helpers.append(helper)
        try:
            yield
        finally:
            stream.helpers.remove(helper)

    def _check_capacity(self, stream: Activity, spec: ModelSpec) -> None:
        load = self.load()
        if stream.live and spec.live_cost and load and load + self.cost(spec) > self.capacity:
            raise BusyError(
                "This machine is full with live streams, and one more would make them all late. "
                "Try again when one has ended."
            )

    def observe(self, stream: Activity, event: Event) -> None:
        """A live stream's clock is in its events: a frame of a call, or how far its words have come."""
        now = perf_counter()
        match event:
            case Ready():
                stream.ready_at = now
                stream.window = _Window(now)
                return
            case Audio(pcm, sample_rate):
                seconds = len(pcm) / sample_rate
            case Words(heard=heard) if heard > stream.heard:
                seconds = heard - stream.heard
            case _:
                return
        frames = round((stream.heard + seconds) / FRAME_SECONDS) - round(stream.heard / FRAME_SECONDS)
        stream.heard, stream.active_at = stream.heard + seconds, now
        if stream.spec and stream.spec.live_cost and seconds <= JUMP_SECONDS:
            in_time = min(max(seconds, FRAME_SECONDS), MAX_STEP_SECONDS)
            self._metrics.record_frames(frames, late=stream.last_call > in_time)
            if now - stream.window.started >= WINDOW_SECONDS:
                self._learn(stream.spec, stream, now)
                stream.window = _Window(now)

    def _learn(self, spec: ModelSpec, stream: Activity, now: float) -> None:
        window, known = stream.window, self.cost(spec)
        cost = max(min(window.worked / (now - window.started), 1.0), window.longest / SLOW_CALL_SECONDS)
        if stream.lossless or cost < QUIET_SHARE * min(spec.live_cost, 1.0):
            return
        # Under contention steps are longer and look cheaper, so they may raise the figure but not lower it.
        if cost > known or not window.shared:
            self._costs[spec.name] = known + LEARNING_RATE * (cost - known)
