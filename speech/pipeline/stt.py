"""Speech to text."""

from dataclasses import dataclass

import numpy as np

from speech.audio.clip import Clip
from speech.audio.vad import SAMPLE_RATE
from speech.events import Pcm
from speech.models.contracts import Transcriber
from speech.models.references import words_in
from speech.runtime.context import Context


@dataclass
class STTService:
    context: Context
    transcriber: Transcriber
    expected_language: str | None
    _language: str | None = None

    async def check_language(self, language: str | None) -> None:
        """Raises `InputError` for a language that the transcriber does not know."""
        if language:
            silence = Clip(np.zeros(1, np.float32), SAMPLE_RATE)
            await words_in(self.context, self.transcriber, silence, language)

    def set_language(self, language: str | None) -> None:
        self._language = language

    async def transcribe(self, pcm: Pcm) -> str:
        language = self._language or self.expected_language
        return await words_in(self.context, self.transcriber, Clip(pcm, SAMPLE_RATE), language)
