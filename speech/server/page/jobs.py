"""The jobs that the page can start. All of them start on one socket, which socket.py describes."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, Field
from starlette.routing import WebSocketRoute

from speech.engine import Engine
from speech.errors import AntiphonError, InputError
from speech.jobs.request import Request
from speech.models.spec import ModelSpec
from speech.runtime.context import CALL_RATE
from speech.server.gate import Gate
from speech.server.page.routes import PREFIX
from speech.server.page.session import Session, error_message
from speech.server.page.socket import SessionSocket
from speech.server.sockets import Client, ClientGoneError, SocketEndpoint, json_object
from speech.server.tasks import in_thread
from speech.server.validation import checked

HEARTBEAT_SECONDS = 1.0

Prepare = TypeVar("Prepare", bound=Callable[..., Session])
JOBS: dict[str, tuple[type[BaseModel], Callable[..., Session]]] = {}


class _Start(BaseModel):
    job: str = Field(max_length=100)
    options: dict[str, Any] = {}
    rate: int = Field(CALL_RATE, ge=8000, le=384_000)


def job(name: str) -> Callable[[Prepare], Prepare]:
    """For a function `(engine, visitor, options)`. It runs on a thread, and gets validated `options`."""

    def register(prepare: Prepare) -> Prepare:
        JOBS[name] = get_type_hints(prepare)["options"], prepare
        return prepare

    return register


def socket_route(engine: Engine) -> WebSocketRoute:
    return WebSocketRoute(f"{PREFIX}/socket", SocketEndpoint(Gate(engine), _serve, _refuse))


async def _serve(client: Client) -> None:
    start = checked(_Start, json_object(await client.receive()))
    if start.job not in JOBS:
        raise InputError(f"There is no job {start.job!r}. Reload the page.")
    fields, prepare = JOBS[start.job]
    options = checked(fields, start.options)
    beating = asyncio.create_task(_beat(client))
    try:
        session = await in_thread(prepare, client.engine, client.caller.visitor, options)
        await SessionSocket(client, session, start.rate).run()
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
