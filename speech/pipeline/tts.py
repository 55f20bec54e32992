"""Text to speech, at the call's sample rate."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace

import numpy as np

from speech.audio.resample import Resampler
from speech.errors import ModelError
from speech.events import Notice, Pcm
from speech.models.contracts import Synthesizer
from speech.models.options import Reference, SpeakOptions, Voice
from speech.models.spec import ModelSpec
from speech.runtime.context import CALL_RATE, Context
from speech.text.prepare import prepare

SOUND_CHECK = "Hello, it is good to talk with you today. What is on your mind?"


@dataclass
class TTSService:
    context: Context
    synthesizer: Synthesizer
    spec: ModelSpec
    voice: Voice = None  # as it was asked for
    _options: SpeakOptions = field(default_factory=SpeakOptions)

    async def set_voice(self, voice: Voice, language: str | None) -> None:
        """Speaks a word unheard, so that a bad voice fails now and a good one is loaded."""
        preset = self.spec.voices.speaking(language) if voice is None else None
        wanted = replace(self._options, voice=preset.name if preset else voice, language=language)
        try:
            self._options = await self._warmed_up(wanted)
        except ModelError as error:
            if not preset:
                raise
            await self.context.emit(Notice(f"The voice {preset.name} cannot be used. {error}", "language"))
            self._options = await self._warmed_up(replace(wanted, voice=None))
        self.voice, name = voice, self._options.voice
        own = self.spec.voices.language_of(
            name if isinstance(name, str) else next(iter(self.spec.presets), "")
        )
        if language and own and own != language:
            text = f"This voice does not speak {language!r} and will mispronounce it. Choose one that does."
            await self.context.emit(Notice(text, "language"))

    async def set_speed(self, speed: float) -> None:
        if speed != 1 and "speed" not in self.spec.options:
            text = f"{self.spec.title} has no speed setting, so it is ignored."
            await self.context.emit(Notice(text, "unused_option"))
        self._options = replace(self._options, speed=speed)

    def speak(self, text: str, language: str | None) -> AsyncGenerator[Pcm]:
        return self._speak(text, language, self._options)

    async def _warmed_up(self, options: SpeakOptions) -> SpeakOptions:
        if options.voice is None and self.spec.invents_voices:  # one voice is kept for the whole call
            chunks = [pcm async for pcm in self._speak(SOUND_CHECK, "en", options)]
            return replace(options, voice=Reference(np.concatenate(chunks), CALL_RATE, SOUND_CHECK))
        async for _ in self._speak("Hello.", "en", options):
            pass
        return options

    async def _speak(self, text: str, language: str | None, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        prior = self.spec.voices.language_of(options.voice) if isinstance(options.voice, str) else None
        resampler = Resampler(self.synthesizer.sample_rate, CALL_RATE)
        for segment in await self.context.work(prepare, text, language, prior=prior):
            async with aclosing(self.synthesizer.speak(self.context, segment.spoken, options)) as chunks:
                async for pcm in chunks:
                    yield resampler(pcm)
        yield resampler.flush()
