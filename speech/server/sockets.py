"""The endpoint of every WebSocket, the page's and the API's, from its admission to its close."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from speech.engine import Engine
from speech.errors import AntiphonError, InputError
from speech.jobs.request import Caller
from speech.library.visitors import Guest
from speech.server.errors import RequestError, explained, status_of
from speech.server.gate import Gate
from speech.server.guard import POLICY_VIOLATION, visitor_of
from speech.server.tasks import race

NORMAL, SERVER_FAILED, TRY_LATER = 1000, 1011, 1013
MAX_REASON_BYTES = 123
SUBPROTOCOL = "realtime"  # a browser that offers OpenAI's drops the socket unless one is chosen
SEND_TIMEOUT_SECONDS = 30  # a client that reads nothing for this long is gone
ACCESS_CHECK_SECONDS = 1.0  # how soon a logout ends an open socket

log = logging.getLogger(__name__)


class ClientGoneError(Exception):
    """There is nobody left to tell."""


class Client:
    """What a handler works with."""

    def __init__(self, engine: Engine, socket: WebSocket) -> None:
        self.engine = engine
        self.query = socket.query_params
        self.caller = Caller(visitor_of(socket))
        self.public = self.caller.visitor.identity is not None
        self._socket = socket
        self._active_at = time.monotonic()

    async def receive(self) -> bytes | str:
        await asyncio.sleep(0)  # a flood must not hold the event loop
        if (message := await self._socket.receive())["type"] == "websocket.disconnect":
            raise ClientGoneError
        self._active_at = time.monotonic()
        return message.get("bytes") or message.get("text") or b""

    async def __aiter__(self) -> AsyncIterator[bytes | str]:
        """Its messages, until it leaves."""
        with suppress(ClientGoneError):
            while True:
                yield await self.receive()

    async def send(self, message: bytes | dict[str, Any]) -> None:
        try:
            async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
                if isinstance(message, bytes):
                    await self._socket.send_bytes(message)
                else:
                    await self._socket.send_text(json.dumps(message))
        except (TimeoutError, WebSocketDisconnect, RuntimeError) as error:  # the last: it has just closed
            raise ClientGoneError from error
        self._active_at = time.monotonic()

    async def fail_when_idle(self, seconds: float) -> None:
        while (left := self._active_at + seconds - time.monotonic()) > 0:
            await asyncio.sleep(left)
        raise InputError(f"This public app closes a socket after {seconds:g} s without a message.")


def json_object(message: bytes | str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(message), dict):
            return parsed
    raise RequestError("Each message must be JSON, and an object.", "invalid_json")


@dataclass(frozen=True)
class SocketEndpoint:
    """An error goes to `on_error`, and becomes the reason in the closing frame."""

    gate: Gate
    handler: Callable[[Client], Coroutine[Any, Any, None]]
    on_error: Callable[[Client, AntiphonError], Awaitable[None]] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        socket = WebSocket(scope, receive, send)
        try:
            await self.gate.check_access(socket)
        except RequestError:
            await socket.close(POLICY_VIOLATION)  # the client sees a 403
            return
        offered = map(str.strip, scope.get("subprotocols", ()))
        await socket.accept(SUBPROTOCOL if SUBPROTOCOL in offered else None)
        client, code, reason = Client(self.gate.engine, socket), NORMAL, ""
        try:
            with self.gate.counted(socket), explained(), suppress(ClientGoneError):
                await self._serve(client, socket)
        except AntiphonError as error:
            status = status_of(error)
            code = TRY_LATER if status == 429 else POLICY_VIOLATION if status < 500 else SERVER_FAILED
            reason = _shortened(str(error))
            if code == SERVER_FAILED:
                log.warning("%s ended: %s", scope["path"], error)
            if self.on_error:
                with suppress(ClientGoneError):
                    await self.on_error(client, error)
        with suppress(TimeoutError, WebSocketDisconnect, RuntimeError):
            await asyncio.wait_for(socket.close(code, reason), SEND_TIMEOUT_SECONDS)

    async def _serve(self, client: Client, socket: WebSocket) -> None:
        guest = client.caller.visitor
        idle = [client.fail_when_idle(guest.quota.limits.idle_seconds)] if isinstance(guest, Guest) else []
        await race(self.handler(client), self._fail_at_logout(socket), *idle)

    async def _fail_at_logout(self, socket: WebSocket) -> None:
        while True:
            await asyncio.sleep(ACCESS_CHECK_SECONDS)
            await self.gate.check_access(socket)


def _shortened(message: str) -> str:
    """What fits in a closing frame: of a long message, the cause at its start and the advice at its end."""
    first, *rest = message.split(". ")
    if rest and len(message) > MAX_REASON_BYTES:
        message = f"{first}. {rest[-1]}"
    return message.encode(errors="replace")[:MAX_REASON_BYTES].decode(errors="ignore")
