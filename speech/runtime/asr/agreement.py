"""Live transcription by local agreement: a word is final once it is certain, or two passes have heard it.

Each pass decodes the audio that is held, and is made to begin with the final words in that audio.
So it can only continue them, and the audio can be cut between any two of them without harm.
"""

from itertools import accumulate, takewhile

from speech.audio.spans import within
from speech.events import Pcm, Words
from speech.runtime.asr.recogniser import MARGIN_SECONDS, Hypothesis, Recogniser, stops_short
from speech.runtime.endpointing import Endpointer

PAUSE_SECONDS = 0.8  # ends an utterance: all its words become final
MIN_PASS_SECONDS = 0.5  # less audio than this yields only invented words
EDGE_SECONDS = 0.06  # a word that starts closer to the newest sample is invented
CERTAIN = 0.9  # the probability at which a word needs no second pass,
SURE = 0.7  # and under which beams look for a better one
# By a word's probability, the audio that must follow before it may become final.
LOOKAHEAD_SECONDS = {CERTAIN: 0.3, SURE: 0.5, 0.4: 1.5, 0.0: 3.0}
SEARCH_SECONDS = 1.0  # of audio after an unsure word, from which it is near enough to final to be worth beams
HELD_SECONDS = 6.0  # beyond this, the audio of final words is dropped,
CONTEXT_SECONDS = 2.0  # except for at least this much
CUT_RANGE_SECONDS = 1.5  # in which the longest gap between words is chosen for the cut
STALLED_SECONDS = 7.0  # after this long without agreement, words become final without it
HURRIED_SECONDS = 10.0  # the same where no agreement is sought


class Agreement:
    """One live stream. Every method blocks."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self.endpointer = Endpointer(amplify=True)
        self._prefix: list[Hypothesis] = []  # the final words in the audio that is held
        self._tentative: list[Hypothesis] = []

    def hear(self, pcm: Pcm, *, hurry: bool = False) -> Words:
        """In a `hurry`, audio is decoded only once, when its utterance ends or has grown long."""
        endpointer = self.endpointer
        endpointer.hear(pcm)
        now = endpointer.audio.end
        after_speech = endpointer.pauses(endpointer.audio.start)[1:]
        ends = [pause.start for pause in after_speech if pause.seconds >= PAUSE_SECONDS]
        final = self._close(ends[-1] + MARGIN_SECONDS) if ends else []
        if not self._prefix:
            onset = next((span.start for span in endpointer.speech), now - MARGIN_SECONDS)
            endpointer.forget(before=onset - MARGIN_SECONDS)
        if hurry:
            self._tentative = []
        elif (speech := endpointer.speech) and now - speech[0].start >= MIN_PASS_SECONDS:
            final += self._agree()
        waiting = now - (self._prefix[-1].end if self._prefix else endpointer.audio.start)
        if waiting > (HURRIED_SECONDS if hurry else STALLED_SECONDS):
            earlier, _ = endpointer.audio.since(now - STALLED_SECONDS / 2).halves()
            final += self._close(earlier.end)
        return self._report(final)

    def finish(self) -> Words:
        """Make every word final, and hold no audio."""
        return self._report(self._close(self.endpointer.audio.end))

    def _agree(self) -> list[Hypothesis]:
        """Take a pass, and return the words that it makes final."""
        now, speech = self.endpointer.audio.end, self.endpointer.speech
        doubtful = any(
            word.probability < SURE and word.end < now - SEARCH_SECONDS for word in self._tentative
        )
        words, _, changes_at = self._recogniser.attempt(
            self.endpointer.audio, speech, self._prefix, greedy=not doubtful
        )
        if changes_at is not None:
            return self._close(changes_at)
        words = list(takewhile(lambda word: word.start < now - EDGE_SECONDS, words))
        if not self._recogniser.timed:  # without times, audio cannot be cut between two words
            self._tentative = words
            return []
        agreed = _count_agreed(words, self._tentative)
        if agreed == len(words) and (text := self._prefix + words) and stops_short(speech, text[-1].end):
            self._start_afresh(text[-1].end)
            return words
        final = []
        for index, word in enumerate(words[:-1]):  # the last waits for the next to decide its punctuation
            wait = next(seconds for least, seconds in LOOKAHEAD_SECONDS.items() if word.probability >= least)
            wait = max(wait, self._recogniser.lookahead_seconds)
            if word.end > now - wait or (index >= agreed and word.probability < CERTAIN):
                break
            final.append(word)
        self._prefix += final
        self._tentative = words[len(final) :]
        if self._prefix and self.endpointer.audio.seconds > HELD_SECONDS:
            self._shorten()
        return final

    def _shorten(self) -> None:
        """Drop the audio of the older final words, cutting in a gap between two of them."""
        words = self._prefix
        cuts = [i for i in range(1, len(words)) if words[i].start <= words[-1].end - CONTEXT_SECONDS]
        if not cuts:
            return
        late_cuts = [i for i in cuts if words[i].start >= words[cuts[-1]].start - CUT_RANGE_SECONDS]
        index = max(reversed(late_cuts), key=lambda i: words[i].start - words[i - 1].end)
        self.endpointer.forget(before=(words[index - 1].end + words[index].start) / 2)
        self._prefix = words[index:]

    def _close(self, until: float) -> list[Hypothesis]:
        """Return all the words up to that time, without waiting for agreement."""
        audio = self.endpointer.audio.until(until)
        final = self._recogniser.transcribe(
            audio, within(self.endpointer.speech, audio.start, until), self._prefix
        )
        self._start_afresh(until)
        return final

    def _start_afresh(self, time: float) -> None:
        self._prefix, self._tentative = [], []
        self.endpointer.forget(before=time)

    def _report(self, final: list[Hypothesis]) -> Words:
        words, tentative = (tuple(each.word for each in part) for part in (final, self._tentative))
        return Words(words, tentative, self.endpointer.audio.end, self._recogniser.language)


def _count_agreed(words: list[Hypothesis], earlier: list[Hypothesis]) -> int:
    """How many of the first words an earlier pass had too, however it spaced them."""
    letters = "".join(word.spelling for word in earlier)
    return sum(map(letters.startswith, accumulate(word.spelling for word in words)))
