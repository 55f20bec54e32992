"""End-of-speech detection, for the cascade, live Whisper and the Realtime API."""

import math
from itertools import pairwise

from speech.audio.spans import Span, SpeechDetector, within
from speech.events import Pcm
from speech.runtime.cutting import Excerpt


class Endpointer(SpeechDetector):
    """Holds a stream's `audio` and the `speech` in it, until its owner calls `forget`."""

    audio = Excerpt()

    @property
    def speaking(self) -> bool:
        return any(span.end == self.now for span in self.speech[-1:])

    @property
    def pause(self) -> float:
        """Seconds since the latest speech. It stands still during a sound that may yet become speech."""
        if self.speaking or not (speech := self.speech):
            return 0.0
        return (self._spans[-1].start if self._voiced else self.now) - speech[-1].end

    def pauses(self, since: float) -> list[Span]:
        """The gaps before, between and after the speech, from that time to the end of the audio."""
        end = self.audio.end
        spans = [Span(since, since), *within(self.speech, since, end), Span(end, end)]
        return [Span(before.end, after.start) for before, after in pairwise(spans)]

    def hear(self, pcm: Pcm) -> None:
        self.audio = self.audio.extended(pcm)
        super().hear(pcm)

    def take(self, until: float) -> Pcm:
        """Hand over the audio up to that time. Its spans stay, so the latest may still grow."""
        taken, self.audio = self.audio.until(until), self.audio.since(until)
        return taken.pcm

    def forget(self, before: float) -> None:
        """Drop the audio and the spans up to that time."""
        self.take(before)
        self._spans = within(self._spans, self.audio.start, math.inf)

    def skip(self, samples: int) -> None:
        """With no audio held: this much of the stream will never be heard."""
        self._samples += samples
        self.audio = Excerpt(first_sample=self.audio.first_sample + samples)
