"""`/v1/realtime`: live transcription over JSON frames, in vLLM's dialect or OpenAI's."""

import json
import time
from typing import Any

from speech.errors import AntiphonError
from speech.server.api.errors import RequestError
from speech.server.api.realtime.openai import OpenAiDialect
from speech.server.api.realtime.utterances import UtteranceQueue
from speech.server.api.realtime.vllm import VllmDialect
from speech.server.api.sockets import Client
from speech.server.api.tasks import race


async def serve(client: Client) -> None:
    queue = UtteranceQueue()
    await race(_read(client, queue), queue.work())


async def _read(client: Client, queue: UtteranceQueue) -> None:
    """The first `session.update` decides the dialect, so the greeting has the fields of both."""
    openai, vllm = OpenAiDialect(client, queue), VllmDialect(client, queue)
    await openai.send("session.created", id=openai.id, created=int(time.time()), session=openai.session())
    dialect: OpenAiDialect | VllmDialect = openai if {"intent", "model"} & client.query.keys() else vllm
    decided = False
    async for frame in client:
        event: dict[str, Any] = {}
        try:
            event = _parse(frame)
            if not decided and event.get("type") == "session.update" and {"session", "model"} & event.keys():
                dialect, decided = openai if "session" in event else vllm, True
            await dialect.handle(event)
        except AntiphonError as error:
            await dialect.refuse(error, event)


def _parse(frame: bytes | str) -> dict[str, Any]:
    try:
        event = json.loads(frame)
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise RequestError("Each message must be a JSON object with a `type`.", "invalid_json")
    return event
