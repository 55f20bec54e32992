"""Where resumed captions join the words that are stored.

A model that starts at a word's edge doubles, drops or mishears the words there. So it hears some
stored words again, and what it makes of those is left out.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from speech.events import Word, Words
from speech.jobs.captions import MAX_WAIT_SECONDS
from speech.library.documents.transcript import Transcript
from speech.library.entry import HistoryEntry
from speech.library.journal import Replay

RUN_UP_SECONDS = 1.5


@dataclass(frozen=True)
class Resume:
    """Where a job takes up a closed transcript of the history."""

    entry: HistoryEntry
    stored: Replay[Transcript]  # without its provisional words
    start: float  # of the job's audio, in seconds of the entry's


def restart_time(stored: Iterable[Word], channels: int) -> float:
    """From when to hear again. One channel's words may have been waiting for the other's sentence."""
    known = _ends(stored)
    ends = [known.get(channel, 0.0) for channel in range(channels)]
    return max(0.0, max(min(ends), max(ends) - MAX_WAIT_SECONDS) - RUN_UP_SECONDS)


@dataclass(frozen=True)
class Seam:
    start: float = 0.0  # of the job's audio, in seconds of the transcript, as are
    ends: dict[int, float] = field(default_factory=dict)  # those of each channel's stored words

    @classmethod
    def after(cls, stored: Iterable[Word], start: float) -> Self:
        return cls(start, _ends(stored))

    def drop_stored_words(self, channel: int, update: Words) -> Words:
        if channel not in self.ends:
            return update
        end = self.ends[channel] - self.start

        def new(words: tuple[Word, ...]) -> tuple[Word, ...]:
            later = (word for word in words if (word.start + word.end) / 2 >= end)
            return tuple(replace(word, start=max(word.start, end)) for word in later)

        return replace(update, final=new(update.final), tentative=new(update.tentative))

    def placed(self, update: Words) -> Words:
        """On the transcript's clock."""
        final, tentative = (
            tuple(moved(word, self.start) for word in words) for words in (update.final, update.tentative)
        )
        return replace(update, final=final, tentative=tentative, heard=update.heard + self.start)


def moved(word: Word, seconds: float) -> Word:
    return replace(word, start=word.start + seconds, end=word.end + seconds)


def _ends(words: Iterable[Word]) -> dict[int, float]:
    return {word.channel: word.end for word in words}
