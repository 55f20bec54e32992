"""Whether a live stream keeps up with the clock, and what to tell the user if not."""

from collections import deque
from statistics import mean

from speech.events import Notice

SLOW_PASS_SECONDS = 2.0  # then final words come at least three times this late
JUDGED_PASSES = 3
MAX_BEHIND_SECONDS = 8.0
QUIET_SECONDS = 60.0  # of audio between two notices that it is skipped
ADVICE = "Choose a smaller model, such as whisper-tiny, close other programs, or transcribe a recording."


class Pace:
    """Counts only the time lost by working slower than the clock, so a burst of input loses nothing."""

    def __init__(self) -> None:
        self._passes: deque[float] = deque(maxlen=JUDGED_PASSES)
        self._behind = 0.0
        self._warned = False
        self._skip_noticed = -QUIET_SECONDS

    @property
    def must_skip(self) -> bool:
        return self._behind > MAX_BEHIND_SECONDS

    def record(self, *, took: float, heard: float, waiting: float) -> Notice | None:
        """A pass took so many seconds over so much audio, and left so much waiting."""
        self._passes.append(took)
        self._behind = min(max(self._behind + took - heard, 0), waiting)
        if self._warned or len(self._passes) < JUDGED_PASSES or min(self._passes) < SLOW_PASS_SECONDS:
            return None
        self._warned = True
        took = mean(self._passes)
        return Notice(f"Words come late: each update takes Whisper {took:.1f} s here. {ADVICE}", "too_slow")

    def skipped(self, *, seconds: float, at: float) -> Notice | None:
        self._behind = 0.0
        self._warned = True
        if at - self._skip_noticed < QUIET_SECONDS:
            return None
        self._skip_noticed = at
        return Notice(
            f"Whisper cannot keep up here: an update took {max(self._passes):.1f} s, "
            f"so {seconds:.0f} s of audio were skipped. {ADVICE}",
            "too_slow",
        )
