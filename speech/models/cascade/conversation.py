"""The cascade as a `Conversation`. It has no weights of its own: each call borrows its parts."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speech.errors import AntiphonError, InputError
from speech.events import Notice, Pcm, Ready
from speech.models import catalogue
from speech.models.cascade.delivery import Clocked, Unclocked
from speech.models.cascade.dialogue import Dialogue
from speech.models.cascade.history import ChatHistory, Item
from speech.models.cascade.listener import ONSET_SECONDS, Listener, Spawn
from speech.models.cascade.reply import Brief, Responder
from speech.models.chat import Chat
from speech.models.chat.local import SmolLm
from speech.models.chat.remote import RemoteChat
from speech.models.contracts import Synthesizer, Transcriber
from speech.models.options import TalkOptions
from speech.models.smart_turn.network import SmartTurn
from speech.runtime.context import Context
from speech.runtime.endpointing import Endpointer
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
            if remote := options.chat and RemoteChat(options.chat):
                await remote.check()
            synthesizer = await parts.enter_async_context(context.borrow(speaks.name, Synthesizer))
            transcriber = await parts.enter_async_context(context.borrow(listens.name, Transcriber))
            chat: Chat = remote or (await parts.enter_async_context(context.borrow(thinks, SmolLm))).chat()
            judge = await _smart_turn(context, parts) if options.smart_turn else None

            responder = Responder(context, transcriber, chat, synthesizer, speaks, options.text_sampling)
            await responder.choose(options.voice, options.language)
            earlier = (Item(role, text) for role, text in options.earlier)
            history = reduce(ChatHistory.plus, earlier, ChatHistory(chat.kept_characters))
            brief = Brief(options.persona)
            await chat.prefill(context, responder.messages(history, brief))
            endpointer = await context.work(Endpointer, min_speech=ONSET_SECONDS, min_pause=0)

            titles = (listens.title, options.chat.model if options.chat else thinks.title, speaks.title)
            await context.emit(Ready(f"Cascade: {', '.join(titles)}"))
            spawn = await parts.enter_async_context(_background(options.commands.arrived))
            listener = Listener(context, endpointer, spawn, responder.transcribe, judge, options.patience)
            dialogue = Dialogue(
                context, options, spawn, listener, responder, history, brief, options.interruptible
            )
            if (greeting := (options.greeting or "").strip()) and not options.earlier:
                await dialogue.respond(text=greeting)
            await (Clocked if options.clocked else Unclocked)(dialogue, microphone).run()


async def _smart_turn(context: Context, parts: AsyncExitStack) -> Callable[[Pcm], float] | None:
    try:
        return (await parts.enter_async_context(context.borrow("turns", SmartTurn))).probability
    except AntiphonError as error:
        await context.emit(
            Notice(f"The end of a turn is judged without Smart Turn. {error}", "no_turn_model")
        )
        return None


@asynccontextmanager
async def _background(changed: asyncio.Event) -> AsyncIterator[Spawn]:
    """Starts tasks that end with the block, fail it if they fail, and set `changed` when they are done."""
    running: set[asyncio.Task[Any]] = set()

    def spawn(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        running.add(task := tasks.create_task(work))
        task.add_done_callback(running.discard)
        task.add_done_callback(lambda _: changed.set())
        return task

    async with asyncio.TaskGroup() as tasks:
        yield spawn
        for task in running:
            task.cancel()
