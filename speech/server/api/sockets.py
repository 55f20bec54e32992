"""One WebSocket, from its admission to its close."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from speech.engine import Engine
from speech.errors import AntiphonError, InputError
from speech.jobs.request import Caller
from speech.server.api.errors import explained, status_of
from speech.server.api.gate import Gate
from speech.server.api.tasks import race
from speech.server.guard import POLICY_VIOLATION, visitor_of
from speech.server.sending import SEND_TIMEOUT_SECONDS, ClientGoneError, deliver

NORMAL, SERVER_FAILED, TRY_LATER = 1000, 1011, 1013
MAX_REASON_BYTES = 123
SUBPROTOCOL = "realtime"  # a browser that offers OpenAI's drops the socket unless one is chosen

log = logging.getLogger(__name__)


class Client:
    """What a handler works with."""

    def __init__(self, engine: Engine, socket: WebSocket) -> None:
        self.engine = engine
        self.query = socket.query_params
        self.caller = Caller(visitor_of(socket))
        self._socket = socket
        self._active_at = time.monotonic()

    async def __aiter__(self) -> AsyncIterator[bytes | str]:
        """Its messages, until it leaves."""
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            self._active_at = time.monotonic()
            yield message.get("bytes") or message.get("text") or b""
            await asyncio.sleep(0)  # a flood must not hold the event loop

    async def send(self, message: bytes | dict[str, Any]) -> None:
        await deliver(self._socket, message)
        self._active_at = time.monotonic()

    async def fail_when_idle(self, seconds: float) -> None:
        while (left := self._active_at + seconds - time.monotonic()) > 0:
            await asyncio.sleep(left)
        raise InputError(f"This public app closes a socket after {seconds:g} s without a message.")


@dataclass(frozen=True)
class SocketEndpoint:
    """An error from the handler becomes the reason in the closing frame."""

    gate: Gate
    handler: Callable[[Client], Coroutine[Any, Any, None]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        socket = WebSocket(scope, receive, send)
        code, reason = NORMAL, ""
        try:
            await self.gate.check_access(socket)
            # Only an accepted socket can be told why it is closed. Before that, every refusal is a 403.
            offered = map(str.strip, scope.get("subprotocols", ()))
            await socket.accept(SUBPROTOCOL if SUBPROTOCOL in offered else None)
            with self.gate.counted(socket), explained(), suppress(ClientGoneError):
                await self._serve(Client(self.gate.engine, socket))
        except AntiphonError as error:
            status = status_of(error)
            code = TRY_LATER if status == 429 else POLICY_VIOLATION if status < 500 else SERVER_FAILED
            reason = _shortened(str(error))
            if code == SERVER_FAILED:
                log.warning("%s ended: %s", scope["path"], error)
        with suppress(TimeoutError, WebSocketDisconnect, RuntimeError):
            await asyncio.wait_for(socket.close(code, reason), SEND_TIMEOUT_SECONDS)

    async def _serve(self, client: Client) -> None:
        if limits := client.engine.limits:
            await race(self.handler(client), client.fail_when_idle(limits.idle_seconds))
        else:
            await self.handler(client)


def _shortened(message: str) -> str:
    """What fits in a closing frame: of a long message, the cause at its start and the advice at its end."""
    first, *rest = message.split(". ")
    if rest and len(message) > MAX_REASON_BYTES:
        message = f"{first}. {rest[-1]}"
    return message.encode(errors="replace")[:MAX_REASON_BYTES].decode(errors="ignore")
