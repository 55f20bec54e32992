"""Whether Kokoro is fast enough on this machine to be the default voice. It is measured when Kokoro loads."""

import platform
from contextlib import suppress
from pathlib import Path

from speech.paths import cache_folder
from speech.runtime import machine

MAX_REAL_TIME_FACTOR = 0.5  # which leaves a call time to listen and to think


def is_fast() -> bool:
    return _marker().exists()


def record(real_time_factor: float) -> None:
    """One fast run is enough: a slow one may only mean that the machine was busy."""
    if real_time_factor <= MAX_REAL_TIME_FACTOR:
        with suppress(OSError):
            _marker().touch()


def _marker() -> Path:
    """Containers with different limits may share the cache."""
    return cache_folder() / f"kokoro-is-fast-on-{platform.machine()}-{machine.cores()}-cores"
