"""How much of a text is done, and how long the rest will take at the speed so far."""

import time
from collections.abc import Sequence
from itertools import accumulate

from speech.events import Progress
from speech.jobs.narration.plan import PlannedPiece
from speech.text.split import rough_duration, spoken_seconds

_REPORT_SECONDS = 1.0


class Estimate:
    """It counts characters, since the pieces of a long text are not all known yet."""

    def __init__(self, characters: int, spoken: Sequence[bool] = (True,)) -> None:
        """`spoken` tells for each part of the book whether it is."""
        self._total, self._chapters = characters, [*accumulate(spoken)]
        self._made = self._kept = 0.0
        self._making_seconds = 0.0
        self._piece_began = self._reported = time.monotonic()

    def finish(self, piece: PlannedPiece, kept: bool = False) -> None:
        """A piece that is `kept` from an earlier run says nothing about the speed."""
        now = time.monotonic()
        if kept:
            self._kept += len(piece.typed) + 1
        else:
            self._made += len(piece.typed) + 1
            self._making_seconds += now - self._piece_began
        self._piece_began = now

    def within(self, piece: PlannedPiece, said_seconds: float) -> Progress | None:
        """At most one a second."""
        now = time.monotonic()
        made = self._made + len(piece.typed) * min(said_seconds / spoken_seconds(piece.text), 1)
        if not made + self._kept or now - self._reported < _REPORT_SECONDS:
            return None
        self._reported = now
        done = min(made + self._kept, self._total)
        chapter, chapters = self._chapters[piece.chapter], self._chapters[-1]
        text = "Speaking" + f" chapter {chapter:d} of {chapters}" * (chapters > 1)
        if made:
            left = (self._making_seconds + now - self._piece_began) * (self._total - done) / made
            text += f": about {rough_duration(left)} left"
        return Progress(text, done / self._total)
