"""Parakeet as a `Transcriber`."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from speech.audio.vad import SAMPLE_RATE
from speech.events import Notice, Words
from speech.models import catalogue
from speech.models.options import TranscribeOptions
from speech.models.parakeet.decoding import Decoder
from speech.models.parakeet.fallback import FallbackRecogniser
from speech.models.parakeet.network import Network
from speech.models.parakeet.tokenizer import read_pieces
from speech.models.whisper.transcriber import Whisper
from speech.runtime.asr.streaming import is_turn, stream_words
from speech.runtime.context import Context
from speech.runtime.feed import Feed
from speech.text.language import preload_detector

if TYPE_CHECKING:
    from speech.layers.placement import Placement


class Parakeet:
    sample_rate = SAMPLE_RATE

    def __init__(self, folder: Path) -> None:
        self._network = Network(folder)
        self._pieces = read_pieces(folder / "tokenizer.json")

    async def transcribe(
        self, context: Context, audio: Feed, options: TranscribeOptions
    ) -> AsyncGenerator[Words]:
        async with context.borrow("whisper", Whisper) as whisper:
            if options.translate:
                text = "Parakeet cannot translate, so Whisper does."
                await context.emit(Notice(text, "other_model", warning=False))
                updates = whisper.transcribe(context, audio, options)
            else:
                turn = is_turn(audio, options.word_times)
                recogniser = FallbackRecogniser(
                    await context.work(Decoder, self._network, self._pieces, options.vocabulary),
                    whisper.recogniser(replace(options, word_times=True), turn=turn),
                    catalogue.find("parakeet").languages,
                    options.expected_language,
                )
                updates = stream_words(context, audio, recogniser, turn=turn)
            async with aclosing(updates):
                async for words in updates:
                    yield words


async def load(context: Context, folder: Path, placement: Placement) -> Parakeet:
    """Parakeet always runs in int8 on the CPU, which leaves the GPU to the large models."""
    preload_detector()
    async with context.borrow("whisper", Whisper):  # now, so that no stream waits for it after `Ready`
        return await context.work(Parakeet, folder)
