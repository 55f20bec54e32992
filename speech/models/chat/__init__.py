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

    async def prefill(self, context: Context, messages: Sequence[Message]) -> None:
        """Read these messages now, since the user's next one will probably follow them."""

    def reply(self, context: Context, messages: Sequence[Message], sampling: Sampling) -> AsyncGenerator[str]:
        """The answer to the last message, in deltas of any size."""
