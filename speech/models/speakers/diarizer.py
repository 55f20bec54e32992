"""Follows one stream and says who spoke each word: at once by running centroids, and better at the end."""

from __future__ import annotations

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from speech.audio.resample import Resampler
from speech.audio.spans import MIN_PAUSE_SECONDS, MIN_SPEECH_SECONDS, Span, SpeechDetector
from speech.audio.vad import SAMPLE_RATE
from speech.events import Pcm, Word
from speech.models.speakers import clustering
from speech.models.speakers.clustering import Centroids, Embeddings
from speech.runtime.context import Context
from speech.runtime.feed import Feed

if TYPE_CHECKING:
    from speech.models.speakers.network import SpeakerEncoder

WINDOW_SECONDS = 1.5
HOP_SECONDS = 0.75
MIN_TAIL_SECONDS = 0.2  # a span's last window moves on by at least this, or the one before stands for it
RELIABLE_SECONDS = 1.0  # a shorter window gets a label, but has no say in who the speakers are
READ_SECONDS = (0.25, 5)  # of the feed at once: at least, and at most


@dataclass
class Window:
    heard: Span
    embedding: Embeddings
    start: float  # of the time that it owns: the speech that is nearest to its centre
    end: float
    speaker: int = 0

    @property
    def reliable(self) -> bool:
        return self.heard.seconds >= RELIABLE_SECONDS


class _Windowing:
    """Covers each span of speech with a window every hop, and one that ends with the span. Blocks.

    `thrift` leaves out a window between two of the same voice, which delays the labels by a hop.
    """

    def __init__(self, encoder: SpeakerEncoder, sample_rate: int, thrift: bool) -> None:
        self.covered = 0.0  # no later window owns any time before this
        self._encoder = encoder
        self._resampler = Resampler(sample_rate, SAMPLE_RATE)
        self._detector = SpeechDetector(amplify=True)
        self._pcm: Pcm = np.empty(0, np.float32)
        self._first_sample = 0
        self._closed = 0  # spans that have all their windows
        self._stride = HOP_SECONDS * (2 if thrift else 1)
        self._latest: Window | None = None  # of the span that is still open

    def hear(self, pcm: Pcm, last: bool) -> list[Window]:
        pcm = self._resampler(pcm)
        self._pcm = np.concatenate([self._pcm, pcm])
        self._detector.hear(pcm)
        now = self._detector.now
        self.covered = now - MIN_PAUSE_SECONDS - MIN_SPEECH_SECONDS
        windows: list[Window] = []
        for span in self._detector.speech[self._closed :]:
            windows += self._cover(span, closed=last or now - span.end > MIN_PAUSE_SECONDS)
        spent = max(round((now - 3 * WINDOW_SECONDS) * SAMPLE_RATE) - self._first_sample, 0)
        self._pcm, self._first_sample = self._pcm[spent:], self._first_sample + spent
        return windows

    def _cover(self, span: Span, closed: bool) -> Iterator[Window]:
        start = self._latest.heard.start + self._stride if self._latest else span.start
        while start + WINDOW_SECONDS + MIN_TAIL_SECONDS <= span.end:
            yield from self._advance(Span(start, start + WINDOW_SECONDS))
            start += self._stride
        if closed:
            yield from self._advance(Span(max(span.start, span.end - WINDOW_SECONDS), span.end))
            self._closed, self._latest = self._closed + 1, None
        else:
            self.covered = self._latest.heard.start + HOP_SECONDS if self._latest else span.start

    def _advance(self, heard: Span) -> Iterator[Window]:
        before, window = self._latest, self._window(heard)
        apart = heard.start - before.heard.start if before else 0
        if (
            before
            and apart > 1.2 * HOP_SECONDS
            and before.embedding @ window.embedding < clustering.SAME_VOICE
        ):
            yield self._window(Span(heard.start - apart / 2, heard.end - apart / 2))
        self._latest = window
        yield window

    def _window(self, heard: Span) -> Window:
        first, last = (round(time * SAMPLE_RATE) - self._first_sample for time in heard)
        return Window(heard, self._encoder.embed(self._pcm[first:last]), *heard)


