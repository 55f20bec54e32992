"""Joins the words of one or two channels into one transcript, each word with its speaker.

Channels take turns sentence by sentence in time order, so two people who speak at once stay readable.
A final word counts as tentative while it waits for its label or its turn.
"""

import math
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from speech.events import Word, Words
from speech.models.speakers.diarizer import Diarizer
from speech.text.subtitles import PAUSE_SECONDS, ends_sentence

ONSET_SECONDS = 1.0  # a word can have begun this long before a live model shows anything of it
MAX_WAIT_SECONDS = 10.0  # for the other channel's sentence to end


@dataclass
class Channel:
    name: str | None = None  # of its speaker, unless a diarizer tells several apart
    diarizer: Diarizer | None = None
    waiting: deque[Word] = field(default_factory=deque)  # final words that are not in the transcript yet
    latest: Words = field(default_factory=lambda: Words((), (), 0.0))
    ended: bool = False

    @property
    def next_start(self) -> float:
        """No word that it has yet to give starts before this."""
        if coming := self.waiting or self.latest.tentative:
            return coming[0].start
        return math.inf if self.ended else self.latest.heard - ONSET_SECONDS

    @property
    def ready(self) -> bool:
        """Its next word is final, and so is that word's label."""
        settled = self.diarizer.settled if self.diarizer and not self.ended else math.inf
        return bool(self.waiting) and self.waiting[0].start < settled


class Captions:
    def __init__(
        self, channels: Sequence[Channel], taken: Collection[str] = (), label_lone: bool = True
    ) -> None:
        """`taken` are the names in the earlier part of a resumed transcript.

        Without `label_lone`, a voice that turns out to be the only one, and unknown, gets its channel's name.
        """
        self.channels, self._taken, self._label_lone = channels, taken, label_lone
        self.words: list[Word] = []  # that have been released
        self._language: str | None = None
        self._names: dict[tuple[int, int], str] = {}  # by channel and the diarizer's number

    def add(self, number: int, update: Words) -> Words:
        """What a model's update for the channel of this number adds to the transcript."""
        channel = self.channels[number]
        channel.waiting += (replace(word, channel=number) for word in update.final)
        channel.latest = update
        if update.final or number == (self.words[-1].channel if self.words else 0):
            self._language = update.language
        return self._release()

    def end(self, *numbers: int) -> Words:
        """These channels will give no more words."""
        for number in numbers:
            channel = self.channels[number]
            channel.ended, channel.latest = True, replace(channel.latest, tentative=())
        return self._release()

    def final_speakers(self, words: Sequence[Word]) -> list[str | None]:
        """Of these words, now that the whole stream is known. Blocks."""
        for channel in self.channels:
            if channel.diarizer:
                channel.diarizer.recluster()
        self._names.clear()
        speakers = self._speakers(words)
        named = {channel.name for channel in self.channels}
        if self._label_lone or self._taken or len(self._names) != 1 or len({*speakers} - named) != 1:
            return speakers
        return [self.channels[word.channel].name for word in words]

    def _release(self) -> Words:
        first = len(self.words)
        while (channel := self._next_channel()).ready:
            self.words.append(channel.waiting.popleft())
        words = self.words[first:]
        final = (replace(word, speaker=name) for word, name in zip(words, self._speakers(words), strict=True))
        tentative = (
            word for channel in self.channels for word in (*channel.waiting, *channel.latest.tentative)
        )
        heard = min(channel.latest.heard for channel in self.channels)
        return Words(tuple(final), tuple(tentative), heard, self._language)

    def _next_channel(self) -> Channel:
        earliest = min(self.channels, key=lambda channel: channel.next_start)
        if self.words:
            last = self.words[-1]
            speaking = self.channels[last.channel]
            goes_on = not ends_sentence(last.text) and speaking.next_start - last.end <= PAUSE_SECONDS
            if goes_on and last.end - earliest.next_start < MAX_WAIT_SECONDS:
                return speaking
        return earliest

    def _speakers(self, words: Sequence[Word]) -> list[str | None]:
        """Unknown voices are numbered in the order in which they first speak."""
        found = {
            number: iter(channel.diarizer.speakers([word for word in words if word.channel == number]))
            for number, channel in enumerate(self.channels)
            if channel.diarizer
        }
        speakers = []
        for word in words:
            who = next(found[word.channel]) if word.channel in found else self.channels[word.channel].name
            if isinstance(who, int):
                who = self._name(word.channel, who)
            speakers.append(who)
        return speakers

    def _name(self, channel: int, speaker: int) -> str:
        if (channel, speaker) not in self._names:
            names, taken = (f"Speaker {number}" for number in count(1)), {*self._taken, *self._names.values()}
            self._names[channel, speaker] = next(name for name in names if name not in taken)
        return self._names[channel, speaker]
