"""The one way in for text that is to be spoken."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from typing import Any

import regex

from speech.errors import InputError
from speech.text.clean import Paragraph, paragraphs, single_spaced
from speech.text.language import detect_language, language_code, writes_day_first
from speech.text.lexicon import Lexicon
from speech.text.numbers import spell_numbers
from speech.text.numbers.roman import spell_heading
from speech.text.split import MAX_PIECE_SECONDS, TIE, fit, joined, sentences, spoken_seconds
from speech.text.tags import KEPT, SOUND_TAG, SPAN, open_span
from speech.text.titles import INITIAL, TITLE

MAX_CHARACTERS = 2_000_000

_SAMPLE_PARAGRAPHS = 100  # that tell the language of the whole text
_MAX_SPAN_CHARACTERS = 200  # a longer <strong> span is closed at each cut, and opened again
_MIN_CUT_CHARACTERS = 20
_HELD = "\ue000"  # in the place of a tag while numbers are spelled; cleaning has freed it

_SPEAKABLE = regex.compile(r"[\p{L}\p{N}]")
_BESIDE_NUMBER = regex.compile(r"(?<=\d) |(?<=\w) (?=\p{Sc}?\d|[IVX]+\b(?<! I))|(?<=\d,) (?=\d{4})")
_SECTION_NUMERAL = regex.compile(r"[IVX]+\.")
_BEFORE_NAME = regex.compile(rf"(?<={TITLE}|{INITIAL}) ")
_TIMES = regex.compile(r"(?<=\d) ?\* ?(?=\d)")
_SILENT = regex.compile(r"[*`]|\bhttps?://(?:www\.)?")
# `<|name|>` and `<name>` steer the large models, and `[[...]]` is read as phonemes by Piper.
_CONTROL = regex.compile(r"<[|/]+|\|+>|<(?=\p{L})|(?<=\p{L})>|\[{2,}|\]{2,}|[|_\\]")


@dataclass(frozen=True, slots=True)
class Segment:
    """A sentence, or a part of a long one."""

    spoken: str  # "five dollars"
    typed: str  # "$5", without markup or sound tags
    heading: bool = False
    ends_paragraph: bool = False


def check_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise InputError(f"The text has {characters:,} characters; the limit is {MAX_CHARACTERS:,}.")


def prepare(text: str, language: str | None = None, **how: Any) -> list[Segment]:
    """All of `segments`. Empty if nothing is speakable."""
    return list(segments(text, language, **how))


def segments(
    text: str,
    language: str | None = None,
    *,
    prior: str | None = None,
    sound_tags: str = "",
    lexicon: Lexicon | None = None,
) -> Iterator[Segment]:
    """Each is worked out when it is asked for, so that a book starts as soon as a sentence does.

    Without a `language`, each paragraph's is detected, with the voice's as the `prior`. Either may
    have a region, as `en-GB` has, which decides how dates are read.
    `sound_tags` names the model whose tags, such as [breath], are kept.
    """
    check_length(len(text))
    rest = paragraphs(text)
    first = list(islice(rest, _SAMPLE_PARAGRAPHS))
    sample = " ".join(paragraph.text for paragraph in first)
    day_first = writes_day_first(language) or (language in (None, "en") and writes_day_first(prior))
    prior = prior and language_code(prior)
    overall = language_code(language) if language else detect_language(sample, prior) or "en"
    for paragraph in chain(first, rest):
        own = overall if language else detect_language(paragraph.text, overall) or overall
        yield from _Reader(own, KEPT[sound_tags], lexicon or Lexicon({}), day_first).segments(paragraph)


@dataclass(frozen=True)
class _Reader:
    language: str
    kept: regex.Pattern[str]
    lexicon: Lexicon
    day_first: bool
    heading: bool = False

    def segments(self, paragraph: Paragraph) -> Iterator[Segment]:
        text = single_spaced(SOUND_TAG.sub(self._tag, paragraph.text))
        reader = replace(self, heading=paragraph.heading or bool(_SECTION_NUMERAL.fullmatch(text)))
        parts = (part for sentence in self._sentences(text) for part in reader._fitted(sentence))
        span = None
        for (spoken, typed), (following, _) in pairwise(chain(parts, [("", "")])):
            spoken = f"<{span}>{spoken}" if span else spoken
            spoken += f"</{span}>" if (span := open_span(spoken)) else ""
            typed = single_spaced(SOUND_TAG.sub(_gap_for, typed))
            yield Segment(spoken, typed, paragraph.heading, not following)

    def _tag(self, tag: regex.Match[str]) -> str:
        return tag[0] if self.kept.fullmatch(tag[0]) else _gap_for(tag)

    def _sentences(self, text: str) -> Iterator[str]:
        """Those that share a span stay together."""
        held = ""
        for sentence in sentences(text, self.language):
            held = joined(held, sentence)
            if not open_span(held) or len(held) > _MAX_SPAN_CHARACTERS:
                yield held
                held = ""
        if held:
            yield held

    def _fitted(self, typed: str) -> Iterator[tuple[str, str]]:
        """What is spoken and what was typed, cut at the same places until each is short enough to say."""
        seconds = spoken_seconds(typed)
        if seconds <= 2 * MAX_PIECE_SECONDS:
            spoken = self._spoken(typed)
            seconds = spoken_seconds(SOUND_TAG.sub("", spoken))
            if seconds <= MAX_PIECE_SECONDS or len(typed) <= _MIN_CUT_CHARACTERS:
                yield from [(spoken, typed)] if _SPEAKABLE.search(spoken) else []
                return
        share = min(MAX_PIECE_SECONDS / seconds, 0.99)
        for part in fit(self._tied(typed), max(1, share * spoken_seconds(typed))):
            yield from self._fitted(part.replace(TIE, " "))

    def _tied(self, text: str) -> str:
        """With `TIE` for each space at which a cut would change what is said."""
        text = self.lexicon.sub(text, lambda typed, _: typed.replace(" ", TIE))
        for pattern in (SPAN, self.kept, _BESIDE_NUMBER, _BEFORE_NAME):
            text = pattern.sub(lambda match: match[0].replace(" ", TIE), text)
        return text

    def _spoken(self, typed: str) -> str:
        text = _SILENT.sub("", _TIMES.sub(" × ", self.lexicon.sub(typed)))
        tags = iter(self.kept.findall(text))
        text = single_spaced(_CONTROL.sub(" ", self.kept.sub(_HELD, text)))
        if self.heading and self.language == "en":
            text = spell_heading(text)
        first, *others = spell_numbers(text, self.language, self.day_first).split(_HELD)
        return first + "".join(next(tags, "") + other for other in others)


def _gap_for(tag: regex.Match[str]) -> str:
    return "" if tag[0].startswith("<") else " "
