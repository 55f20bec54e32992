"""Keeps a live stream at the clock when the machine cannot."""

from speech.events import Notice
from speech.runtime.context import FRAME_SECONDS
from speech.runtime.feed import Feed

MAX_LAG_SECONDS = 2.0


class Pace:
    """Counts only the time that steps lose. Audio that merely arrives in a burst is never skipped."""

    def __init__(self, audio: Feed) -> None:
        self.skipped = 0.0  # seconds
        self._audio = audio
        self._lag = 0.0
        self._late_steps = 0  # since the lag was last zero

    def record(self, step_seconds: float) -> Notice | None:
        """Skip the waiting audio once steps have fallen too far behind, and say so the first time."""
        self._lag = max(0.0, self._lag + step_seconds - FRAME_SECONDS)
        self._late_steps = self._late_steps + 1 if self._lag else 0
        audio = self._audio
        if self._lag <= MAX_LAG_SECONDS or audio.ended or not audio.backlog:
            return None
        notice = None if self.skipped else _too_slow(FRAME_SECONDS + self._lag / self._late_steps)
        self.skipped += audio.backlog / audio.sample_rate
        audio.skip(audio.backlog)
        self._lag, self._late_steps = 0.0, 0
        return notice


def _too_slow(step_seconds: float) -> Notice:
    return Notice(
        f"Voxtral takes {1000 * step_seconds:.0f} ms for every 80 ms of audio here, so it skips some to keep "
        "up. Choose Whisper for live captions, or transcribe a recording.",
        code="too_slow",
    )
