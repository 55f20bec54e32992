"""What OpenAI's two kinds of session share: the envelope of an event, and partial updates."""

import uuid
from typing import Any

from pydantic import BaseModel, Field, model_validator

from speech.errors import AntiphonError
from speech.models.options import TranscribeOptions
from speech.server.api.names import language_among, vocabulary_of
from speech.server.errors import described
from speech.server.sockets import Client
from speech.server.validation import Name

BUFFER = "input_audio_buffer"
TRANSCRIPTION = "conversation.item.input_audio_transcription"


class ClientFields(BaseModel):
    """A null means the default. Only for `turn_detection` does it mean none."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None or name == "turn_detection"}


class TranscriptionConfig(ClientFields):
    model: Name | None = None
    language: Name | None = None
    # Becomes `language`, so an update replaces either.
    languages: list[Name] = Field(default=[], exclude=True)
    prompt: str | None = None
    keywords: list[str] | None = None

    def model_post_init(self, context: Any) -> None:
        if self.languages:
            self.language = language_among(None, self.languages) or "auto"

    def options(self) -> TranscribeOptions:
        language = language_among(self.language, ())
        vocabulary = vocabulary_of(self.prompt, keywords=self.keywords or ())
        return TranscribeOptions(language=language, vocabulary=vocabulary)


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
