"""Follows the user's side of a call: whether they speak, and what they have said this turn."""

import re

import numpy as np

from speech.audio import vad
from speech.audio.clip import Clip
from speech.audio.resample import Resampler
from speech.events import Pcm
from speech.runtime.context import CALL_RATE

ONSET_SECONDS = 0.15  # of speech that count as speaking; a click or a breath is shorter
MARGIN_SECONDS = 0.25  # kept on each side of a turn, for its soft first and last sounds
LONGEST_TURN_SECONDS = 120

_UNFINISHED = re.compile(
    r"(?:[,:;-]|\.\.\.|…|\b(?:a|an|the|and|or|but|because|of|to|my|your|if|um|uh|er)\.?|\w)$", re.IGNORECASE
)


def sounds_unfinished(transcript: str) -> bool:
    return bool(_UNFINISHED.search(transcript.strip()))


class Ear:
    """Times are seconds of the call."""

    def __init__(self) -> None:
        self._resampler = Resampler(CALL_RATE, vad.SAMPLE_RATE)
        self._activity = vad.VoiceActivity()
        self._pcm: list[Pcm] = []  # from `_kept_from` on
        self._kept_from = 0.0
        self._voiced = 0.0  # how long the present sound has been speech
        self.now = 0.0
        self.start: float | None = None  # of the turn, if there is one
        self.end = 0.0  # of the latest speech

    @property
    def speaking(self) -> bool:
        return self._voiced >= ONSET_SECONDS

    @property
    def pause(self) -> float:
        """How long the user has been silent. A sound that may turn out to be speech holds it."""
        return self.now - self._voiced - self.end

    @property
    def overlong(self) -> bool:
        return self.start is not None and self.now - self.start > LONGEST_TURN_SECONDS

    def hear(self, frame: Pcm) -> None:
        """Blocks for about a millisecond."""
        self._pcm.append(self._resampler(frame))
        for probability in self._activity(self._pcm[-1]):
            self.now += vad.WINDOW_SECONDS
            voiced = vad.is_speech(probability, speaking=self._voiced > 0)
            self._voiced = self._voiced + vad.WINDOW_SECONDS if voiced else 0.0
            if self.speaking:
                self.end = self.now
                if self.start is None:
                    self.start = self.now - self._voiced
        if self.start is None:
            self._forget_before(self.now - self._voiced - MARGIN_SECONDS)

    def utterance(self) -> Clip:
        """The turn so far."""
        samples = int((self.end + MARGIN_SECONDS - self._kept_from) * vad.SAMPLE_RATE)
        return Clip(np.concatenate(self._pcm)[:samples], vad.SAMPLE_RATE)

    def end_turn(self) -> None:
        self.start = None
        self._voiced = min(self._voiced, ONSET_SECONDS)

    def _forget_before(self, time: float) -> None:
        while self._pcm and self._kept_from + len(self._pcm[0]) / vad.SAMPLE_RATE <= time:
            self._kept_from += len(self._pcm.pop(0)) / vad.SAMPLE_RATE
