"""One WebSocket, from its admission to its close."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from speech.engine import Engine
from speech.errors import AntiphonError
from speech.jobs.request import Caller
from speech.server.api.errors import explained, status_of
from speech.server.api.gate import Gate
from speech.server.guard import POLICY_VIOLATION, visitor_of
from speech.server.sending import SEND_TIMEOUT_SECONDS, ClientGoneError, deliver

NORMAL, SERVER_FAILED, TRY_LATER = 1000, 1011, 1013
MAX_REASON_BYTES = 123

log = logging.getLogger(__name__)


class Client:
    """What a handler works with."""

    def __init__(self, engine: Engine, socket: WebSocket) -> None:
        self.engine = engine
        self.query = socket.query_params
        self.caller = Caller(visitor_of(socket))
        self._socket = socket

    async def __aiter__(self) -> AsyncIterator[bytes | str]:
        """Its messages, until it leaves."""
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            yield message.get("bytes") or message.get("text") or b""
            await asyncio.sleep(0)  # a flood must not hold the event loop

    async def send(self, message: bytes | dict[str, Any]) -> None:
        await deliver(self._socket, message)


@dataclass(frozen=True)
class SocketEndpoint:
    """An error from the handler becomes the reason in the closing frame."""

    engine: Engine
    gate: Gate
    handler: Callable[[Client], Awaitable[None]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        socket = WebSocket(scope, receive, send)
        code, reason = NORMAL, ""
        try:
            async with self.gate.admit(socket):
                await socket.accept()
                with explained(), suppress(ClientGoneError):
                    await self.handler(Client(self.engine, socket))
        except AntiphonError as error:
            status = status_of(error)
            code = TRY_LATER if status == 429 else POLICY_VIOLATION if status < 500 else SERVER_FAILED
            reason = _shortened(str(error))
            if code == SERVER_FAILED:
                log.warning("%s ended: %s", scope["path"], error)
        with suppress(TimeoutError, WebSocketDisconnect, RuntimeError):
            await asyncio.wait_for(socket.close(code, reason), SEND_TIMEOUT_SECONDS)


def _shortened(message: str) -> str:
    """What fits in a closing frame: of a long message, the cause at its start and the advice at its end."""
    first, *rest = message.split(". ")
    if rest and len(message) > MAX_REASON_BYTES:
        message = f"{first}. {rest[-1]}"
    return message.encode(errors="replace")[:MAX_REASON_BYTES].decode(errors="ignore")
