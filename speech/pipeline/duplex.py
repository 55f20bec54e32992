"""The stages around a model that listens and speaks at once.

Such a model takes only audio, and writes only its own words. So typed turns are spoken into the user's
channel, and a transcriber writes the user's side.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from speech import commands
from speech.errors import AntiphonError
from speech.events import CommandAck, Notice, Pcm, Refused
from speech.models.contracts import Conversation
from speech.models.options import TalkOptions
from speech.models.spec import ModelSpec
from speech.notes import NotesIndex
from speech.pipeline import Run
from speech.pipeline.typed_turns import TypedTurns
from speech.pipeline.user_transcript import UserTranscript
from speech.pipeline.user_turns import new_item
from speech.runtime.commands import CommandQueue
from speech.runtime.context import Context
from speech.runtime.feed import Feed


@dataclass(frozen=True)
class Duplex:
    spec: ModelSpec
    options: TalkOptions
    notes: NotesIndex | None
    tap: Callable[[Pcm], None]  # gets the user's channel as the model hears it

    @asynccontextmanager
    async def open(self, context: Context, queue: CommandQueue) -> AsyncIterator[Run]:
        """Load the model. Gives the function that runs the call."""
        async with context.borrow(self.spec, Conversation) as model:
            yield partial(self._run, context, model, queue)

    async def _run(
        self, context: Context, model: Conversation, queue: CommandQueue, microphone: Feed
    ) -> None:
        transcriber = self.options.transcriber if "transcriber" in self.spec.options else None
        transcript = UserTranscript(context, transcriber, self.notes, microphone)
        typed = TypedTurns(context, microphone, greets=self.options.earlier_tokens is None)

        async def mix(pcm: Pcm) -> Pcm:
            self.tap(pcm := typed.mixed_into(pcm))
            return pcm

        async def transcribe_and_mix(pcm: Pcm) -> Pcm:
            mixed = await mix(pcm)
            await transcript.hear(pcm)
            return mixed

        microphone.process_with(transcribe_and_mix)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(transcript.run())
                applying = tasks.create_task(self._apply_commands(context, queue, typed, transcript))
                ticking = tasks.create_task(typed.keep_time())
                await model.converse(context, microphone, self.options)
                applying.cancel()
                ticking.cancel()
                transcript.end()
        finally:  # audio that the model has not read belongs in the recording too
            microphone.process_with(mix)
            await microphone.read(microphone.backlog)

    async def _apply_commands(
        self, context: Context, queue: CommandQueue, typed: TypedTurns, transcript: UserTranscript
    ) -> None:
        refusal = (
            f"{self.spec.title} only listens and speaks: it takes no manual turn ends, functions or changes "
            "during a call. Choose the turn-based call (cascade) for those."
        )
        warned = False
        while True:
            match command := await queue.get():
                case commands.TypedTurn(text) | commands.AddItem("user", text) if text.strip():
                    try:
                        start, end = await typed.speak(text)
                    except AntiphonError as error:
                        await context.emit(
                            Refused(command, f"The turn cannot be spoken. {error}", error.code)
                        )
                        continue
                    await context.emit(CommandAck(command))
                    item = command.item if isinstance(command, commands.AddItem) else ""
                    await transcript.write(f" {text.strip()}", start, end, item or new_item())
                case _ if command == commands.Respond():  # the model answers when it chooses to
                    await context.emit(CommandAck(command))
                case _:
                    if not warned:
                        warned = True
                        await context.emit(Notice(refusal, "no_commands"))
                    await context.emit(Refused(command, refusal, "no_commands"))
