"""Generates responses: the chat model's text, cut into clauses and spoken."""

import asyncio
import logging
import math
import secrets
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from speech.errors import AntiphonError, ModelError
from speech.events import FunctionCall, Passage
from speech.pipeline.background import Spawn
from speech.pipeline.llm import LLMService, ResponseConfig
from speech.pipeline.llm_context import ContextItem, LLMContext
from speech.pipeline.playback import Playback, middle
from speech.pipeline.text_aggregator import ENOUGH_WORDS, clauses, without_markdown
from speech.pipeline.tts import TTSService

logger = logging.getLogger(__name__)


@dataclass
class Response:
    """The generator fills it in, and the transport takes audio from its `playback`."""

    id: str = field(default_factory=lambda: f"resp_{secrets.token_hex(8)}")
    playback: Playback = field(default_factory=Playback)
    calls: list[FunctionCall] = field(default_factory=list)
    sources: list[Passage] = field(default_factory=list)  # of the notes; they come before any text
    awaits_llm: bool = False  # rather than the synthesizer
    complete: bool = False
    error: AntiphonError | None = None  # what cut it short

    def item(self, *, whole: bool) -> ContextItem:
        """For the chat model's context: all of it, or the words that were heard."""
        words = list(self.playback.words())[: None if whole else len(self.playback.heard)]
        text = "".join(word.text for word in words).strip()
        return ContextItem(
            "assistant", text, self.id, tuple(map(middle, words)), tuple(self.calls) if whole else ()
        )


@dataclass
class ResponseGenerator:
    """The chat model does one thing at a time, so starting a response or a prefill cancels the last."""

    llm: LLMService
    tts: TTSService
    spawn: Spawn
    on_progress: Callable[[], None]  # the response has grown
    _generation_task: asyncio.Task[None] | None = None

    def respond(self, history: LLMContext, config: ResponseConfig, text: str = "") -> Response:
        """`text` is spoken in place of the chat model's answer."""
        self._start(self._generate(response := Response(), history, config, text))
        return response

    def prefill(self, history: LLMContext, config: ResponseConfig) -> None:
        self._start(self.llm.prefill(history, config))

    def cancel(self) -> None:
        if self._generation_task:
            self._generation_task.cancel()

    async def finished(self) -> None:
        if self._generation_task:
            await asyncio.wait([self._generation_task])

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self.cancel()
        self._generation_task = self.spawn(work)

    async def _generate(
        self, response: Response, history: LLMContext, config: ResponseConfig, text: str
    ) -> None:
        # Function calls come last, so an answer that may have some is read to its end.
        enough_words = math.inf if text or config.tools or not config.speaks else ENOUGH_WORDS
        try:
            async with aclosing(self._deltas(response, history, config, text)) as deltas:
                async for clause in clauses(deltas, enough_words, config.max_tokens or math.inf):
                    await self._speak(response.playback, clause, config)
        except AntiphonError as error:
            response.error = error
        except Exception as error:  # text from outside can break any stage, and must not end the call
            logger.exception("A response failed")
            response.error = ModelError(f"This answer failed with {type(error).__name__}.")
        response.complete = True
        self.on_progress()
        if not response.error:
            await self.llm.prefill(history.plus(response.item(whole=True)), config)

    async def _deltas(
        self, response: Response, history: LLMContext, config: ResponseConfig, text: str
    ) -> AsyncGenerator[str]:
        if text:
            yield text
            return
        response.awaits_llm = True
        async with aclosing(self.llm.reply(history, config)) as parts:
            async for part in parts:
                if isinstance(part, FunctionCall):
                    response.calls.append(part)
                elif isinstance(part, Passage):
                    response.sources.append(part)
                else:
                    response.awaits_llm = False
                    yield part
                    response.awaits_llm = True

    async def _speak(self, playback: Playback, clause: str, config: ResponseConfig) -> None:
        if not (clause := without_markdown(clause) if config.speaks else clause):
            return
        playback.begin_clause(clause)
        try:
            if config.speaks:
                async for pcm in self.tts.speak(clause, config.language or self.llm.chat.language):
                    playback.add(pcm)
                    self.on_progress()
        finally:
            playback.end_clause()
        self.on_progress()
