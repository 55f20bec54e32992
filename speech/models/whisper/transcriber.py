"""Whisper as a `Transcriber`: live audio by local agreement, and a recording excerpt by excerpt."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import TYPE_CHECKING

from speech.audio.spans import MIN_PAUSE_SECONDS, Span, within
from speech.audio.vad import SAMPLE_RATE
from speech.events import Notice, Pcm, Words
from speech.models.options import TranscribeOptions
from speech.models.whisper.agreement import Agreement
from speech.models.whisper.decoding import MARGIN_SECONDS, TRAILING_SECONDS, WINDOWS_SECONDS, Recogniser
from speech.models.whisper.network import Network
from speech.runtime.context import Context
from speech.runtime.endpointing import Endpointer
from speech.runtime.feed import Feed
from speech.runtime.pacing import Pacer

if TYPE_CHECKING:
    from speech.layers.placement import Placement

STEP = SAMPLE_RATE // 2  # the new samples that a live pass waits for,
MAX_STEP = 6 * SAMPLE_RATE  # and the most that it takes when it is behind
SLOW_PASS_SECONDS = 2.5  # then there is no time to hear audio twice
MAX_LAG_SECONDS = 12.0  # then the waiting audio is skipped
ADVICE = "Choose a smaller model, such as whisper-tiny, close other programs, or transcribe a recording."
IN_A_HURRY = "A pass of this model takes {:.0f} s here, so words come late, a sentence at a time. " + ADVICE

EXCERPT_SECONDS = WINDOWS_SECONDS[0] - TRAILING_SECONDS  # in longer ones, Whisper skips sentences
MIN_EXCERPT_SHARES = (0.45, 0.15)  # of that length: by preference, and if there is no later pause
LONG_PAUSE_SECONDS = 2.0  # Whisper tends to stop at a longer one, or to fill it with invented text
BEAMS = 3  # about one error fewer in 100 words, for 40% more time; a call's turn gets one
UNSURE_OF_LANGUAGE = (
    "The language was unclear, so your usual one ({}) was taken. If that is wrong, choose one."
)


class Whisper:
    sample_rate = SAMPLE_RATE

    def __init__(self, network: Network) -> None:
        self._network = network

    async def transcribe(
        self, context: Context, audio: Feed, options: TranscribeOptions
    ) -> AsyncGenerator[Words]:
        window = WINDOWS_SECONDS[-1]
        if audio.live:  # agreement rests on the times of words
            recogniser = Recogniser(self._network, replace(options, word_times=True), BEAMS)
            updates = _live(context, audio, recogniser)
        else:
            one_pass = not options.word_times and audio.ended and audio.backlog <= window * SAMPLE_RATE
            recogniser = Recogniser(self._network, options, 1 if one_pass else BEAMS)
            updates = _recorded(context, audio, recogniser, window if one_pass else EXCERPT_SECONDS)
        if left_out := recogniser.vocabulary.left_out:
            text = f"The vocabulary is too long for Whisper, so all up to {left_out[-40:]!r} is left out."
            await context.emit(Notice(text, "vocabulary_too_long"))
        told = False
        async with aclosing(updates):
            async for words in updates:
                if words.final and recogniser.languages.assumed and not told:
                    told = True
                    text = UNSURE_OF_LANGUAGE.format(recogniser.languages.current)
                    await context.emit(Notice(text, "language_unsure", warning=False))
                yield words


async def load(context: Context, folder: Path, placement: Placement) -> Whisper:
    """Whisper always runs in int8 on the CPU, which leaves the GPU to the large models."""
    return Whisper(await context.work(Network, folder))


async def _live(context: Context, audio: Feed, recogniser: Recogniser) -> AsyncGenerator[Words]:
    agreement = await context.work(Agreement, recogniser)
    pacer = Pacer(context, audio, ADVICE)
    passes = deque([0.0, 0.0], maxlen=2)  # seconds that the latest steps with words took
    told = False
    while len(pcm := await audio.read(STEP, at_most=MAX_STEP)):
        if (hurry := fmean(passes) > SLOW_PASS_SECONDS) and not told:
            told = True
            await context.emit(Notice(IN_A_HURRY.format(max(passes)), "too_slow"))
        started = monotonic()
        words = await context.work(agreement.hear, pcm, hurry=hurry)
        await pacer.record(took := monotonic() - started, len(pcm))
        if words.final or words.tentative:
            passes.append(took)
        yield words
        if pacer.lag > MAX_LAG_SECONDS and not audio.ended:
            yield await context.work(agreement.finish)
            agreement.endpointer.skip(len(await pacer.skip(keep=STEP)))
    await pacer.report()
    yield await context.work(agreement.finish)


async def _recorded(
    context: Context, audio: Feed, recogniser: Recogniser, seconds: float
) -> AsyncGenerator[Words]:
    def advance(pcm: Pcm) -> Words:
        """Transcribe up to the best pause, and hold the rest for the next excerpt."""
        endpointer.hear(pcm)
        excerpt = endpointer.audio if last else endpointer.audio.until(_best_cut(endpointer))
        passages = _passages(within(endpointer.speech, excerpt.start, excerpt.end))
        final = tuple(each.word for speech in passages for each in recogniser.transcribe(excerpt, speech))
        endpointer.forget(before=excerpt.end)
        return Words(final, (), excerpt.end, recogniser.language)

    endpointer, last = await context.work(Endpointer, amplify=True), False
    while not last:
        pcm = await audio.read(int(seconds * SAMPLE_RATE) - len(endpointer.audio.pcm))
        last = audio.ended and not audio.backlog
        yield await context.work(advance, pcm)


def _best_cut(endpointer: Endpointer) -> float:
    """In the longest pause late in the audio, else in an earlier one, else at the quietest moment."""
    audio = endpointer.audio
    for share in MIN_EXCERPT_SHARES:
        pause = max(endpointer.pauses(audio.start + share * audio.seconds), key=lambda pause: pause.seconds)
        if pause.seconds >= MIN_PAUSE_SECONDS:
            return pause.end - min(pause.seconds / 2, MARGIN_SECONDS)
    earlier, _ = audio.since((audio.start + audio.end) / 2).halves()
    return earlier.end


def _passages(speech: list[Span]) -> list[list[Span]]:
    """The spans, grouped between long pauses."""
    passages: list[list[Span]] = []
    for span in speech:
        if not passages or span.start - passages[-1][-1].end > LONG_PAUSE_SECONDS:
            passages.append([])
        passages[-1].append(span)
    return passages
