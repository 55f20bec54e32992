"""Speech to text."""

from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speech.audio.resample import resample
from speech.audio.vad import SAMPLE_RATE
from speech.events import Pcm, text_of
from speech.models.contracts import Transcriber
from speech.models.options import TranscribeOptions
from speech.pipeline.turn_strategies import is_garbled_grunt
from speech.runtime.context import Context
from speech.runtime.feed import Feed

MIN_LANGUAGE_SECONDS = 1.0  # less speech does not tell its language


class Transcription(NamedTuple):
    text: str
    language: str | None = None
    garbled_grunt: bool = False


@dataclass
class STTService:
    context: Context
    transcriber: Transcriber
    _expected_language: str | None  # where the language is detected and a turn leaves it in doubt
    _language: str | None = None
    _heard_language: str | None = None  # of the latest turn that was long enough to tell
    _vocabulary: str | None = None

    async def check_language(self, language: str | None) -> None:
        """Raises `InputError` for a language that the transcriber does not know."""
        if language:
            await self._transcribe(np.zeros(1, np.float32), language)

    def set_language(self, language: str | None) -> None:
        """None detects it in each turn."""
        self._language = language

    def set_vocabulary(self, vocabulary: str) -> None:
        self._vocabulary = vocabulary or None

    async def transcribe(self, pcm: Pcm, spoken_seconds: float) -> Transcription:
        """A brief turn, such as "uh-huh", is taken to be in the language of the one before."""
        if spoken_seconds >= MIN_LANGUAGE_SECONDS:
            transcription = await self._transcribe(pcm, self._language)
            self._heard_language = transcription.language
            return transcription
        text, language, _ = await self._transcribe(pcm, self._language or self._heard_language)
        grunt = language == "en" and await self.context.work(is_garbled_grunt, text, spoken_seconds)
        return Transcription(text, language, grunt)

    async def _transcribe(self, pcm: Pcm, language: str | None) -> Transcription:
        rate = self.transcriber.sample_rate
        feed = Feed.of(await self.context.work(resample, pcm, SAMPLE_RATE, rate), rate)
        options = TranscribeOptions(
            language, word_times=False, vocabulary=self._vocabulary, expected_language=self._expected_language
        )
        text = ""
        async with aclosing(self.transcriber.transcribe(self.context, feed, options)) as updates:
            async for words in updates:
                text, language = text + text_of(words.final), words.language or language
        return Transcription(text.strip(), language)
