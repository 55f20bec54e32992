"""Borrows the cascade's models, assembles its stages and runs a call through them."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

from speech.errors import AntiphonError, InputError
from speech.events import Notice, Pcm, Ready
from speech.models import catalogue
from speech.models.chat import ChatChoice
from speech.models.chat.opening import open_chat
from speech.models.contracts import Synthesizer, Transcriber
from speech.models.options import TalkOptions, Voice
from speech.notes import NotesChat, NotesIndex
from speech.pipeline import Run
from speech.pipeline.background import background_tasks
from speech.pipeline.llm import LLMService, ResponseConfig
from speech.pipeline.llm_context import ContextItem, LLMContext
from speech.pipeline.response import ResponseGenerator
from speech.pipeline.stt import STTService
from speech.pipeline.task import PipelineTask
from speech.pipeline.transports import ClockedTransport, UnclockedTransport
from speech.pipeline.tts import TTSService
from speech.pipeline.user_turns import ONSET_SECONDS, TurnAnalyzer, UserTurnController
from speech.runtime.commands import CommandQueue
from speech.runtime.context import Context
from speech.runtime.endpointing import Endpointer
from speech.runtime.feed import Feed


@dataclass(frozen=True)
class Cascade:
    options: TalkOptions
    chat: ChatChoice
    notes: NotesIndex | None
    earlier: Sequence[ContextItem]  # the turns of the call that this one continues
    clocked: bool
    realtime: bool  # the audio does not wait for the models
    smart_turn: bool
    find_voice: Callable[[str | None], Voice]  # for a change of voice during the call. Blocks

    @asynccontextmanager
    async def open(self, context: Context, commands: CommandQueue) -> AsyncIterator[Run]:
        """Load the models and read the prompt. Gives the function that runs the call."""
        options = self.options
        if options.transcriber is None:
            raise InputError("This conversation model cannot listen without a transcriber.")
        stt_spec = catalogue.find(options.transcriber, "transcribe")
        tts_spec = catalogue.find(options.synthesizer or "piper", "speak")
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            chat = await enter(open_chat(context, self.chat))
            if self.notes:
                chat = NotesChat(chat, self.notes)
            tts = TTSService(context, await enter(context.borrow(tts_spec, Synthesizer)), tts_spec)
            transcriber = await enter(context.borrow(stt_spec, Transcriber))
            llm = LLMService(context, chat, options.text_sampling)
            stt = STTService(context, transcriber, chat.language)
            analyzer = await _smart_turn(context, stack) if self.smart_turn else None
            endpointer = await context.work(Endpointer, min_speech=ONSET_SECONDS, min_pause=0)

            spawn = await enter(background_tasks(commands.arrived.set))
            realtime = self.clocked and self.realtime
            # Only a model that the app runs itself can read a turn's first words ahead.
            early = isinstance(self.chat, str)
            user = UserTurnController(
                context, endpointer, spawn, stt, analyzer, options.patience, realtime, early
            )
            task = PipelineTask(
                context,
                commands,
                user,
                stt,
                ResponseGenerator(llm, tts, spawn, commands.arrived.set),
                reduce(LLMContext.plus, self.earlier, LLMContext(chat.kept_characters)),
                ResponseConfig(options.persona),
                options.interruptible,
                self.find_voice,
            )
            await task.set_voice(options.voice, options.language)
            await chat.prefill(context, llm.messages(task.history, task.config))

            async def run(microphone: Feed) -> None:
                title = catalogue.find("cascade").title
                await context.emit(Ready(f"{title}: {stt_spec.title}, {chat.title}, {tts_spec.title}"))
                if (greeting := (options.greeting or "").strip()) and not self.earlier:
                    await task.respond(text=greeting)
                transport = ClockedTransport if self.clocked else UnclockedTransport
                await transport(task, microphone, spawn).run()

            yield run


class _TurnModel(Protocol):
    def probability(self, pcm: Pcm) -> float: ...


async def _smart_turn(context: Context, stack: AsyncExitStack) -> TurnAnalyzer | None:
    try:
        return (await stack.enter_async_context(context.borrow("turns", _TurnModel))).probability
    except AntiphonError as error:
        await context.emit(
            Notice(f"The end of a turn is judged without Smart Turn. {error}", "no_turn_model")
        )
        return None
