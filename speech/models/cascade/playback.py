"""A reply's audio on its way out, frame by frame, and which of its words have been heard."""

import re
from collections import deque
from dataclasses import dataclass

import numpy as np

from speech.events import Pcm
from speech.runtime.context import CALL_FRAME, CALL_RATE

SAMPLES_PER_CHARACTER = CALL_RATE / 14  # ordinary speech, for a clause whose length is not known yet
FADE_OUT = np.linspace(1, 0, CALL_FRAME, dtype=np.float32) ** 4


@dataclass
class _Clause:
    characters: int
    unheard: deque[tuple[float, str]]  # each word's middle, in characters, and the word
    start: int  # samples
    end: int | None = None


class Playback:
    def __init__(self) -> None:
        self.heard: list[str] = []
        self._waiting: Pcm = np.zeros(0, np.float32)
        self._played = 0
        self._clauses: deque[_Clause] = deque()

    @property
    def empty(self) -> bool:
        return not len(self._waiting)

    def begin_clause(self, text: str) -> None:
        words = deque((sum(word.span()) / 2, word[0]) for word in re.finditer(r"\S+", text))
        self._clauses.append(_Clause(len(text), words, self._played + len(self._waiting)))

    def add(self, pcm: Pcm) -> None:
        self._waiting = np.concatenate([self._waiting, pcm])

    def end_clause(self) -> None:
        self._clauses[-1].end = self._played + len(self._waiting)

    def next_frame(self) -> tuple[Pcm, list[str]]:
        """A frame, filled up with silence, and the words whose middle it passes."""
        frame, self._waiting = np.split(self._waiting, [CALL_FRAME])
        self._played += len(frame)
        words = self._newly_heard()
        self.heard += words
        return np.pad(frame, (0, CALL_FRAME - len(frame))), words

    def last_frame(self) -> Pcm:
        """Stops without a click."""
        frame = self._waiting[:CALL_FRAME]
        return np.pad(frame, (0, CALL_FRAME - len(frame))) * FADE_OUT

    def _newly_heard(self) -> list[str]:
        heard = []
        while self._clauses:
            clause, characters = self._clauses[0], self._clauses[0].characters
            samples = characters * SAMPLES_PER_CHARACTER if clause.end is None else clause.end - clause.start
            reached = characters * (self._played - clause.start) / samples if samples else characters
            while clause.unheard and clause.unheard[0][0] <= reached:
                heard.append(clause.unheard.popleft()[1])
            if clause.end is None or self._played < clause.end:
                break
            self._clauses.popleft()
        return heard
