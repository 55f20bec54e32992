"""The cascade's three models at work: the words in an utterance, and a response from chat model to audio."""

import math
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

import numpy as np

from speech.audio.clip import Clip
from speech.audio.resample import Resampler
from speech.audio.vad import SAMPLE_RATE
from speech.commands import Tool, ToolChoice
from speech.errors import AntiphonError, InputError, ModelError
from speech.events import FunctionCall, Notice, Pcm
from speech.models.cascade.clauses import ENOUGH_WORDS, clauses
from speech.models.cascade.history import ChatHistory, Item
from speech.models.cascade.playback import Playback, middle
from speech.models.catalogue import ModelSpec
from speech.models.chat import Chat, ChatServerError, Message, Tools
from speech.models.contracts import Synthesizer, Transcriber
from speech.models.options import Reference, Sampling, SpeakOptions, Voice
from speech.models.references import words_in
from speech.runtime.context import CALL_RATE, Context
from speech.text.language import CODES, language_code
from speech.text.prepare import prepare

SOUND_CHECK = "Hello, it is good to talk with you today. What is on your mind?"
SPOKEN_STYLE = "This is a spoken conversation. Answer in one to three short sentences, without lists."
LANGUAGE_NAMES = {code: name for name, code in CODES.items()}


@dataclass(frozen=True)
class Brief:
    """How to respond. Its fields have the names of those in `Respond`."""

    instructions: str
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice = "auto"
    speaks: bool = True


@dataclass
class Response:
    """Filled in as it is made."""

    id: str = field(default_factory=lambda: f"resp_{secrets.token_hex(8)}")
    playback: Playback = field(default_factory=Playback)
    calls: list[FunctionCall] = field(default_factory=list)
    complete: bool = False
    error: AntiphonError | None = None  # what cut it short

    def item(self, *, whole: bool) -> Item:
        """For the history: all of it, or the words that were heard."""
        words = list(self.playback.words())[: None if whole else len(self.playback.heard)]
        text = "".join(word.text for word in words).strip()
        return Item("assistant", text, self.id, tuple(map(middle, words)), tuple(self.calls) if whole else ())


@dataclass
class Responder:
    context: Context
    transcriber: Transcriber
    chat: Chat
    synthesizer: Synthesizer
    speaker: ModelSpec  # the synthesizer's
    sampling: Sampling
    voice: Voice = None  # as it was asked for
    language: str | None = None
    _speech: SpeakOptions = field(default_factory=SpeakOptions)

    async def choose(self, voice: Voice, language: str | None) -> None:
        """Try both unheard, so that a bad choice fails now and changes nothing, and a good one is ready."""
        language = language_code(language) if language else None
        if language:
            await words_in(
                self.context, self.transcriber, Clip(np.zeros(1, np.float32), SAMPLE_RATE), language
            )
        if language and self.chat.language not in (None, language):
            text = "The built-in chat model speaks only English. Choose a chat server for other languages."
            await self.context.emit(Notice(text, "language"))
        native = self._native_voice(language) if voice is None else None
        try:
            self._speech = await self._checked(SpeakOptions(voice or native, language))
        except ModelError as error:
            if not native:
                raise
            await self.context.emit(Notice(f"The voice {native} cannot be used. {error}", "language"))
            self._speech = await self._checked(SpeakOptions(None, language))
        self.voice, self.language = voice, language

    async def transcribe(self, pcm: Pcm) -> str:
        language = self.language or self.chat.language
        return await words_in(self.context, self.transcriber, Clip(pcm, SAMPLE_RATE), language)

    async def prefill(self, history: ChatHistory, brief: Brief) -> None:
        with suppress(InputError):  # too long a prompt is reported with the response that needs it
            await self.chat.prefill(self.context, self.messages(history, brief))

    def messages(self, history: ChatHistory, brief: Brief) -> list[Message]:
        parts = [brief.instructions.strip(), SPOKEN_STYLE if brief.speaks else ""]
        if self.language and not self.chat.language:
            name = LANGUAGE_NAMES.get(self.language, f"the language with the code {self.language}")
            parts.append(f"Answer in {name}.")
        return history.messages(" ".join(filter(None, parts)))

    async def make(
        self,
        response: Response,
        history: ChatHistory,
        brief: Brief,
        grown: Callable[[], None],
        text: str = "",
    ) -> None:
        """Fill in the response with the chat model's answer, or with `text`. `grown` is told of each step."""
        tools = Tools(brief.tools, brief.tool_choice)

        async def deltas() -> AsyncGenerator[str]:
            if text:
                yield text
                return
            asked = self.chat.reply(self.context, self.messages(history, brief), self.sampling, tools)
            async with aclosing(asked) as parts:
                async for part in parts:
                    if isinstance(part, str):
                        yield part
                    else:
                        response.calls.append(part)

        # Function calls come last, so an answer that may have some is read to its end.
        enough_words = math.inf if text or brief.tools or not brief.speaks else ENOUGH_WORDS
        try:
            async with aclosing(deltas()) as answer:
                await self._play(response.playback, clauses(answer, enough_words), brief.speaks, grown)
        except (ChatServerError, InputError) as error:
            response.error = error
        response.complete = True
        grown()
        await self.prefill(history.plus(response.item(whole=True)), brief)

    async def _play(
        self, playback: Playback, answer: AsyncIterator[str], speaks: bool, grown: Callable[[], None]
    ) -> None:
        speech = self._speech
        async for clause in answer:
            playback.begin_clause(clause)
            try:
                if speaks:
                    async for pcm in self._speak(clause, speech, self.language or self.chat.language):
                        playback.add(pcm)
                        grown()
            finally:
                playback.end_clause()
            grown()

    def _native_voice(self, language: str | None) -> str | None:
        return preset.name if (preset := self.speaker.voices.speaking(language)) else None

    async def _checked(self, speech: SpeakOptions) -> SpeakOptions:
        keep_it = speech.voice is None and not self.speaker.presets  # or each clause would get another voice
        chunks = [pcm async for pcm in self._speak(SOUND_CHECK if keep_it else "Hello.", speech, "en")]
        if keep_it:
            return replace(speech, voice=Reference(np.concatenate(chunks), CALL_RATE, SOUND_CHECK))
        # A voice of one language has just warned if it is the wrong one, and would do so for each clause.
        return replace(speech, language=None) if self.speaker.phonemizes else speech

    async def _speak(self, clause: str, speech: SpeakOptions, language: str | None) -> AsyncGenerator[Pcm]:
        prior = self.speaker.voices.language_of(speech.voice) if isinstance(speech.voice, str) else None
        resampler = Resampler(self.synthesizer.sample_rate, CALL_RATE)
        for segment in await self.context.work(prepare, clause, language, prior=prior):
            async with aclosing(self.synthesizer.speak(self.context, segment.spoken, speech)) as chunks:
                async for pcm in chunks:
                    yield resampler(pcm)
        yield resampler.flush()
