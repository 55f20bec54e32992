"""The cascade's chat model: a local one, or any server with OpenAI's API."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, Protocol, TypedDict

from speech.commands import Role, Tool, ToolChoice
from speech.errors import ModelError
from speech.events import FunctionCall
from speech.models.options import Sampling
from speech.runtime.context import Context


class Message(TypedDict):
    role: Role | Literal["tool"]
    content: str
    tool_calls: NotRequired[list[dict[str, Any]]]
    tool_call_id: NotRequired[str]


@dataclass(frozen=True)
class Tools:
    functions: tuple[Tool, ...] = ()
    choice: ToolChoice = "auto"


NO_TOOLS = Tools()


class ChatServerError(ModelError):
    """The chat server cannot be reached, or gives no usable answer."""

    code = "chat_server"


class Chat(Protocol):
    language: str | None  # the only one that it speaks, if so
    calls_functions: bool
    kept_characters: int  # of the history, beyond which its oldest turns go

    async def prefill(self, context: Context, messages: Sequence[Message]) -> None:
        """Read these messages now, since the user's next one will probably follow them."""

    def reply(
        self, context: Context, messages: Sequence[Message], sampling: Sampling, tools: Tools = NO_TOOLS
    ) -> AsyncGenerator[str | FunctionCall]:
        """The answer to the last message, in deltas of any size, and then its function calls."""
