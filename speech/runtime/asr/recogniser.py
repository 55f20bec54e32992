"""What such a model offers for one stream, and the words that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from speech.audio.spans import Span, seconds_within
from speech.audio.vad import MAX_GAIN
from speech.events import Notice, Pcm, Word
from speech.runtime.cutting import Excerpt

MARGIN_SECONDS = 0.3  # kept on both sides of speech
MISSED_SECONDS = 1.0  # this much speech after the last word hides words that were skipped
QUIET_PEAK = 0.15
SILENT_PEAK = 2e-4  # -74 dBFS, a few steps of 16 bits: raised, such noise passes for speech


@dataclass(frozen=True)
class Hypothesis:
    """A decoded word, with its tokens, which a later pass can be forced to repeat."""

    text: str
    tokens: tuple[int, ...]
    start: float
    end: float
    probability: float  # that of its least likely token, punctuation aside
    scored: bool = True  # False if the probability is unknown, and taken as 1

    @property
    def spelling(self) -> str:
        return spelling_of(self.text)

    @property
    def word(self) -> Word:
        confidence = round(self.probability, 2) if self.scored else None
        return Word(self.text, round(self.start, 3), round(self.end, 3), confidence=confidence)


class Attempt(NamedTuple):
    words: list[Hypothesis]
    failed_at: float | None  # the time from which the pass looped or left speech out
    changes_at: float | None = None  # the audio must be cut here, as at a change of language. No words then


class Recogniser(Protocol):
    """Serves one stream. Every method blocks. A `prefix` is the final words at the start of the audio."""

    timed: bool  # its words have exact times, so the audio can be cut between any two
    lookahead_seconds: float  # of audio that must follow even a certain word before it is final

    @property
    def language(self) -> str | None:
        """That of the latest words."""

    @property
    def notices(self) -> list[Notice]:
        """What the user should know about the words so far. Each code is shown once."""

    def transcribe(
        self, audio: Excerpt, speech: Sequence[Span], prefix: Sequence[Hypothesis] = ()
    ) -> list[Hypothesis]:
        """Return all the words after the `prefix`, in as many passes as that takes."""

    def attempt(
        self, audio: Excerpt, speech: Sequence[Span], prefix: Sequence[Hypothesis], *, greedy: bool = False
    ) -> Attempt:
        """One pass over audio that goes on. `greedy` allows the cheapest search."""


def spelling_of(text: str) -> str:
    """The text without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, text.casefold()))


def stops_short(speech: Sequence[Span], text_end: float) -> bool:
    """Whether the decoder gave up with speech still to come, as it may after a pause."""
    return seconds_within(speech, text_end, speech[-1].end) > MISSED_SECONDS


def trimmed(audio: Excerpt, speech: Sequence[Span], prefix: Sequence[Hypothesis] = ()) -> Excerpt:
    """The audio without the silence at its ends. That of a prefix stays."""
    start = audio.start if prefix else speech[0].start - MARGIN_SECONDS
    return audio.since(start).until(speech[-1].end + MARGIN_SECONDS)


def is_silent(audio: Excerpt) -> bool:
    return bool(np.abs(audio.pcm).max(initial=0) < SILENT_PEAK)


def audible(audio: Excerpt, speech: Sequence[Span]) -> Pcm:
    """Raise each faint stretch of speech, which a model would pass over beside a loud one."""
    peaks = [np.abs(audio.since(span.start).until(span.end).pcm).max(initial=0) for span in speech]
    gains = QUIET_PEAK / np.clip(peaks, QUIET_PEAK / MAX_GAIN, QUIET_PEAK)
    times = np.linspace(audio.start, audio.end, len(audio.pcm))
    gain = np.exp(np.interp(times, np.ravel(speech), np.log(gains).repeat(2)))
    return (audio.pcm * gain).clip(-1, 1).astype(np.float32)
