"""A response's audio on its way out, and which of its words have been heard."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

import numpy as np

from speech.events import Pcm, Word, text_of
from speech.runtime.context import CALL_FRAME, CALL_RATE

SAMPLES_PER_CHARACTER = CALL_RATE / 14  # ordinary speech, for a clause whose length is not known yet
FADE_OUT = np.linspace(1, 0, CALL_FRAME, dtype=np.float32) ** 4


@dataclass
class _Clause:
    text: str
    start: int  # samples
    end: int | None = None

    def words(self) -> Iterator[Word]:
        """Their times are in proportion to their places in the text."""
        samples = SAMPLES_PER_CHARACTER if self.end is None else (self.end - self.start) / len(self.text)
        for word in re.finditer(r"\S+", self.text):
            start, end = ((self.start + place * samples) / CALL_RATE for place in word.span())
            yield Word(f" {word[0]}", start, end)


def middle(word: Word) -> float:
    return (word.start + word.end) / 2


class Playback:
    def __init__(self) -> None:
        self.heard: list[Word] = []  # those whose middle has been passed
        self._pcm: Pcm = np.zeros(0, np.float32)
        self._played = 0
        self._clauses: list[_Clause] = []

    @property
    def empty(self) -> bool:
        return self._played == len(self._pcm)

    @property
    def all_heard(self) -> bool:
        return next(self._unheard(), None) is None

    @property
    def is_asking(self) -> bool:
        """The last word heard belongs to a question."""
        if not self.heard:
            return False
        rest = text_of(islice(self.words(), len(self.heard) - 1, None))
        return re.split(r"(?<=[.!?。！？]) ", rest)[0].endswith(("?", "？"))

    def words(self) -> Iterator[Word]:
        return (word for clause in self._clauses for word in clause.words())

    def begin_clause(self, text: str) -> None:
        self._clauses.append(_Clause(text, len(self._pcm)))

    def add(self, pcm: Pcm) -> None:
        self._pcm = np.concatenate([self._pcm, pcm])

    def end_clause(self) -> None:
        self._clauses[-1].end = len(self._pcm)

    def take(self, samples: int | None = None) -> tuple[Pcm, list[Word]]:
        """So much of the waiting audio, or all of it, and the words that are now heard for the first time."""
        pcm = self._pcm[self._played :][:samples]
        self._played += len(pcm)
        words = list(takewhile(lambda word: middle(word) <= self._played / CALL_RATE, self._unheard()))
        self.heard += words
        return pcm, words

    def pause(self) -> Pcm:
        """Gives a last frame that ends without a click, and goes back to the start of the clause."""
        frame = self._pcm[self._played :][:CALL_FRAME]
        if word := next(self._unheard(), None):
            starts = (clause.start for clause in self._clauses if clause.start / CALL_RATE <= word.start)
            self._played = min(max(starts), self._played)
        return np.pad(frame, (0, CALL_FRAME - len(frame))) * FADE_OUT

    def _unheard(self) -> Iterator[Word]:
        return islice(self.words(), len(self.heard), None)
