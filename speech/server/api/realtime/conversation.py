"""OpenAI's speech-to-speech session: each client event becomes audio or a command for one call."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from speech import commands
from speech.audio.resample import Resampler
from speech.commands import Command
from speech.engine import Stream
from speech.errors import AntiphonError
from speech.events import CommandAck, Ready, Refused
from speech.jobs.talk import TalkRequest, talk
from speech.models.catalogue import CATALOGUE
from speech.models.spec import ModelSpec
from speech.runtime.context import CALL_RATE
from speech.server.api.names import listed_chat
from speech.server.api.realtime import settings
from speech.server.api.realtime.duplex import DuplexTurns
from speech.server.api.realtime.items import ROOT, Item
from speech.server.api.realtime.openai import BUFFER, OpenAiDialect
from speech.server.api.realtime.report import CallReporter
from speech.server.api.realtime.utterances import appended_bytes, unknown_event
from speech.server.errors import RequestError
from speech.server.sockets import Client
from speech.server.tasks import in_thread
from speech.server.validation import checked

# OpenAI's codes for the call's refusals. Clients tell by them which errors are harmless.
CODES = {
    "empty": "input_audio_buffer_commit_empty",
    "responding": "conversation_already_has_active_response",
    "not_responding": "response_cancel_not_active",
}
DUPLICATE_ITEM = "item_create_duplicate_item_id"
NO_CHANGE = commands.Update()  # holds an event's place among the commands


@dataclass(frozen=True)
class _Pending:
    """A client event whose command the call has not answered yet."""

    event: dict[str, Any]
    then: Callable[[], Awaitable[None]] | None
    items: Mapping[str, Item | None]  # those that it will add, and with None those that it will delete


class ConversationDialect(OpenAiDialect):
    def __init__(self, client: Client, model: str | None) -> None:
        super().__init__(client)
        self._asked = settings.SessionConfig(model=model)  # with the updates that are still pending
        self._chat = listed_chat(client.query.get("chat_model"))
        self._report = CallReporter(self.send, self._asked)
        self._pending: deque[_Pending] = deque()
        self._request: TalkRequest | None = None
        self._stream: Stream | None = None
        self._started: asyncio.Future[Stream] = asyncio.Future()
        self._resampler = Resampler(self._asked.audio.input.format.sample_rate, CALL_RATE)
        self._rate = self._asked.audio.input.format.sample_rate  # the resampler's
        self._greeted = self._ready = False

    def session(self) -> dict[str, Any]:
        model = {"model": self._request.model} if self._request else {}
        return {"id": self.id, "object": "realtime.session", **self._report.session.described(), **model}

    def abandon(self) -> None:
        if self._stream:
            self._stream.cancel()
        self._stream = None

    async def work(self) -> None:
        """Passes on the call's events. A call that fails ends the socket."""
        stream, turns = await self._started, DuplexTurns()
        try:
            async for event in stream:
                if self._stream is None:
                    break
                self._ready |= isinstance(event, Ready)
                if isinstance(event, CommandAck | Refused):
                    await self._answer(self._pending.popleft(), event)
                    continue
                for told in [event] if self._turn_based else turns(event):
                    await self._report.tell(told)
        except AntiphonError as error:
            await self.refuse(error, {})
            raise
        if self._stream is None:  # the socket has become a transcription
            await asyncio.Future()

    async def handle(self, event: dict[str, Any]) -> None:
        order = partial(self._order, event)
        match event.get("type"):
            case "session.update":
                await self._update(self._asked.updated(event), event)
            case "input_audio_buffer.append":
                await self._append(appended_bytes(event))
            case "input_audio_buffer.commit":
                self._flush()
                await order(commands.Commit())
            case "input_audio_buffer.clear":
                self._flush()
                await order(commands.Clear(), partial(self.send, f"{BUFFER}.cleared"))
            case "response.create":
                options = checked(settings.CreateResponse, event).response or settings.ResponseOptions()
                await order(commands.Respond(**options.command_fields()), partial(self._responds, options))
            case "response.cancel":
                response = self._report.response
                if event.get("response_id") not in (None, response and response.id):
                    raise _refusal("That response is not in progress.", "not_responding")
                await order(commands.Cancel(), self._cancels)
            case "conversation.item.create":
                await self._create(checked(settings.CreateItem, event), event)
            case "conversation.item.retrieve":
                await order(NO_CHANGE, partial(self._retrieve, checked(settings.AboutItem, event).item_id))
            case "conversation.item.delete":
                item_id = checked(settings.AboutItem, event).item_id
                own_id = self._report.items.own_id(self._expected(item_id) or {"id": item_id})
                await order(commands.RemoveItem(own_id), partial(self._delete, item_id), {item_id: None})
            case "conversation.item.truncate":
                await self._truncate(checked(settings.TruncateItem, event), event)
            case _:
                raise unknown_event(event)

    @property
    def _spec(self) -> ModelSpec | None:
        return CATALOGUE[self._request.model] if self._request and self._request.model else None

    @property
    def _turn_based(self) -> bool:
        return bool(self._spec and self._spec.turn_based)

    async def _update(self, session: settings.SessionConfig, event: dict[str, Any]) -> None:
        """Begins the call of a model that takes commands. Any other waits for the first input."""
        running = self._spec if self._stream else None
        request = await session.request(self._client.engine, self._client.caller.visitor, running)
        spec = running or CATALOGUE[str(request.model)]
        if not spec.turn_based and (session.needs_commands or (running and request != self._request)):
            raise _only_speaks(spec)
        self._asked, self._request = session, request
        if not self._turn_based:
            for name in session.turn_based_fields:
                self._report.warn(f"{spec.title} has no setting for {name}, so that is ignored.")
            await self._updated(session, event)
            return
        await self._order(event, session.command(request), partial(self._updated, session, event))
        if (greeting := (request.greeting or "").strip()) and not self._greeted:
            self._greeted = True
            await self._order({}, commands.Respond(text=greeting))

    async def _updated(self, session: settings.SessionConfig, event: dict[str, Any]) -> None:
        self._report.session = session
        if event:
            await self.send("session.updated", session=self.session())

    async def _call(self) -> Stream:
        if self._request is None:
            await self._update(self._asked, {})
        if self._stream is None:
            assert self._request
            # The greeting is a command, so that it follows the session's formats and `session.updated`.
            request = replace(self._request, greeting=None, chat=self._chat)
            self._stream = talk(self._client.engine, request, self._client.caller)
            self._started.set_result(self._stream)
        return self._stream

    async def _order(
        self,
        event: dict[str, Any],
        command: Command,
        then: Callable[[], Awaitable[None]] | None = None,
        items: Mapping[str, Item | None] | None = None,
    ) -> None:
        """`then` runs once the call has acknowledged it, and before the events that follow from that."""
        if self._request is None:
            await self._update(self._asked, {})
        if self._turn_based or _is_typed_turn(command):
            self._pending.append(_Pending(event, then, items or {}))
            (await self._call()).command(command)
        elif command is NO_CHANGE and then:
            await then()
        elif self._spec:
            raise _only_speaks(self._spec)

    async def _answer(self, pending: _Pending, answer: CommandAck | Refused) -> None:
        try:
            if isinstance(answer, Refused) and not _forgotten(answer):
                if isinstance(answer.command, commands.Update):
                    self._asked = self._report.session
                raise _refusal(answer.text, answer.code)
            if pending.then:
                await pending.then()
        except RequestError as error:
            await self.refuse(error, pending.event)

    async def _append(self, data: bytes) -> None:
        format = self._asked.audio.input.format
        if format.sample_rate != self._rate:
            self._flush()
        pcm = await in_thread(lambda: self._resampler(format.decode(data)))
        room = (await self._call()).send(pcm)
        if self._ready:  # a socket that waited for a download would answer no pings
            await room

    def _flush(self) -> None:
        if self._stream and len(tail := self._resampler.flush()):
            self._stream.send(tail)
        self._rate = self._asked.audio.input.format.sample_rate
        self._resampler = Resampler(self._rate, CALL_RATE)

    async def _responds(self, options: settings.ResponseOptions) -> None:
        self._report.next_response = options

    async def _cancels(self) -> None:
        self._report.cancelled_by_client = True

    def _expected(self, item_id: str) -> Item | None:
        """The item as it will be once the pending events have taken effect."""
        changes = (pending.items for pending in reversed(self._pending) if item_id in pending.items)
        return next((items[item_id] for items in changes), self._report.items.get(item_id))

    def _place(self, previous_id: str | None) -> str | None:
        """The `after` of a command that adds an item."""
        if previous_id is None or previous_id == ROOT:
            return previous_id
        if (previous := self._expected(previous_id)) is None:
            raise RequestError(f"The conversation has no item {previous_id!r}.", param="previous_item_id")
        # The call has no item yet for a response that is in progress.
        if previous_id == self._report.items.last and not any(pending.items for pending in self._pending):
            return None
        return self._report.items.own_id(previous)

    async def _create(self, asked: settings.CreateItem, event: dict[str, Any]) -> None:
        item, fields = asked.item, asked.item.model_dump(exclude_none=True)
        if self._expected(item.id):
            raise RequestError(f"The conversation already has an item {item.id!r}.", DUPLICATE_ITEM)
        after, own_id = self._place(asked.previous_item_id), self._report.items.own_id(fields)
        match item:
            case settings.MessageItem():
                command: Command = commands.AddItem(item.role, item.text, own_id, after)
            case settings.FunctionCallItem():
                command = commands.AddCall(own_id, item.name, item.arguments, after)
            case settings.FunctionOutputItem():
                command = commands.FunctionResult(own_id, item.output)
        await self._order(
            event, command, partial(self._report.add, fields, asked.previous_item_id), {item.id: fields}
        )

    async def _retrieve(self, item_id: str) -> None:
        item = self._report.items.find(item_id, "item_retrieve_invalid_item_id")
        await self.send("conversation.item.retrieved", item=item)

    async def _delete(self, item_id: str) -> None:
        if self._report.items.find(item_id, "item_delete_invalid_item_id")["status"] == "in_progress":
            raise RequestError("That item is in progress. Cancel its response first.", CODES["responding"])
        self._report.items.remove(item_id)
        await self.send("conversation.item.deleted", item_id=item_id)

    async def _truncate(self, asked: settings.TruncateItem, event: dict[str, Any]) -> None:
        async def truncated() -> None:
            await self._cancels()
            await self.send("conversation.item.truncated", content_index=0, **asked.model_dump())

        item = self._report.items.find(asked.item_id, "item_truncate_invalid_item_id")
        if item.get("role") != "assistant" or any(part["type"] != "output_audio" for part in item["content"]):
            raise RequestError("Only the assistant's audio can be truncated.", "unsupported_content_type")
        await self._order(event, commands.Truncate(asked.item_id, asked.audio_end_ms / 1000), truncated)


def _refusal(text: str, code: str) -> RequestError:
    """LiveKit passes over a needless cancel only if the message begins as OpenAI's does."""
    prefix = "Cancellation failed: " if code == "not_responding" else ""
    return RequestError(prefix + text, CODES.get(code, code))


def _is_typed_turn(command: Command) -> bool:
    """A full-duplex model hears the user's text spoken, and answers by itself."""
    return command == commands.Respond() or (isinstance(command, commands.AddItem) and command.role == "user")


def _forgotten(refusal: Refused) -> bool:
    """The chat history drops old items by itself, which leaves nothing to cut or to remove."""
    return refusal.code == "unknown_item" and isinstance(
        refusal.command, commands.Truncate | commands.RemoveItem
    )


def _only_speaks(spec: ModelSpec) -> RequestError:
    return RequestError(
        f"{spec.title} only listens and speaks: it takes no text but the user's, no functions or manual "
        "turns, and no changes once the call has begun. Connect with ?model=cascade for those.",
        "unsupported_by_model",
    )
