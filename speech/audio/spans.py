"""Where a stream or a recording holds speech, however quiet. Times are seconds from its start."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from speech.audio import vad
from speech.events import Pcm

THRESHOLD = 0.5  # the probability at which speech starts,
RELEASE = 0.7  # and the share of it under which speech ends
MIN_PAUSE_SECONDS = 0.15
MIN_SPEECH_SECONDS = 0.09
MAX_RECORDING_GAIN = 100.0


class Span(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


def within(spans: Iterable[Span], start: float, end: float) -> list[Span]:
    """Return the parts of the spans that lie between two times."""
    parts = (Span(max(span.start, start), min(span.end, end)) for span in spans)
    return [part for part in parts if part.seconds > 0]


def seconds_within(spans: Iterable[Span], start: float, end: float) -> float:
    return sum(part.seconds for part in within(spans, start, end))


class SpeechDetector:
    """Joins the voice activity of one 16 kHz stream into spans. Making one and `hear` both block.

    A pause of up to `min_pause` seconds stays inside its span, and a span under `min_speech` is no speech.
    """

    def __init__(
        self,
        min_speech: float = MIN_SPEECH_SECONDS,
        min_pause: float = MIN_PAUSE_SECONDS,
        *,
        amplify: bool = False,
    ) -> None:
        self.min_speech, self.min_pause, self.threshold = min_speech, min_pause, THRESHOLD
        self._activity = vad.VoiceActivity(amplify=amplify)
        self._samples = 0
        self._voiced = False  # the latest window
        self._spans: list[Span] = []

    @property
    def now(self) -> float:
        """The end of the latest window."""
        return self._samples / vad.SAMPLE_RATE

    @property
    def speech(self) -> list[Span]:
        return [span for span in self._spans if span.seconds >= self.min_speech]

    def hear(self, pcm: Pcm) -> None:
        for probability in self._activity(pcm).tolist():
            start = self.now
            self._samples += vad.WINDOW
            self._voiced = probability >= self.threshold * (RELEASE if self._voiced else 1)
            if self._voiced:
                if self._spans and start - self._spans[-1].end <= self.min_pause:
                    start = self._spans.pop().start
                self._spans.append(Span(start, self.now))


def speech_spans(pcm: Pcm) -> list[Span]:
    """Of a whole recording at 16 kHz."""
    detector = SpeechDetector()
    if peak := float(np.abs(pcm).max(initial=0)):
        detector.hear(pcm * min(max(vad.QUIET_PEAK / peak, 1), MAX_RECORDING_GAIN))
    return detector.speech
