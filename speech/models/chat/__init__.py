"""The cascade's chat model: a local one, or any server with OpenAI's API."""

from collections.abc import AsyncGenerator, Sequence
from typing import Literal, Protocol, TypedDict

from speech.models.options import Sampling
from speech.runtime.context import Context


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


class Chat(Protocol):
    language: str | None  # the only one that it speaks, if so

    async def read_ahead(self, context: Context, messages: Sequence[Message]) -> None:
        """These messages will probably be followed by one of the user's."""

    def reply(self, context: Context, messages: Sequence[Message], sampling: Sampling) -> AsyncGenerator[str]:
        """The answer to the last message, in pieces of any size."""
