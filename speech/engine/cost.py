"""The one estimate of a model's speed, before it is loaded. Afterwards its steps are measured."""

from dataclasses import dataclass

from speech.engine.hardware import Device
from speech.engine.scheduler import LIVE_SHARE
from speech.models.spec import ModelSpec
from speech.runtime import machine

BANDWIDTH_SHARE = 0.6  # that a step reaches: a DGX Spark reads 16 GB in 102 ms, at a rated 273 GB/s
FRAMES_PER_SECOND = 12.5
LATE_LOAD = 7.0  # up to which a light model catches up by taking longer steps. Above it, audio is skipped


@dataclass(frozen=True)
class Cost:
    """In seconds of work for a second of audio."""

    recording: float
    live: float  # a light model hears live audio more than once
    elastic: bool = False  # it can take more audio in one step when it is behind

    @property
    def keeps_up(self) -> bool:
        return self.live <= (1 if self.elastic else LIVE_SHARE)

    def __str__(self) -> str:
        live = "should keep up live" if self.keeps_up else "too slow for live use"
        if self.elastic and 1 < self.live <= LATE_LOAD:
            live = "live words come late"
        return f"about {60 * self.recording:.0f} min for an hour of audio; {live}"


def of_large_model(frame_bytes: float, device: Device) -> Cost:
    """Its step is bound by the bytes that it reads."""
    seconds = FRAMES_PER_SECOND * frame_bytes / (BANDWIDTH_SHARE * device.bandwidth)
    return Cost(seconds, seconds)


def of_light_model(spec: ModelSpec) -> Cost | None:
    """None if the catalogue has no figure. It needs no torch, and the first call takes about 20 ms."""
    if not spec.recording_cost:
        return None
    return Cost(spec.recording_cost / machine.speed(), spec.live_cost / machine.speed(), elastic=True)
