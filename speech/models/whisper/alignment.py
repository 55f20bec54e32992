"""Timed words from aligned tokens, and the speech that they leave uncovered."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile, pairwise

from speech.audio.spans import Span, seconds_within, within
from speech.models.whisper.network import Alignment
from speech.models.whisper.tokenizer import is_unspaced
from speech.runtime.asr.recogniser import Hypothesis, stops_short

MAX_TOKEN_SECONDS = 1.5  # one that covers more speech hides words that were skipped


def timed_words(
    spelt: list[tuple[str, tuple[int, ...]]], alignment: Alignment, speech: Sequence[Span]
) -> list[Hypothesis]:
    """`spelt` has each word's text and tokens."""
    words, first = [], 0
    for text, tokens in spelt:
        last = first + len(tokens)
        letters = len(tokens) if text[-1:].isalnum() else max(len(tokens) - 1, 1)
        start, end = _spoken_part(alignment.times[first], alignment.times[last], speech, text)
        words.append(
            Hypothesis(text, tokens, start, end, min(alignment.probabilities[first : first + letters]))
        )
        first = last
    return words


def _spoken_part(start: float, end: float, speech: Sequence[Span], text: str) -> Span:
    """Alignment gives each pause to a word beside it. Take it away again."""
    parts = within(speech, start, end) or [Span(start, end)]
    opens_sentence = text.lstrip()[:1].isupper() and text[-1:].isalnum()
    return parts[-1] if opens_sentence else max(parts, key=lambda span: span.seconds)


def as_opening(words: list[Hypothesis]) -> list[Hypothesis]:
    """Make the words fit to follow any others: no stray marks, and a space where the script has them."""
    words = list(dropwhile(lambda word: not word.spelling, words))
    if words and not words[0].text.startswith(" ") and not is_unspaced(words[0].text):
        words[0] = replace(words[0], text=f" {words[0].text}")
    return words


def first_omission(speech: Sequence[Span], token_times: list[float]) -> float | None:
    for start, end in pairwise(token_times):
        if seconds_within(speech, start, end) > MAX_TOKEN_SECONDS:
            return start
    # Alignment stretches the last token over words that were left out, so that one is made again too.
    last_start = token_times[-2] if len(token_times) > 1 else token_times[0]
    return last_start if stops_short(speech, token_times[-1]) else None
