"""The cascade as a `Conversation`. It has no weights of its own: each call borrows its parts."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from speech.errors import InputError
from speech.events import Ready
from speech.models import catalogue
from speech.models.cascade.call import ADVICE, Call
from speech.models.cascade.ear import Ear
from speech.models.cascade.history import History
from speech.models.cascade.reply import Responder
from speech.models.chat import Chat
from speech.models.chat.remote import RemoteChat
from speech.models.options import SpeakOptions, TalkOptions
from speech.runtime.call import CallClock
from speech.runtime.context import Context
from speech.runtime.feed import Feed

if TYPE_CHECKING:
    from speech.layers.placement import Placement


async def load(context: Context, folder: Path, placement: Placement) -> Cascade:
    return Cascade()


class Cascade:
    async def converse(self, context: Context, microphone: Feed, options: TalkOptions) -> None:
        if options.transcriber is None:
            raise InputError("The cascade cannot listen without a transcriber.")
        listens = catalogue.find(options.transcriber, "transcribe")
        thinks = catalogue.find("smollm2")
        speaks = catalogue.find(options.synthesizer, "speak")
        async with AsyncExitStack() as parts:
            synthesizer = await parts.enter_async_context(context.borrow(speaks.name))
            transcriber = await parts.enter_async_context(context.borrow(listens.name))
            chat: Chat
            if options.chat:
                chat = RemoteChat(options.chat)
            else:
                chat = (await parts.enter_async_context(context.borrow(thinks.name))).chat()
            speech = SpeakOptions(voice=options.voice)
            responder = Responder(context, transcriber, chat, synthesizer, options.text_sampling, speech)
            await responder.check_voice(keep_it=options.voice is None and not speaks.presets)
            history = History(options.persona)
            await chat.read_ahead(context, history.messages)
            ear = await context.work(Ear)

            titles = (listens.title, options.chat.model if options.chat else thinks.title, speaks.title)
            await context.emit(Ready(f"Cascade: {', '.join(titles)}"))
            async with asyncio.TaskGroup() as tasks:
                call = Call(context, tasks, CallClock(context, microphone, ADVICE), ear, responder, history)
                await call.run(interruptible=options.interruptible)
