"""What an engine measures of itself, for Prometheus."""

import os
import platform
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Info
from prometheus_client.core import GaugeMetricFamily

from speech.runtime.context import FRAME_SECONDS

STEP_BUCKETS = (0.002, 0.005, 0.01, 0.02, 0.04, 0.06, FRAME_SECONDS, 0.16, 0.5, 2, 10)


@dataclass(frozen=True)
class Load:
    streams: int
    queued_steps: int
    queued_calls: int
    live_load: float  # as a share of the capacity
    models: Mapping[str, Any]  # those in memory, by name


class Metrics:
    """Each engine has a registry of its own. `load` is asked at each scrape, from any thread."""

    def __init__(self, load: Callable[[], Load]) -> None:
        self._load = load
        self.registry = CollectorRegistry()
        steps = Histogram(
            "antiphon_step_seconds",
            "How long a step took: live and spare ones on the engine thread, others on a worker.",
            ["lane"],
            buckets=STEP_BUCKETS,
            registry=self.registry,
        )
        self._live, self._spare, self.worker_steps = map(steps.labels, ("live", "spare", "worker"))
        self._frames = Counter("antiphon_frames", "Frames of live audio served.", registry=self.registry)
        self._late = Counter(
            "antiphon_late_frames",
            "Those whose step took longer than its audio lasts, or over 1 s.",
            registry=self.registry,
        )
        process = Info("antiphon_process", "Tells the replicas of a cluster apart.", registry=self.registry)
        process.info({"host": platform.node(), "pid": str(os.getpid())})
        self.registry.register(self)

    def record_step(self, *, live: bool, items: int, waited: float, took: float) -> None:
        (self._live if live else self._spare).observe(took)
        if live:
            self.record_frames(items, late=waited + took > FRAME_SECONDS)

    def record_frames(self, frames: int, *, late: bool) -> None:
        self._frames.inc(frames)
        self._late.inc(frames if late else 0)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        load = self._load()
        yield GaugeMetricFamily("antiphon_streams", "Streams that run, or wait for a slot.", load.streams)
        yield GaugeMetricFamily("antiphon_queued_steps", "Steps that wait for their turn.", load.queued_steps)
        yield GaugeMetricFamily("antiphon_queued_calls", "Calls that wait for a worker.", load.queued_calls)
        yield GaugeMetricFamily("antiphon_live_load", "Of the light models: 1 is full.", load.live_load)
        loaded = GaugeMetricFamily("antiphon_model_loaded", "1 for each model in memory.", labels=["model"])
        slots = GaugeMetricFamily("antiphon_slots", "A model's slots.", labels=["model", "state"])
        for name, model in load.models.items():
            loaded.add_metric([name], 1)
            if pools := getattr(model, "slot_pools", ()):
                slots.add_metric([name, "used"], sum(pool.count - pool.free for pool in pools))
                slots.add_metric([name, "free"], sum(pool.free for pool in pools))
        yield from (loaded, slots)
