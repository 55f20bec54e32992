"""A transcript as sentences, each by one speaker."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import regex

from speech.events import Word, text_of
from speech.library.documents.minutes import Item, ItemKind
from speech.text.keywords import keywords
from speech.text.subtitles import ends_sentence

PAUSE_SECONDS = 2.5  # that ends a sentence without a full stop
LONG_WORDS, MAX_WORDS = 45, 80  # a long sentence ends at its next comma

_FILLER = regex.compile(r"(?i)(?:, )?(?<![\w'-])(?:u[mh]+|erm|h?mm+(?:-hmm)?|uh-huh)(?![\w'-])[,.]?")
_STUTTER = regex.compile(
    r"(?i)\b((?:(?:I|we|you|they|it|the|an?|and|to|of|if|in|so|with)(?:'\w+)? ){1,2})\1+"
)


@dataclass(frozen=True)
class Sentence:
    text: str  # as it was transcribed
    speaker: str | None
    start: float
    end: float

    @cached_property
    def fluent(self) -> str:
        """Without fillers and stutters."""
        return _STUTTER.sub(r"\1", " ".join(_FILLER.sub(" ", self.text).split())).strip(" ,")

    @property
    def asks(self) -> bool:
        return self.fluent.endswith(("?", "？"))

    @cached_property
    def keywords(self) -> set[str]:
        return keywords(self.fluent)


def sentences(words: Iterable[Word]) -> list[Sentence]:
    groups: list[list[Word]] = []
    for word in words:
        if not groups or _ends_before(word, groups[-1]):
            groups.append([])
        groups[-1].append(word)
    found = (
        Sentence(text_of(group).strip(), group[0].speaker, group[0].start, group[-1].end) for group in groups
    )
    return [sentence for sentence in found if sentence.fluent.strip(".?!")]


def item(kind: ItemKind, text: str, quoted: Sequence[Sentence], owner: str | None = None) -> Item:
    start, end = (round(quoted[0].start, 3), round(quoted[-1].end, 3)) if quoted[-1].end else (None, None)
    return Item(
        kind, text, " ".join(sentence.text for sentence in quoted), quoted[0].speaker, start, end, owner
    )


def _ends_before(word: Word, group: list[Word]) -> bool:
    last = group[-1]
    return (
        (word.speaker, word.channel) != (last.speaker, last.channel)
        or word.start - last.end > PAUSE_SECONDS
        or (ends_sentence(last.text) and (word.text[:1].isspace() or not last.text[-1:].isascii()))
        or len(group) >= (LONG_WORDS if last.text.endswith((",", ";", "，")) else MAX_WORDS)
    )
