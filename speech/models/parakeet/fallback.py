"""Parakeet, with Whisper for the speech that it cannot write.

For a language that it lacks, Parakeet writes nothing or unsure nonsense. Of two languages in one excerpt
it writes only one, and it sometimes translates into English. It never names a language. So Whisper is
asked for the language wherever speech has no sure words, or the words read as another language.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from speech.audio.spans import MIN_SPEECH_SECONDS, Span, seconds_within, within
from speech.events import Notice
from speech.models.parakeet.decoding import Decoder
from speech.models.whisper.decoding import WhisperRecogniser
from speech.runtime.asr.recogniser import Attempt, Hypothesis, is_silent, trimmed
from speech.runtime.cutting import Excerpt
from speech.text.language import UNKNOWN, detect_language

SURE = 0.75  # the probability of a word that is not doubted
SURE_RUN = 3  # nonsense has sure words too, but seldom this many in a row
DOUBT_SECONDS = 0.9  # of speech without sure words, from which Whisper is asked
GAP_SECONDS = 0.9  # of speech without any word, from which words are taken to be missing
RECHECK_SECONDS = 1.5  # of new live audio, before Whisper is asked again
READABLE_WORDS = 5  # fewer say little about their language
CREDIBLE = 0.6  # the mean probability of Whisper's words where Parakeet has none. It invents less likely ones


class Doubt(NamedTuple):
    """A stretch between two runs of sure words."""

    span: Span
    words: slice  # those within it


class FallbackRecogniser:
    """A `Recogniser`. A prefix always comes from the model that is in the lead."""

    timed = True
    lookahead_seconds = 1.5  # Parakeet is sure of a word before it has heard enough

    def __init__(
        self,
        parakeet: Decoder,
        whisper: WhisperRecogniser,
        languages: Collection[str],
        expected_language: str | None,
    ) -> None:
        self._parakeet, self._whisper, self._languages = parakeet, whisper, languages
        self.language = whisper.language or expected_language
        self._whisper_leads = self._lacks(self.language)
        self._lacked: str | None = None  # the first language that went to Whisper
        self._checked = 0.0  # the time up to which Whisper has heard the live audio

    @property
    def notices(self) -> list[Notice]:
        if not self._lacked:
            return []
        text = f"Parakeet lacks this language ({self._lacked}), so Whisper transcribes such speech."
        return [Notice(text, "other_model", warning=False), *self._whisper.notices]

    def transcribe(
        self, audio: Excerpt, speech: Sequence[Span], prefix: Sequence[Hypothesis] = ()
    ) -> list[Hypothesis]:
        if sum(span.seconds for span in speech) < MIN_SPEECH_SECONDS or is_silent(audio):
            return []
        audio = trimmed(audio, speech, prefix)
        if self._whisper_leads:
            if (change := self._whisper.identify(audio, speech, prefix)) is not None:
                return self._in_two(audio, speech, change, prefix)
            if self._follow_whisper():
                return self._whisper.transcribe(audio, speech, prefix)
        words = self._parakeet.words(audio, speech, prefix)
        result, done = [], 0
        for doubt in [*_doubts(words, speech, prefix[-1].end if prefix else audio.start, audio.end)]:
            result += self._verified(audio, speech, words[done : doubt.words.start])
            part = audio.since(doubt.span.start).until(doubt.span.end)
            is_all = len(part.pcm) == len(audio.pcm)
            result += self._reconsidered(part, within(speech, *doubt.span), words[doubt.words], is_all)
            done = doubt.words.stop
        return result + self._verified(audio, speech, words[done:])

    def attempt(
        self, audio: Excerpt, speech: Sequence[Span], prefix: Sequence[Hypothesis], *, greedy: bool = False
    ) -> Attempt:
        if self._whisper_leads:
            attempt = self._whisper.attempt(audio, speech, prefix, greedy=greedy)
            if attempt.changes_at is not None or self._follow_whisper():
                return attempt
        words = self._parakeet.words(audio, speech, prefix)
        reached = prefix[-1].end if prefix else audio.start
        doubt = next(_doubts(words, speech, reached, audio.end), None)
        if doubt and doubt.words.stop < len(words):
            if _has_gap(words[doubt.words], speech, doubt.span):
                return Attempt([], None, doubt.span.end)  # so that it is filled before later words are final
        elif doubt and audio.end >= self._checked + RECHECK_SECONDS:
            self._checked = audio.end
            part = audio.since(doubt.span.start)
            change = self._whisper.identify(part, within(speech, *doubt.span))
            if change is not None or self._lacks(self._whisper.language):
                if change is not None or doubt.span.start > audio.start:
                    self._checked = 0.0
                    return Attempt([], None, doubt.span.start if change is None else change)
                self._follow_whisper()
                return self._whisper.attempt(audio, speech, (), greedy=greedy)
        elif not doubt and audio.end >= self._checked + RECHECK_SECONDS and self._misread([*prefix, *words]):
            self._checked = audio.end
            self._name_language(audio, speech, [*prefix, *words])
        return Attempt(words, None)

    def _lacks(self, language: str | None) -> bool:
        return language is not None and language not in self._languages

    def _follow_whisper(self) -> bool:
        """Take the language that Whisper has heard, and tell whether Whisper must write it."""
        self.language = self._whisper.language
        self._whisper_leads = self._lacks(self.language)
        if self._whisper_leads:
            self._lacked = self._lacked or self.language
        return self._whisper_leads

    def _in_two(
        self, audio: Excerpt, speech: Sequence[Span], time: float, prefix: Sequence[Hypothesis] = ()
    ) -> list[Hypothesis]:
        words = self.transcribe(audio.until(time), within(speech, audio.start, time), prefix)
        return words + self.transcribe(audio.since(time), within(speech, time, audio.end))

    def _reconsidered(
        self, audio: Excerpt, speech: Sequence[Span], words: list[Hypothesis], is_all: bool
    ) -> list[Hypothesis]:
        """The best words for a doubtful stretch. It `is_all` that Parakeet heard when it gave its `words`."""
        has_gap = _has_gap(words, speech, Span(audio.start, audio.end))
        if has_gap and not is_all:  # by itself, Parakeet may write what it passed over
            return max(self.transcribe(audio, speech), words, key=len)
        audio = trimmed(audio, speech)
        if (change := self._whisper.identify(audio, speech)) is not None:
            self._whisper_leads = True
            return self._in_two(audio, speech, change)
        if self._follow_whisper():
            return self._whisper.transcribe(audio, speech)
        other = self._whisper.transcribe(audio, speech) if has_gap else []
        better = len(other) > len(words) and fmean(word.probability for word in other) >= CREDIBLE
        return other if better else words

    def _verified(self, audio: Excerpt, speech: Sequence[Span], words: list[Hypothesis]) -> list[Hypothesis]:
        """Parakeet's sure words, unless they are a translation into English of what was said."""
        if not words:
            return []
        self._whisper_leads = False
        speech = within(speech, words[0].start, words[-1].end)
        if not speech or not (self._misread(words) or self._lacks(self.language) or not self.language):
            return words
        audio = trimmed(audio, speech)
        self._name_language(audio, speech, words)
        if (
            len(words) >= READABLE_WORDS
            and self.language
            and _language_of(words, self.language) == "en" != self.language
        ):
            return self._whisper.transcribe(audio, speech) or words
        return words

    def _name_language(self, audio: Excerpt, speech: Sequence[Span], words: Sequence[Hypothesis]) -> None:
        """That of sure words. Whisper takes accents for languages, so it must be certain to overrule them."""
        whisper = self._whisper
        heard = None if whisper.identify(audio, speech) or self._lacks(whisper.language) else whisper.language
        self.language = heard if heard and whisper.languages.certain else _language_of(words, heard) or heard

    def _misread(self, words: Sequence[Hypothesis]) -> bool:
        """Whether the words read as another language than the one that is known, if any is."""
        readable = len(words) >= READABLE_WORDS
        return readable and (not self.language or _language_of(words, self.language) != self.language)


