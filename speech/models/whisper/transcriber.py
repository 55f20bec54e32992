"""Whisper as a `Transcriber`."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from speech.audio.vad import SAMPLE_RATE
from speech.events import Words
from speech.models.options import TranscribeOptions
from speech.models.whisper.decoding import WhisperRecogniser
from speech.models.whisper.network import Network
from speech.runtime.asr.streaming import is_turn, stream_words
from speech.runtime.context import Context
from speech.runtime.feed import Feed

if TYPE_CHECKING:
    from speech.layers.placement import Placement

BEAMS = 3  # about one error fewer in 100 words, for 40% more time; a call's turn gets one


class Whisper:
    sample_rate = SAMPLE_RATE

    def __init__(self, network: Network) -> None:
        self._network = network

    def transcribe(self, context: Context, audio: Feed, options: TranscribeOptions) -> AsyncGenerator[Words]:
        turn = is_turn(audio, options.word_times)
        if audio.live:  # agreement rests on the times of words
            options = replace(options, word_times=True)
        return stream_words(context, audio, self.recogniser(options, turn=turn), turn=turn)

    def recogniser(self, options: TranscribeOptions, *, turn: bool) -> WhisperRecogniser:
        return WhisperRecogniser(self._network, options, 1 if turn else BEAMS)


async def load(context: Context, folder: Path, placement: Placement) -> Whisper:
    """Whisper always runs in int8 on the CPU, which leaves the GPU to the large models."""
    return Whisper(await context.work(Network, folder))
