"""One HTTP request, from its limits to the end of its reply. Whatever it started ends with it."""

import asyncio
import json
import logging
import shutil
import tempfile
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from fastapi.sse import EventSourceResponse, format_sse_event
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from speech.audio import decode
from speech.engine import Engine, Stream
from speech.errors import AntiphonError
from speech.events import Event, Notice
from speech.jobs.request import Caller
from speech.runtime.context import Out
from speech.server.errors import RequestError, described, error_response, explained
from speech.server.gate import Gate
from speech.server.guard import visitor_of
from speech.server.tasks import in_thread, race
from speech.server.validation import Fields, checked

Item = TypeVar("Item")

MAX_JSON_BYTES = 32 * 2**20
MAX_FORM_BYTES = decode.MAX_BYTES + 2**20
MAX_FORM_FIELDS = 100
MAX_WARNINGS = 8  # in a header
SILENT_SECONDS = 120  # a client that neither sends nor reads for this long is gone

log = logging.getLogger(__name__)


class Exchange:
    """What a handler works with."""

    def __init__(self, engine: Engine, scope: Scope, receive: Receive, cleanup: AsyncExitStack) -> None:
        self.engine = engine
        self.request = Request(scope, self._receive_body)
        self.caller = Caller(visitor_of(self.request))
        self.voices = self.caller.visitor.voices
        self.cleanup = cleanup
        self.warnings: list[str] = []
        self._receive = receive
        self._limit = self._received = 0
        self._body_over = asyncio.Event()
        self._disconnected = False

    async def json(self, fields: type[Fields]) -> Fields:
        self._allow(MAX_JSON_BYTES)
        return await in_thread(checked, fields, await self.request.body())

    async def form(self, fields: type[Fields], file_field: str) -> tuple[Fields, UploadFile]:
        """A field named `x[]` becomes the list `x`, and an empty one counts as absent."""
        self._allow(MAX_FORM_BYTES)
        try:
            form = await self.cleanup.enter_async_context(
                self.request.form(max_files=1, max_fields=MAX_FORM_FIELDS)
            )
        except HTTPException as error:
            raise RequestError(f"The form cannot be read: {error.detail}") from error
        if not isinstance(upload := form.get(file_field), UploadFile):
            raise RequestError(f"Send the file as the field `{file_field}` of a form.", param=file_field)
        values = {
            name.removesuffix("[]"): form.getlist(name) if name.endswith("[]") else value
            for name, value in form.items()
            if value
        }
        return checked(fields, values), upload

    async def saved(self, content: BinaryIO, name: str = "") -> Path:
        """A file of this content, until the exchange ends. `name` is never a client's."""
        path = self._folder / name if name else self.temporary_path()
        with content, path.open("wb") as file:
            await in_thread(shutil.copyfileobj, content, file)
        return path

    async def audio(self, content: BinaryIO, label: str) -> decode.AudioFile:
        return await in_thread(decode.AudioFile, await self.saved(content), label)

    def temporary_path(self) -> Path:
        return self._folder / uuid.uuid4().hex

    async def events(self, stream: Stream) -> AsyncIterator[Event]:
        """The stream is cancelled when the exchange ends. Its notices are added to `warnings`."""
        async for event in self.cleanup.enter_context(stream):
            if isinstance(event, Notice) and event.text not in self.warnings:
                self.warnings.append(event.text)
            yield event

    async def result(self, stream: Stream[Out]) -> Out:
        async for _ in self.events(stream):
            pass
        return stream.result()

    def with_warnings(self, body: dict[str, Any]) -> dict[str, Any]:
        return {**body, "warnings": self.warnings} if self.warnings else body

    def headers(self, model: str = "") -> dict[str, str]:
        """The model that answers, and the warnings so far, for a body that has no place for them."""
        warnings = json.dumps([text[:400] for text in self.warnings[:MAX_WARNINGS]])
        return ({"x-model": model} if model else {}) | ({"x-warnings": warnings} if self.warnings else {})

    async def client_left(self) -> None:
        await self._body_over.wait()
        while not self._disconnected:
            self._disconnected = (await self._receive())["type"] == "http.disconnect"

    @cached_property
    def _folder(self) -> Path:
        folder = tempfile.TemporaryDirectory(prefix="antiphon-request-", ignore_cleanup_errors=True)
        return Path(self.cleanup.enter_context(folder))

    def _allow(self, limit: int) -> None:
        self._limit = limit
        declared = self.request.headers.get("content-length", "")
        self._check_size(int(declared) if declared.isdecimal() else 0)

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            limit = f"{self._limit // 2**30} GiB" if self._limit >= 2**30 else f"{self._limit // 2**20} MiB"
            raise RequestError(f"The request is larger than the limit of {limit}.", "too_large", 413)

    async def _receive_body(self) -> Message:
        try:
            message = await asyncio.wait_for(self._receive(), SILENT_SECONDS)
        except TimeoutError as error:
            raise RequestError("The request stopped before its end.", "timeout", 408) from error
        self._received += len(message.get("body", b""))
        self._check_size(self._received)
        self._disconnected = message["type"] == "http.disconnect"
        if not message.get("more_body"):
            self._body_over.set()
        return await _nothing_more() if self._disconnected else message


@dataclass(frozen=True)
class HttpEndpoint:
    gate: Gate
    handler: Callable[[Exchange], Awaitable[Response]]
    counted: bool = True  # among the open requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        replying = False

        async def send_in_time(message: Message) -> None:
            nonlocal replying
            replying = True
            try:
                await asyncio.wait_for(send(message), SILENT_SECONDS)
            except OSError as error:  # a timeout too
                raise AntiphonError("The client stopped reading.") from error

        async def reply(exchange: Exchange) -> None:
            with explained():
                response = await self.handler(exchange)
                await response(scope, _nothing_more, send_in_time)

        try:
            await self.gate.check_access(request := Request(scope))
            async with AsyncExitStack() as cleanup:
                if self.counted:
                    cleanup.enter_context(self.gate.counted(request))
                exchange = Exchange(self.gate.engine, scope, receive, cleanup)
                await race(reply(exchange), exchange.client_left())
        except AntiphonError as error:
            if replying:  # the dropped connection tells the client that it has only a part
                log.warning("A reply was broken off: %s", error)
            else:
                with suppress(OSError):
                    await error_response(error)(scope, receive, send)


async def _nothing_more() -> Message:
    """Waits to be cancelled: `client_left` alone listens for the end of the connection."""
    return await asyncio.Future[Message]()


async def prefetch_first(items: AsyncIterator[Item]) -> AsyncIterator[Item]:
    """The same items, once the first is there, so that an early failure still gets its status."""
    first = await anext(items)

    async def all_items() -> AsyncIterator[Item]:
        yield first
        async for item in items:
            yield item

    return all_items()


def event_stream(events: AsyncIterator[dict[str, Any]], failure: str, headers: Mapping[str, str]) -> Response:
    """Server-sent events. An error ends them with one of the type `failure`."""

    def framed(event: dict[str, Any]) -> bytes:
        return format_sse_event(event=event["type"], data_str=json.dumps(event))

    async def frames() -> AsyncIterator[bytes]:
        try:
            async for event in events:
                yield framed(event)
        except AntiphonError as error:
            yield framed({"type": failure, "error": described(error)})
            if failure != "error":  # LiveKit skips an event of another type, and would play the part as whole
                raise

    unbuffered = {"cache-control": "no-cache", "x-accel-buffering": "no"}
    return EventSourceResponse(frames(), headers={**headers, **unbuffered})
