"""From an excerpt of speech to its words, with guards against the ways in which Whisper fails."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from speech.audio.spans import MIN_SPEECH_SECONDS, Span, within
from speech.events import Notice
from speech.models.options import TranscribeOptions
from speech.models.whisper.alignment import as_opening, first_omission, timed_words
from speech.models.whisper.language import LanguageTracker
from speech.models.whisper.network import FULL_WINDOW, MAX_TOKENS, Alignment, Encoded, Network, Task
from speech.models.whisper.vocabulary import Vocabulary
from speech.runtime.asr.recogniser import MARGIN_SECONDS, Attempt, Hypothesis, audible, is_silent, trimmed
from speech.runtime.cutting import Excerpt

# Whisper was trained on 30 s. A shorter window costs far less, but under 15 s the decoder often loops.
WINDOWS_SECONDS = (15, 20, 25, FULL_WINDOW)
# The exception is a few untimed words, such as a question in a call, where a loop is cheap to redo.
BRIEF_SECONDS, BRIEF_WINDOW_SECONDS = 5, 8
TRAILING_SECONDS = 1.0  # of silence in the window, which tells the decoder to stop
TOKENS_PER_SECOND = 12  # about three times the rate of English
SPARE_TOKENS = 12
LOOP_TOKENS = 24  # a text that ends in this much repetition is taken for a loop
MIN_HALVED_SECONDS = 6.0
UNSURE_OF_LANGUAGE = (
    "The language was unclear, so your usual one ({}) was taken. If that is wrong, choose one."
)
VOCABULARY_TOO_LONG = "The vocabulary is too long for Whisper, so all up to {!r} is left out."


class WhisperRecogniser:
    """A `Recogniser`: it serves one stream, and every method blocks."""

    lookahead_seconds = 0.0

    def __init__(self, network: Network, options: TranscribeOptions, beams: int = 1) -> None:
        self._network = network
        self._beams = beams
        self._translate = options.translate
        self._vocabulary = Vocabulary(network.tokenizer, options.vocabulary or "")
        self.languages = LanguageTracker(network, options.language, options.expected_language)
        self._word_times = options.word_times
        self.timed = options.word_times and not options.translate  # a translation has its own word order
        self._latest: tuple[tuple[int, int, int], Encoded] | None = None  # what was encoded last

    @property
    def language(self) -> str | None:
        """That of the text."""
        return "en" if self._translate else self.languages.current

    @property
    def notices(self) -> list[Notice]:
        notices = []
        if left_out := self._vocabulary.left_out:
            notices.append(Notice(VOCABULARY_TOO_LONG.format(left_out[-40:]), "vocabulary_too_long"))
        if self.languages.assumed:
            text = UNSURE_OF_LANGUAGE.format(self.languages.current)
            notices.append(Notice(text, "language_unsure", warning=False))
        return notices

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
        audio = trimmed(audio, speech, prefix)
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
        if audio.end - reached < MIN_SPEECH_SECONDS or is_silent(audio):
            return Attempt([], None)
        if not thorough and (changes_at := self.identify(audio, speech, prefix)) is not None:
            return Attempt([], None, changes_at)
        encoded = self._encode(audio, speech, FULL_WINDOW if thorough else None)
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
        if not self.timed:
            words = [replace(word, scored=False) for word in words]
        if not prefix:
            words = as_opening(words)
        return Attempt(words, reached if ran_away else first_omission(speech, times if new else [reached]))

    def identify(
        self, audio: Excerpt, speech: Sequence[Span], prefix: Sequence[Hypothesis] = ()
    ) -> float | None:
        """Return the time at which the language changes, or else set the language for all this speech."""
        if not self.languages.detects:
            return None
        reached = prefix[-1].end if prefix else audio.start
        ahead = [Span(a - audio.start, b - audio.start) for a, b in within(speech, reached, audio.end)]
        change = self.languages.listen(self._encode(audio, speech), ahead, continued=bool(prefix))
        return None if change is None else audio.start + change

    def _encode(self, audio: Excerpt, speech: Sequence[Span], window: int | None = None) -> Encoded:
        key = (audio.first_sample, len(audio.pcm), window or self._shortest_window(audio.seconds))
        if not self._latest or self._latest[0] != key:
            self._latest = key, self._network.encode(audible(audio, speech), key[-1])
        return self._latest[1]

    def _shortest_window(self, seconds: float) -> int:
        if seconds <= BRIEF_SECONDS and not self._word_times:
            return max(BRIEF_WINDOW_SECONDS, self._network.min_window)
        needed = max(seconds + TRAILING_SECONDS, self._network.min_window)
        return next((window for window in WINDOWS_SECONDS if window >= needed), FULL_WINDOW)

    def _decode(self, encoded: Encoded, forced: list[int], limit: int, beams: int) -> list[int]:
        """Return the tokens after the `forced` ones."""
        plain = self._network.decode(encoded, self._task, forced, limit, beams)[len(forced) :]
        if not (prompt := self._vocabulary.prompt):
            return plain
        prompted = self._network.decode(encoded, self._task._replace(prompt=prompt), forced, limit, beams)
        return self._vocabulary.respell(plain, prompted[len(forced) :])


def without_loop(tokens: list[int]) -> list[int]:
    """Cut a text that ends by repeating itself over and over back to its first time round."""
    for period in range(1, len(tokens) // 3 + 1):
        loop_start = len(tokens) - period
        while loop_start and tokens[loop_start - 1] == tokens[loop_start - 1 + period]:
            loop_start -= 1
        if len(tokens) - loop_start >= max(LOOP_TOKENS, 3 * period):
            return tokens[: loop_start + period]
    return tokens
