"""The transcriber that the engine sees: it reads the feed and hands the work to a worker."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from speech.events import Words
from speech.models.options import TranscribeOptions
from speech.models.whisper.agreement import Agreement
from speech.models.whisper.features import SAMPLE_RATE
from speech.models.whisper.network import Network
from speech.models.whisper.recogniser import (
    FULL_WINDOW_SECONDS,
    TRAILING_SECONDS,
    WINDOWS_SECONDS,
    Recogniser,
)
from speech.models.whisper.recording import Recording
from speech.runtime.context import Context
from speech.runtime.feed import Feed
from speech.runtime.pacing import Pacer

if TYPE_CHECKING:
    from speech.layers.placement import Placement

STEP = SAMPLE_RATE // 2  # the new samples that a live pass waits for
LONGEST_STEP = 6 * SAMPLE_RATE  # and the most that it takes when it is behind
PIECE_SECONDS = WINDOWS_SECONDS[0] - TRAILING_SECONDS  # in longer ones, Whisper skips sentences
RECORDING_BEAMS = 3  # about one error fewer in 100 words, for 40% more time; where someone waits, one beam
MAX_LAG_SECONDS = 8.0
ADVICE = "Choose a smaller model, such as whisper-tiny, close other programs, or transcribe a recording."


class Whisper:
    sample_rate = SAMPLE_RATE

    def __init__(self, network: Network) -> None:
        self._network = network

    def transcribe(self, context: Context, audio: Feed, options: TranscribeOptions) -> AsyncGenerator[Words]:
        if audio.live:  # agreement rests on the times of words
            return _live(context, audio, Recogniser(self._network, options.language, word_times=True))
        one_turn = (
            not options.word_times and audio.ended and audio.backlog <= FULL_WINDOW_SECONDS * SAMPLE_RATE
        )
        beams = 1 if one_turn else RECORDING_BEAMS
        recogniser = Recogniser(self._network, options.language, word_times=options.word_times, beams=beams)
        return _recorded(context, audio, recogniser, FULL_WINDOW_SECONDS if one_turn else PIECE_SECONDS)


async def load(context: Context, folder: Path, placement: Placement) -> Whisper:
    """Whisper always runs in int8 on the CPU, which leaves the GPU to the large models."""
    return Whisper(await context.work(Network, folder))


async def _recorded(
    context: Context, audio: Feed, recogniser: Recogniser, piece_seconds: float
) -> AsyncGenerator[Words]:
    recording = await context.work(Recording, recogniser, int(piece_seconds * SAMPLE_RATE))
    last = False
    while not last:
        pcm = await audio.read(recording.room)
        last = audio.ended and not audio.backlog
        yield await context.work(recording.hear, pcm, last=last)


async def _live(context: Context, audio: Feed, recogniser: Recogniser) -> AsyncGenerator[Words]:
    agreement = await context.work(Agreement, recogniser)
    pacer = Pacer(context, audio, ADVICE)
    while len(pcm := await audio.read(STEP, at_most=LONGEST_STEP)):
        started = monotonic()
        words = await context.work(agreement.hear, pcm)
        await pacer.record(monotonic() - started, len(pcm))
        yield words
        if pacer.lag > MAX_LAG_SECONDS and not audio.ended:
            yield await context.work(agreement.finish)
            agreement.skip(len(await pacer.skip(keep=STEP)))
    await pacer.report()
    yield await context.work(agreement.finish)
