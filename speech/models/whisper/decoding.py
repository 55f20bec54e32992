"""From an excerpt of speech to its words, with guards against the ways in which Whisper fails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

import numpy as np

from speech.audio.spans import MIN_SPEECH_SECONDS, Span, seconds_within, within
from speech.audio.vad import MAX_GAIN
from speech.events import Pcm, Word
from speech.models.whisper.network import MAX_TOKENS, Encoded, Network
from speech.models.whisper.tokenizer import is_unspaced
from speech.runtime.cutting import Excerpt

# Whisper was trained on 30 s. A shorter window costs far less, but under 15 s the decoder often loops.
WINDOWS_SECONDS = (15, 20, 25, 30)
# The exception is a few untimed words, such as a question in a call, where a loop is cheap to redo.
BRIEF_SECONDS, BRIEF_WINDOW_SECONDS = 5, 8
TRAILING_SECONDS = 1.0  # of silence in the window, which tells the decoder to stop
MARGIN_SECONDS = 0.3  # kept on both sides of speech
TOKENS_PER_SECOND = 12  # about three times the rate of English
SPARE_TOKENS = 12
LOOP_TOKENS = 24  # a text that ends in this much repetition is taken for a loop
MAX_TOKEN_SECONDS = 1.5  # one that covers more speech hides words that were skipped
MISSED_SECONDS = 1.0  # and so does this much speech after the last
MIN_HALVED_SECONDS = 6.0
SURE_OF_LANGUAGE = 0.8
QUIET_PEAK = 0.15


@dataclass(frozen=True)
class Hypothesis:
    """A decoded word, with its tokens, which a later pass can be forced to repeat."""

    text: str
    tokens: tuple[int, ...]
    start: float
    end: float
    probability: float  # that of its least likely token, punctuation aside

    @property
    def spelling(self) -> str:
        """The text without case, spaces or punctuation."""
        return "".join(filter(str.isalnum, self.text.casefold()))

    @property
    def word(self) -> Word:
        return Word(self.text, round(self.start, 3), round(self.end, 3))


class Attempt(NamedTuple):
    words: list[Hypothesis]
    failed_at: float | None  # the time from which the pass looped or left speech out


class Recogniser:
    """Serves one stream, and remembers its language. Every method blocks."""

    def __init__(self, network: Network, language: str | None, *, word_times: bool, beams: int = 1) -> None:
        self._network = network
        self._word_times = word_times
        self._beams = beams
        known = network.tokenizer.languages
        self._detects = not language and len(known) > 1
        self._sure = False
        self.language = None if self._detects else network.tokenizer.language(language or known[0])

    def transcribe(
        self, audio: Excerpt, speech: Sequence[Span], prefix: Sequence[Hypothesis] = ()
    ) -> list[Hypothesis]:
        """Return the words after the `prefix`. If a pass fails, try again on less audio."""
        if sum(span.seconds for span in speech) < MIN_SPEECH_SECONDS:
            return []
        if not prefix:
            audio = audio.since(speech[0].start - MARGIN_SECONDS)
        audio = audio.until(speech[-1].end + MARGIN_SECONDS)
        words, failed_at = self.attempt(audio, speech, prefix)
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
        self, audio: Excerpt, speech: Sequence[Span], prefix: Sequence[Hypothesis], *, thorough: bool = False
    ) -> Attempt:
        """One pass, forced to begin with the `prefix`. `thorough` lifts the limits on window and tokens."""
        window = WINDOWS_SECONDS[-1] if thorough else self._shortest_window(audio.seconds)
        encoded = self._network.encode(_audible(audio, speech), window)
        language = self._choose_language(encoded, may_change=not prefix)
        forced = [token for word in prefix for token in word.tokens]
        usual = max(len(forced), int(audio.seconds * TOKENS_PER_SECOND)) + SPARE_TOKENS
        limit = MAX_TOKENS if thorough else min(usual, MAX_TOKENS)
        decoded = self._network.decode(encoded, language, forced, limit, self._beams)
        new = without_loop(decoded[len(forced) :])
        ran_away = len(decoded) >= limit or len(forced) + len(new) < len(decoded)
        if self._word_times and new:
            alignment = self._network.align(encoded, language, forced + new, len(audio.pcm))
            times = [audio.start + time for time in alignment.times[len(forced) :]]
            probabilities = alignment.probabilities[len(forced) :]
        else:
            times = np.linspace(speech[0].start, speech[-1].end, len(new) + 1).tolist()
            probabilities = [1.0] * len(new)
        reached = prefix[-1].end if prefix else audio.start
        times = [max(time, reached) for time in times]
        words = self._timed_words(new, times, probabilities, speech)
        if not prefix:
            words = _as_opening(words)
        return Attempt(words, reached if ran_away else _first_omission(speech, times if new else [reached]))

    def _shortest_window(self, seconds: float) -> int:
        if seconds <= BRIEF_SECONDS and not self._word_times and not self._detects:
            return BRIEF_WINDOW_SECONDS
        fitting = (window for window in WINDOWS_SECONDS if window >= seconds + TRAILING_SECONDS)
        return next(fitting, WINDOWS_SECONDS[-1])

    def _choose_language(self, encoded: Encoded, *, may_change: bool) -> str:
        """Once one language has been heard clearly, only another clear case replaces it."""
        if self.language is None or (self._detects and may_change):
            probabilities = self._network.languages(encoded)
            likeliest = max(probabilities, key=probabilities.__getitem__)
            sure = probabilities[likeliest] >= SURE_OF_LANGUAGE
            if self.language is None or sure or not self._sure:
                self.language, self._sure = likeliest, sure
        return self.language

    def _timed_words(
        self, tokens: list[int], times: list[float], probabilities: list[float], speech: Sequence[Span]
    ) -> list[Hypothesis]:
        words = []
        first = 0
        for text, part in self._network.tokenizer.words(tokens):
            last = first + len(part)
            letters = len(part) if text[-1:].isalnum() else max(len(part) - 1, 1)
            start, end = _spoken_part(times[first], times[last], speech, text)
            words.append(Hypothesis(text, part, start, end, min(probabilities[first : first + letters])))
            first = last
        return words


def stops_short(speech: Sequence[Span], text_end: float) -> bool:
    """Whether the decoder gave up with speech still to come, as it may after a pause."""
    return seconds_within(speech, text_end, speech[-1].end) > MISSED_SECONDS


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


def _spoken_part(start: float, end: float, speech: Sequence[Span], text: str) -> Span:
    """Alignment gives each pause to a word beside it. Take it away again."""
    parts = within(speech, start, end) or [Span(start, end)]
    opens_sentence = text.lstrip()[:1].isupper() and text[-1:].isalnum()
    return parts[-1] if opens_sentence else max(parts, key=lambda span: span.seconds)


def _as_opening(words: list[Hypothesis]) -> list[Hypothesis]:
    """Make the words fit to follow any others: no stray marks, and a space where the script has them."""
    words = list(dropwhile(lambda word: not word.spelling, words))
    if words and not words[0].text.startswith(" ") and not is_unspaced(words[0].text):
        words[0] = replace(words[0], text=f" {words[0].text}")
    return words


def _first_omission(speech: Sequence[Span], token_times: list[float]) -> float | None:
    for start, end in pairwise(token_times):
        if seconds_within(speech, start, end) > MAX_TOKEN_SECONDS:
            return start
    # Alignment stretches the last token over words that were left out, so that one is made again too.
    last_start = token_times[-2] if len(token_times) > 1 else token_times[0]
    return last_start if stops_short(speech, token_times[-1]) else None
