"""From an excerpt of speech to its words, with guards against the ways in which Whisper fails."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from speech.audio.spans import MIN_SPEECH_SECONDS, Span, within
from speech.audio.vad import MAX_GAIN
from speech.events import Pcm
from speech.models.options import TranscribeOptions
from speech.models.whisper.alignment import Hypothesis, as_opening, first_omission, timed_words
from speech.models.whisper.language import LanguageTracker
from speech.models.whisper.network import FULL_WINDOW, MAX_TOKENS, Alignment, Encoded, Network, Task
from speech.models.whisper.vocabulary import Vocabulary
from speech.runtime.cutting import Excerpt

# Whisper was trained on 30 s. A shorter window costs far less, but under 15 s the decoder often loops.
WINDOWS_SECONDS = (15, 20, 25, FULL_WINDOW)
# The exception is a few untimed words, such as a question in a call, where a loop is cheap to redo.
BRIEF_SECONDS, BRIEF_WINDOW_SECONDS = 5, 8
TRAILING_SECONDS = 1.0  # of silence in the window, which tells the decoder to stop
MARGIN_SECONDS = 0.3  # kept on both sides of speech
TOKENS_PER_SECOND = 12  # about three times the rate of English
SPARE_TOKENS = 12
LOOP_TOKENS = 24  # a text that ends in this much repetition is taken for a loop
MIN_HALVED_SECONDS = 6.0
QUIET_PEAK = 0.15
SILENT_PEAK = 2e-4  # -74 dBFS, a few steps of 16 bits: raised, such noise passes for speech


class Attempt(NamedTuple):
    words: list[Hypothesis]
    failed_at: float | None  # the time from which the pass looped or left speech out
    changes_at: float | None = None  # the time at which the language changes; then nothing was decoded


class Recogniser:
    """Serves one stream. Every method blocks."""

    def __init__(self, network: Network, options: TranscribeOptions, beams: int = 1) -> None:
        self._network = network
        self._beams = beams
        self._translate = options.translate
        self.vocabulary = Vocabulary(network.tokenizer, options.vocabulary or "")
        self.languages = LanguageTracker(network, options.language)
        self._word_times = options.word_times
        self.timed = options.word_times and not options.translate  # a translation has its own word order

    @property
    def language(self) -> str | None:
        """That of the text."""
        return "en" if self._translate else self.languages.current

    @property
    def _task(self) -> Task:
        assert self.languages.current
        return Task(self.languages.current, self._translate)

    def transcribe(
        self, audio: Excerpt, speech: Sequence[Span], prefix: Sequence[Hypothesis] = ()
    ) -> list[Hypothesis]:
        """Return the words after the `prefix`. If a pass fails, try again on less audio."""
        if sum(span.seconds for span in speech) < MIN_SPEECH_SECONDS:
            return []
        if not prefix:
            audio = audio.since(speech[0].start - MARGIN_SECONDS)
        audio = audio.until(speech[-1].end + MARGIN_SECONDS)
        words, failed_at, changes_at = self.attempt(audio, speech, prefix)
        if changes_at is not None:
            words = self.transcribe(audio.until(changes_at), within(speech, audio.start, changes_at), prefix)
            return words + self.transcribe(audio.since(changes_at), within(speech, changes_at, audio.end))
        if failed_at is None:
            return words
        kept = list(takewhile(lambda word: word.end <= failed_at, words))
        reached = max((word.end for word in (*prefix, *kept)), default=audio.start)
        if prefix or reached > audio.start + MARGIN_SECONDS:
            parts = [audio.since(reached)]
        elif audio.seconds > MIN_HALVED_SECONDS:
            kept, parts = [], audio.halves()
        else:
            return self.attempt(audio, speech, prefix, thorough=True).words
        for part in parts:
            kept += self.transcribe(part, within(speech, part.start, part.end))
        return kept

    def attempt(
        self,
        audio: Excerpt,
        speech: Sequence[Span],
        prefix: Sequence[Hypothesis],
        *,
        thorough: bool = False,
        greedy: bool = False,
    ) -> Attempt:
        """One pass, forced to begin with the `prefix`.

        `thorough` repeats a failed one without the limits on window and tokens. `greedy` takes one beam.
        """
        reached = prefix[-1].end if prefix else audio.start
        if audio.end - reached < MIN_SPEECH_SECONDS or np.abs(audio.pcm).max() < SILENT_PEAK:
            return Attempt([], None)
        window = FULL_WINDOW if thorough else self._shortest_window(audio.seconds)
        encoded = self._network.encode(_audible(audio, speech), window)
        ahead = [Span(a - audio.start, b - audio.start) for a, b in within(speech, reached, audio.end)]
        change = None if thorough else self.languages.listen(encoded, ahead, continued=bool(prefix))
        if change is not None:
            return Attempt([], None, audio.start + change)
        forced = [token for word in prefix for token in word.tokens]
        usual = max(len(forced), int(audio.seconds * TOKENS_PER_SECOND)) + SPARE_TOKENS
        limit = MAX_TOKENS if thorough else min(usual, MAX_TOKENS)
        decoded = self._decode(encoded, forced, limit, 1 if greedy else self._beams)
        new = without_loop(decoded)
        ran_away = len(forced) + len(decoded) >= limit or len(new) < len(decoded)
        if self.timed and new:
            alignment = self._network.align(encoded, self._task.language, forced + new, len(audio.pcm))
            times = [audio.start + time for time in alignment.times[len(forced) :]]
            probabilities = alignment.probabilities[len(forced) :]
        else:
            times = np.linspace(speech[0].start, speech[-1].end, len(new) + 1).tolist()
            probabilities = [1.0] * len(new)
        times = [max(time, reached) for time in times]
        words = timed_words(self._network.tokenizer.words(new), Alignment(times, probabilities), speech)
        if not prefix:
            words = as_opening(words)
        return Attempt(words, reached if ran_away else first_omission(speech, times if new else [reached]))

    def _shortest_window(self, seconds: float) -> int:
        if seconds <= BRIEF_SECONDS and not self._word_times and not self.languages.detects:
            return max(BRIEF_WINDOW_SECONDS, self._network.min_window)
        needed = max(seconds + TRAILING_SECONDS, self._network.min_window)
        return next((window for window in WINDOWS_SECONDS if window >= needed), FULL_WINDOW)

    def _decode(self, encoded: Encoded, forced: list[int], limit: int, beams: int) -> list[int]:
        """Return the tokens after the `forced` ones."""
        plain = self._network.decode(encoded, self._task, forced, limit, beams)[len(forced) :]
        if not (prompt := self.vocabulary.prompt):
            return plain
        prompted = self._network.decode(encoded, self._task._replace(prompt=prompt), forced, limit, beams)
        return self.vocabulary.respell(plain, prompted[len(forced) :])


def without_loop(tokens: list[int]) -> list[int]:
    """Cut a text that ends by repeating itself over and over back to its first time round."""
    for period in range(1, len(tokens) // 3 + 1):
        loop_start = len(tokens) - period
        while loop_start and tokens[loop_start - 1] == tokens[loop_start - 1 + period]:
            loop_start -= 1
        if len(tokens) - loop_start >= max(LOOP_TOKENS, 3 * period):
            return tokens[: loop_start + period]
    return tokens


def _audible(audio: Excerpt, speech: Sequence[Span]) -> Pcm:
    """Raise each faint stretch of speech, which Whisper would pass over beside a loud one."""
    peaks = [np.abs(audio.since(span.start).until(span.end).pcm).max(initial=0) for span in speech]
    gains = QUIET_PEAK / np.clip(peaks, QUIET_PEAK / MAX_GAIN, QUIET_PEAK)
    times = np.linspace(audio.start, audio.end, len(audio.pcm))
    gain = np.exp(np.interp(times, np.ravel(speech), np.log(gains).repeat(2)))
    return (audio.pcm * gain).clip(-1, 1).astype(np.float32)
