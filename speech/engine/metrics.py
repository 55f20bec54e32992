"""What an engine measures of itself, for Prometheus."""

import os
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Info
from prometheus_client.core import GaugeMetricFamily

from speech.runtime.context import FRAME_SECONDS, Out, P

STEP_BUCKETS = (0.002, 0.005, 0.01, 0.02, 0.04, 0.06, FRAME_SECONDS, 0.16, 0.5, 2, 10)


@dataclass(frozen=True)
class Load:
    streams: int
    queued_steps: int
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
        self._frames = Counter("antiphon_frames", "Frames that live steps served.", registry=self.registry)
        self._late = Counter(
            "antiphon_late_frames",
            "Those whose step ended over 80 ms after it was asked for.",
            registry=self.registry,
        )
        process = Info("antiphon_process", "Tells the replicas of a cluster apart.", registry=self.registry)
        process.info({"host": platform.node(), "pid": str(os.getpid())})
        self.registry.register(self)

    def record_step(self, *, live: bool, items: int, waited: float, took: float) -> None:
        (self._live if live else self._spare).observe(took)
        if live:
            self._frames.inc(items)
            self._late.inc(items if waited + took > FRAME_SECONDS else 0)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        load = self._load()
        yield GaugeMetricFamily("antiphon_streams", "Streams that run, or wait for a slot.", load.streams)
        yield GaugeMetricFamily("antiphon_queued_steps", "Steps that wait for their turn.", load.queued_steps)
        loaded = GaugeMetricFamily("antiphon_model_loaded", "1 for each model in memory.", labels=["model"])
        slots = GaugeMetricFamily("antiphon_slots", "A model's slots.", labels=["model", "state"])
        for name, model in load.models.items():
            loaded.add_metric([name], 1)
            if pools := getattr(model, "slot_pools", ()):
                slots.add_metric([name, "used"], sum(pool.count - pool.free for pool in pools))
                slots.add_metric([name, "free"], sum(pool.free for pool in pools))
        yield from (loaded, slots)


class TimedWorkers(ThreadPoolExecutor):
    """The light models do all their work here."""

    def __init__(self, count: int, metrics: Metrics) -> None:
        super().__init__(count, thread_name_prefix="antiphon-worker")
        self._steps = metrics.worker_steps

    def submit(self, call: Callable[P, Out], /, *args: P.args, **kwargs: P.kwargs) -> Future[Out]:
        asked = time.perf_counter()
        future = super().submit(call, *args, **kwargs)
        future.add_done_callback(lambda _: self._steps.observe(time.perf_counter() - asked))
        return future