def _language_of(words: Sequence[Hypothesis], prior: str | None) -> str | None:
    language = detect_language("".join(word.text for word in words), prior)
    return None if language == UNKNOWN else language


def _doubts(words: Sequence[Hypothesis], speech: Sequence[Span], start: float, end: float) -> Iterator[Doubt]:
    """The stretches with too much speech that has no sure words."""
    bounds, index = [0], 0
    for sure, run in groupby(words, lambda word: word.probability >= SURE):
        length = len(list(run))
        if sure and length >= SURE_RUN:
            bounds += [index, index + length]
        index += length
    bounds.append(len(words))
    for first, last in zip(bounds[::2], bounds[1::2], strict=True):
        span = Span(words[first - 1].end if first else start, words[last].start if last < len(words) else end)
        sure_words = (word for word in words[first:last] if word.probability >= SURE)
        unsure = seconds_within(speech, *span) - sum(word.end - word.start for word in sure_words)
        if unsure >= DOUBT_SECONDS or (not words and unsure > 0):
            yield Doubt(span, slice(first, last))


def _has_gap(words: Sequence[Hypothesis], speech: Sequence[Span], span: Span) -> bool:
    ends, starts = [span.start, *(word.end for word in words)], [*(word.start for word in words), span.end]
    gaps = (seconds_within(speech, end, start) for end, start in zip(ends, starts, strict=True))
    return not words or max(gaps) >= GAP_SECONDS
