"""What OpenAI's two kinds of session share: the envelope of an event, and partial updates."""

import uuid
from typing import Any

from pydantic import BaseModel

from speech.errors import AntiphonError
from speech.server.errors import described
from speech.server.sockets import Client
from speech.server.validation import Name

BUFFER = "input_audio_buffer"
TRANSCRIPTION = "conversation.item.input_audio_transcription"


class Transcription(BaseModel):
    model: Name | None = None
    language: Name | None = None


class OpenAiDialect:
    def __init__(self, client: Client) -> None:
        self.id = new_id("sess")
        self._client = client

    async def send(self, kind: str, **fields: Any) -> None:
        await self._client.send({"type": kind, "event_id": new_id("event"), **fields})

    async def refuse(self, error: AntiphonError, event: dict[str, Any]) -> None:
        cause = event["event_id"] if isinstance(event.get("event_id"), str) else None
        await self.send("error", error={**described(error), "event_id": cause})


def new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"


def merged(old: Any, given: Any) -> Any:
    """JSON with an update: at any depth, a field that is left out keeps its value."""
    if not (isinstance(old, dict) and isinstance(given, dict)):
        return given
    return old | {name: merged(old.get(name), value) for name, value in given.items()}
