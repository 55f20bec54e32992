"""What each size of Whisper would cost on this machine, estimated without its weights."""

import timeit
from dataclasses import dataclass
from functools import cache

import numpy as np

from speech.models.catalogue import ModelSpec
from speech.runtime.machine import cores

# Seconds for a second of a recording, and for a live pass, on one core of REFERENCE_FLOPS.
SECONDS = {
    "whisper-tiny": (0.05, 0.27),
    "whisper": (0.09, 0.5),
    "whisper-small": (0.3, 1.9),
    "whisper-large-v3-turbo": (0.85, 8.5),
}
REFERENCE_FLOPS = 95e9
MAX_THREADS = 4  # of one call into CTranslate2
THREAD_EXPONENT = 0.7  # twice the threads give 1.6 times the speed
QUICK_PASS_SECONDS = 1.0  # with longer passes, captions lag by several seconds
MAX_PASS_SECONDS = 7.0  # with longer ones, audio is skipped
MATRIX = 64  # BLAS multiplies matrices this small on one thread


@dataclass(frozen=True)
class Cost:
    times_real_time: float  # of a recording
    pass_seconds: float  # between two updates of live captions
    memory_bytes: int

    @property
    def keeps_up(self) -> bool:
        return self.pass_seconds <= QUICK_PASS_SECONDS

    def __str__(self) -> str:
        live = "should keep up live" if self.keeps_up else "live words come late"
        if self.pass_seconds > MAX_PASS_SECONDS:
            live = "too slow for live use"
        return f"about {60 / self.times_real_time:.0f} min for an hour of audio; {live}"


def estimate(spec: ModelSpec) -> Cost | None:
    """None for any model but the listed sizes of Whisper. The first call takes about 20 ms."""
    if spec.name not in SECONDS:
        return None
    speed = _core_flops() / REFERENCE_FLOPS * min(cores(), MAX_THREADS) ** THREAD_EXPONENT
    recording, live = SECONDS[spec.name]
    return Cost(speed / recording, live / speed, spec.memory_bytes)


@cache
def _core_flops() -> float:
    """The best of several tries, which other programs disturb the least."""
    matrices = np.ones((MATRIX, MATRIX, MATRIX), np.float32)
    return 2 * MATRIX**4 / min(timeit.repeat(lambda: matrices @ matrices, number=1, repeat=20))
