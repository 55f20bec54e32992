"""How many live streams the light models can serve: a model's cost is learned from its streams' calls.

A cost is in the workers' places. It is the share of the time that a stream's calls take while someone speaks.
"""

import asyncio
import math
from dataclasses import dataclass, field
from time import perf_counter

from speech.engine.metrics import Metrics
from speech.engine.workers import Timing
from speech.errors import BusyError
from speech.events import Audio, Event, Ready, Words
from speech.models.catalogue import ModelSpec
from speech.runtime.context import FRAME_SECONDS
from speech.runtime.quota import Identity

WINDOW_SECONDS = 2.0  # over which one cost is measured
LEARNING_RATE = 0.2
QUIET_SHARE = 0.25  # of the catalogue's cost. A window below it held no speech
AHEAD_SPEED = 1.5  # seconds of audio in a second. A window above it was sent faster than the clock
SLOW_CALL_SECONDS = 3.0  # a call this long costs a whole place, since all that wait behind it come late
MAX_STEP_SECONDS = 1.0  # a step that takes longer is late, however much audio it catches up on
JUMP_SECONDS = 15.0  # more audio than this is no step: a transcript was resumed


@dataclass
class _Window:
    started: float
    heard: float  # seconds of the stream's audio at its start
    worked: float = 0.0  # seconds
    longest: float = 0.0
    shared: bool = False  # with another stream's calls


@dataclass(eq=False)
class Activity:
    """What the engine knows of one running stream."""

    live: bool
    who: Identity | None  # None is the owner
    task: asyncio.Task[None] | None = None
    spec: ModelSpec | None = None  # its model, once it is admitted
    ready_at: float = math.inf
    active_at: float = -math.inf  # when it last got live input, or worked some through
    heard: float = 0.0  # seconds of live audio that it has worked through
    last_call: float = 0.0  # seconds
    window: _Window = field(default_factory=lambda: _Window(math.inf, 0.0))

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

    def admitted(self) -> list[tuple[Activity, ModelSpec]]:
        return [(stream, stream.spec) for stream in self.staying() if stream.spec]

    def cost(self, spec: ModelSpec) -> float:
        return self._costs.get(spec.name, spec.live_cost)

    def load(self) -> float:
        """The places that the live streams take. Safe to ask from any thread."""
        return sum(self.cost(spec) for stream, spec in self.admitted() if stream.live)

    def admit(self, stream: Activity, spec: ModelSpec) -> None:
        """The stream counts from this instant, long before its first call. A lone one is never refused."""
        load = self.load()
        if stream.live and spec.live_cost and load and load + self.cost(spec) > self.capacity:
            raise BusyError(
                "This machine is full with live streams, and one more would make them all late. "
                "Try again when one has ended."
            )
        stream.spec = spec

    def observe(self, stream: Activity, event: Event) -> None:
        """A live stream's clock is in its events: a frame of a call, or how far its words have come."""
        now = perf_counter()
        match event:
            case Ready():
                stream.ready_at = now
                stream.window = _Window(now, 0.0)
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
                self._learn(stream.spec, stream.window, now, stream.heard)
                stream.window = _Window(now, stream.heard)

    def _learn(self, spec: ModelSpec, window: _Window, now: float, heard: float) -> None:
        seconds, known = now - window.started, self.cost(spec)
        cost = max(min(window.worked / seconds, 1.0), window.longest / SLOW_CALL_SECONDS)
        if cost < QUIET_SHARE * spec.live_cost or heard - window.heard > AHEAD_SPEED * seconds:
            return
        # In company a stream takes longer steps and so looks cheaper, which would let ever more in.
        if cost > known or not window.shared:
            self._costs[spec.name] = known + LEARNING_RATE * (cost - known)
