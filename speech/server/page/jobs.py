"""The jobs that the page can start. All of them start on one socket, which socket.py describes."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field
from starlette.routing import WebSocketRoute

from speech.engine import Engine
from speech.errors import AntiphonError, InputError
from speech.jobs.request import Request
from speech.library.visitors import Visitor
from speech.models.catalogue import ModelSpec
from speech.runtime.context import CALL_RATE
from speech.server.gate import Gate
from speech.server.page.routes import PREFIX
from speech.server.page.session import Session, error_message
from speech.server.page.socket import SessionSocket
from speech.server.sockets import Client, ClientGoneError, SocketEndpoint
from speech.server.tasks import in_thread
from speech.server.validation import checked

HEARTBEAT_SECONDS = 1.0

Fields = TypeVar("Fields", bound=BaseModel)


class _Start(BaseModel):
    job: str = Field(max_length=100)
    options: dict[str, Any] = {}
    rate: int = Field(CALL_RATE, ge=8000, le=384_000)


class Jobs:
    def __init__(self, engine: Engine) -> None:
        self.route = WebSocketRoute(f"{PREFIX}/socket", SocketEndpoint(Gate(engine), self._serve, _refuse))
        self._jobs: dict[str, tuple[type[BaseModel], Callable[..., Session]]] = {}
        self._running: set[SessionSocket] = set()

    def add(
        self, name: str, options: type[Fields], prepare: Callable[[Engine, Visitor, Fields], Session]
    ) -> None:
        """`prepare` gets the checked options. It runs on a thread, and may block."""
        self._jobs[name] = options, prepare

    def cancel_writer_of(self, entry_id: str) -> None:
        """From any thread. A session whose connection has dropped may not have noticed yet."""
        for socket in self._running.copy():
            if socket.entry == entry_id:
                socket.cancel()

    async def _serve(self, client: Client) -> None:
        start = checked(_Start, await client.receive_json())
        if start.job not in self._jobs:
            raise InputError(f"There is no job {start.job!r}. Reload the page.")
        fields, prepare = self._jobs[start.job]
        options = checked(fields, start.options)
        beating = asyncio.create_task(_beat(client))
        try:
            session = await in_thread(prepare, client.engine, client.caller.visitor, options)
            self._running.add(socket := SessionSocket(client, session, start.rate))
            try:
                await socket.run()
            finally:
                self._running.remove(socket)
        finally:
            beating.cancel()


async def _beat(client: Client) -> None:
    """Lets the browser tell a quiet job from a stalled connection."""
    with suppress(ClientGoneError):
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            await client.send({"type": "alive"})


async def _refuse(client: Client, error: AntiphonError) -> None:
    if error.code != "invalid_api_key":  # the closing code tells the browser that its login has ended
        await client.send(error_message(error))
        await client.send({"type": "done", "completed": False, "result": {}})


def request_fields(engine: Engine, request: type[Request], options: BaseModel) -> dict[str, Any]:
    """The request's `model`, `voice` and declared options, from the values of a tab's form. Blocks.

    An empty control leaves its field at the default, unless that is a text. A hidden one is left out.
    """
    declared = request.declared()
    fields = {
        name: value
        for name, value in options.model_dump(include={*declared, "voice"}, exclude_none=True).items()
        if value != "" or (name in declared and declared[name].default)
    }
    model = chosen_model(engine, request, getattr(options, "model", None))
    return {"model": model.name, **request.supported_options(model, fields)}


def chosen_model(engine: Engine, request: type[Request], name: str | None) -> ModelSpec:
    """A remembered model that is no longer offered gives way to the default."""
    with suppress(InputError):
        return engine.choose(request.job, name)
    return engine.default(request.job)


def uploaded_file(path: str) -> Path:
    """A file that Gradio's upload route has stored. The browser can name no other."""
    uploads = Path(os.environ.get("GRADIO_TEMP_DIR") or Path(tempfile.gettempdir()) / "gradio").resolve()
    with suppress(OSError, ValueError):
        if (file := Path(path).resolve()).is_relative_to(uploads) and file.is_file():
            return file
    raise InputError("The app no longer has this file. Drop it in again.")
