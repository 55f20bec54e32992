"""Keeps a live stream at the clock: times its steps, skips waiting audio, and tells the user."""

from speech.events import Notice, Pcm, Resolved
from speech.runtime.context import Context
from speech.runtime.feed import Feed

# The first skip and each long one are reported at once. Short ones come often, so they are added up.
LONG_SKIP_SECONDS = 5.0
REPORT_SECONDS = 30.0  # of the stream, between two reports of short skips
SLOW_STEP_SECONDS, SLOW_STEPS = 2.0, 3  # this many in a row make words late even if nothing is skipped


class Pacer:
    """One live feed. Call `record` after each step, `skip` if it is too far behind, and `report` last."""

    def __init__(self, context: Context, audio: Feed, advice: str) -> None:
        self.lag = 0.0  # seconds lost by steps slower than the clock; a burst of input adds none
        self.skipped = 0.0  # seconds in all
        self.took = self.heard = 0.0  # seconds of work and of audio, over the steps that began with a backlog
        self._context, self._audio, self._advice = context, audio, advice
        self._behind = False
        self._step = (0.0, 0.0)  # the usual step's seconds of work and of audio
        self._slow_steps = 0
        self._unreported = 0.0  # seconds skipped
        self._since_report = REPORT_SECONDS
        self._on_time: float | None = None  # seconds of the stream, while a notice stands

    async def record(self, took: float, samples: int) -> None:
        """A step took so many seconds over so many samples."""
        heard, waiting = samples / self._audio.sample_rate, self._audio.backlog / self._audio.sample_rate
        if not self._audio.realtime:
            return
        self.lag = min(max(self.lag + took - heard, 0), waiting)
        self.took, self.heard = (self.took + took, self.heard + heard) if self._behind else (0, 0)
        if not self._unreported:  # else the notice that is due keeps the steps that caused it
            self._step = (heard * self.took / self.heard if self.heard else took, heard)
        self._behind = self._audio.backlog >= 2 * samples
        self._since_report += heard
        if self._slow_steps < SLOW_STEPS:
            self._slow_steps = self._slow_steps + 1 if took >= SLOW_STEP_SECONDS else 0
            if self._slow_steps == SLOW_STEPS and not self.skipped:
                await self._tell("words come late")
        if self._since_report >= REPORT_SECONDS:
            await self.report()
        if self._on_time is not None:
            self._on_time = 0 if self._behind or took >= SLOW_STEP_SECONDS else self._on_time + heard
            if self._on_time >= REPORT_SECONDS:
                self._on_time = None
                await self._context.emit(Resolved("too_slow"))

    async def skip(self, keep: int = 0) -> Pcm:
        """Drop all but the newest `keep` waiting samples, and return what was dropped."""
        pcm = await self._audio.read(max(self._audio.backlog - keep, 0))
        seconds = len(pcm) / self._audio.sample_rate
        self.skipped += seconds
        self._unreported += seconds
        self._since_report += seconds
        self.lag, self._behind = 0.0, False
        if seconds >= LONG_SKIP_SECONDS or self._since_report >= REPORT_SECONDS:
            await self.report()
        return pcm

    async def report(self) -> None:
        """Tell the user of the skips that no notice has covered yet."""
        seconds, self._unreported = self._unreported, 0.0
        if seconds:
            self._since_report = 0.0
            total = f" ({_duration(self.skipped)} in all)" if self.skipped > seconds else ""
            await self._tell(f"{_duration(seconds)} of audio were skipped{total}")

    async def _tell(self, effect: str) -> None:
        took, heard = map(_duration, self._step)
        text = f"This machine takes {took} for {heard} of audio, so {effect}. {self._advice}"
        self._on_time = 0.0
        await self._context.emit(Notice(text, "too_slow"))


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 2 else f"{seconds:.1f} s"