class Diarizer:
    """`voices` are known speakers by name. `count` is how many people speak, if the user has said so."""

    def __init__(self, encoder: SpeakerEncoder, voices: Mapping[str, Embeddings], count: int | None) -> None:
        self.settled = 0.0  # `speakers` has heard enough for the words that start before this
        self._encoder, self._voices, self._count = encoder, voices, count
        self._windows: list[Window] = []
        self._centroids: Centroids = {}
        self._stranger: Window | None = None  # the last reliable window, if it fits nobody

    async def follow(self, context: Context, audio: Feed, live: bool) -> None:
        windowing = await context.work(_Windowing, self._encoder, audio.sample_rate, not live)
        fewest, most = (round(seconds * audio.sample_rate) for seconds in READ_SECONDS)
        last = False
        while not last:
            pcm = await audio.read(fewest, at_most=most)
            last = audio.ended and not audio.backlog
            for window in await context.work(windowing.hear, pcm, last):
                self._add(window)
            self.settled = math.inf if last else windowing.covered
            if self._stranger and self.settled < self._stranger.heard.end:  # the next window may relabel it
                self.settled = min(self.settled, self._stranger.start)

    def speakers(self, words: Sequence[Word]) -> list[str | int]:
        """For each word, the name of a known voice, or else a number that stands for its speaker."""
        names = clustering.identify(self._centroids, self._voices) if words else {}
        return [names.get(speaker, speaker) for speaker in map(self._speaker_of, words)]

    def recluster(self) -> None:
        """Find the speakers afresh from the whole stream, which gives them other numbers. Blocks."""
        if windows := [window for window in self._windows if window.reliable] or self._windows:
            embeddings = np.stack([window.embedding for window in windows])
            seconds = np.array([window.end - window.start for window in windows])
            self._centroids = clustering.cluster(embeddings, seconds, self._count)
        for window in self._windows:
            window.speaker, _ = clustering.nearest(self._centroids, window.embedding)

    def _add(self, window: Window) -> None:
        if self._windows and (before := self._windows[-1]).heard.end > window.heard.start:
            before.end = window.start = (sum(before.heard) + sum(window.heard)) / 4
        self._windows.append(window)
        window.speaker, similarity = clustering.nearest(self._centroids, window.embedding)
        if not window.reliable:
            return
        stranger, self._stranger = self._stranger, None
        if similarity >= clustering.SAME_VOICE:
            self._centroids[window.speaker] = self._centroids[window.speaker] + window.embedding
        elif not (stranger and stranger.embedding @ window.embedding >= clustering.NEW_VOICE):
            self._stranger = window
        elif len(self._centroids) != self._count:
            stranger.speaker = window.speaker = len(self._windows) if self._centroids else 0
            self._centroids[window.speaker] = stranger.embedding + window.embedding
        if merged := clustering.merge_closest(self._centroids, clustering.SAME_SPEAKER_LIVE):
            for earlier in self._windows:
                if earlier.speaker == merged[0]:
                    earlier.speaker = merged[1]

    def _speaker_of(self, word: Word) -> int:
        """Who owns most of the word's time, or else the nearest speech."""
        first, last = (
            bisect(self._windows, time, key=lambda window: window.start) for time in (word.start, word.end)
        )
        overlaps = [
            (min(window.end, word.end) - max(window.start, word.start), window.speaker)
            for window in self._windows[max(first - 1, 0) : last + 1]
        ]
        owned: defaultdict[int, float] = defaultdict(float)
        for seconds, speaker in overlaps:
            if seconds > 0:
                owned[speaker] += seconds
        return max(owned, key=owned.__getitem__) if owned else max(overlaps, default=(0, 0))[1]
