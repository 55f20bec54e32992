"""The stages around a model that listens and speaks at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from speech.events import Notice, Refused
from speech.models.catalogue import ModelSpec
from speech.models.contracts import Conversation
from speech.models.options import TalkOptions
from speech.pipeline import Run
from speech.runtime.commands import CommandQueue
from speech.runtime.context import Context


@dataclass(frozen=True)
class Duplex:
    spec: ModelSpec
    options: TalkOptions

    @asynccontextmanager
    async def open(self, context: Context, commands: CommandQueue) -> AsyncIterator[Run]:
        async with context.borrow(self.spec, Conversation) as model, asyncio.TaskGroup() as tasks:
            refusing = tasks.create_task(self._refuse(context, commands))
            yield lambda microphone: model.converse(context, microphone, self.options)
            refusing.cancel()

    async def _refuse(self, context: Context, commands: CommandQueue) -> None:
        text = (
            f"{self.spec.title} only listens and speaks: it takes no typed turns, manual turn ends, "
            "functions or changes during a call. Choose the model `cascade` for those."
        )
        command = await commands.get()
        await context.emit(Notice(text, "no_commands"))
        while True:
            await context.emit(Refused(command, text, "no_commands"))
            command = await commands.get()
