"""Which language is spoken, and where it changes.

Whisper's own guess is often wrong for a short or accented phrase, and it then translates. So a guess that
is unexpected and not certain must also give the likelier transcript.
"""

import locale
import math
import os
import sys
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from speech.audio.spans import Span
from speech.errors import InputError
from speech.models.whisper.network import Encoded, Network

CERTAIN = 0.98  # the probability at which a guess needs no trial
SURE = 0.8  # at which a phrase has a language of its own
LIKELY = 0.5  # at which a guess may challenge the language heard so far
POSSIBLE = 0.25  # at which a language takes part in a trial
MIN_PHRASE_SECONDS = 1.0  # less speech says little about its language
TRIAL_TOKENS = 24
GUESS_WEIGHT = 0.07  # of a guess's log odds, beside the mean log probability of a transcript's tokens
MIN_SCORE = -1.5  # under which a transcript is gibberish
SAME_WORDS = 0.8  # the share of tokens that two transcripts then have in common


def system_language() -> str:
    """The user's locale, such as `de_DE`, or `C` if there is none."""
    if sys.platform == "win32":
        import ctypes

        return locale.windows_locale.get(ctypes.windll.kernel32.GetUserDefaultUILanguage(), "C")
    name = os.environ.get("LC_ALL") or os.environ.get("LC_MESSAGES") or os.environ.get("LANG") or "C"
    return name.partition(".")[0]


class LanguageTracker:
    """The language of one stream: the one that was `chosen`, or else what it hears. Every method blocks.

    An unsure guess gives way to the `expected` language, which is the system's by default.
    """

    def __init__(self, network: Network, chosen: str | None, expected: str | None = None) -> None:
        self._network = network
        tokenizer = network.tokenizer
        self.detects = not chosen and len(tokenizer.languages) > 1
        self.current = None if self.detects else tokenizer.language(chosen or tokenizer.languages[0])
        self.assumed = False  # `current` is the usual language, in place of an unsure guess
        self.certain = not self.detects
        self._established = False
        try:
            self._expected = tokenizer.language(expected or system_language())
        except InputError:
            self._expected = "en"

    def listen(self, encoded: Encoded, speech: Sequence[Span], *, continued: bool) -> float | None:
        """Return the time at which the language changes, or else set `current` for all this speech.

        Times count from the start of the encoded audio. `continued` speech follows some in that language.
        """
        phrases = [span for span in speech if span.seconds >= MIN_PHRASE_SECONDS]
        earlier, since = self.current if continued else None, 0.0
        for phrase in phrases if len(phrases) + continued > 1 else ():
            guesses = self._network.languages(encoded, phrase)
            if guesses[guess := max(guesses, key=guesses.__getitem__)] >= SURE:
                if earlier not in (None, guess):
                    return _longest_pause(speech, since, phrase.start)
                earlier, since = guess, phrase.end
        if not continued and not (self._established and earlier == self.current):
            self._choose(encoded, sum(span.seconds for span in speech))
        return None

    def _choose(self, encoded: Encoded, seconds: float) -> None:
        guesses = self._network.languages(encoded)
        guess = max(guesses, key=guesses.__getitem__)
        if guesses[guess] >= CERTAIN or (guess == self._expected and guesses[guess] >= LIKELY):
            self.current = guess
        elif self._established and (guesses[guess] < LIKELY or seconds < MIN_PHRASE_SECONDS):
            self.current = self._expected
        else:
            self.current = self._trial(encoded, guesses)
        self.certain = guesses[guess] >= CERTAIN
        self.assumed = self.current == self._expected != guess and not self._established
        if guesses.get(self.current, 0) >= SURE and seconds >= MIN_PHRASE_SECONDS:
            self._expected, self._established = self.current, True

    def _trial(self, encoded: Encoded, guesses: dict[str, float]) -> str:
        """Transcribe the opening in each possible language, and return the one that reads best."""
        expected = self._expected
        rivals = [name for name in guesses if name != expected and guesses[name] >= POSSIBLE]
        if not rivals:
            return expected
        baseline, score = self._score(encoded, expected)
        scores = {expected: max(score, MIN_SCORE)}
        for name in rivals:
            tokens, scores[name] = self._score(encoded, name)
            # With the same words in both, the guess only heard an accent.
            if SequenceMatcher(a=tokens, b=baseline).ratio() < SAME_WORDS:
                scores[name] += GUESS_WEIGHT * math.log(guesses[name] / max(guesses.get(expected, 0), 1e-6))
        return max(scores, key=scores.__getitem__)

    def _score(self, encoded: Encoded, language: str) -> tuple[list[int], float]:
        tokens, score = self._network.opening(encoded, language, TRIAL_TOKENS)
        loops = len(set(tokens)) <= len(tokens) / 2  # which makes every token likely
        return tokens, -math.inf if loops else score


def _longest_pause(speech: Sequence[Span], start: float, end: float) -> float:
    """The middle of the longest one between two times, or else the later time."""
    pauses = [Span(a.end, b.start) for a, b in pairwise(speech) if start <= a.end and b.start <= end]
    return sum(max(pauses, key=lambda pause: pause.seconds)) / 2 if pauses else end
