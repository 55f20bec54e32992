"""The chat model of calls and minutes: one that the app runs, or any server with OpenAI's API."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, Protocol, TypeAlias, TypedDict

from speech.commands import Role, Tool, ToolChoice
from speech.errors import ModelError
from speech.events import FunctionCall, Passage
from speech.models.options import ChatEndpoint, Sampling
from speech.runtime.context import Context

ChatChoice: TypeAlias = ChatEndpoint | str  # a server, or a name in the catalogue or on Hugging Face

# The parameters from which a model is trusted. SmolLM2 360M invents deadlines, and the 1.7B answers "yes"
# where a passage says no.
SUMMARISES_FROM = 1e9  # to write minutes, which are checked against the transcript
PARAPHRASES_FROM = 3e9  # to answer from notes in its own words, which nothing checks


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
    title: str
    parameters: float  # how far it is trusted follows from its size. A server's counts as infinite
    on_this_machine: bool  # what it is sent stays here, and is not billed
    language: str | None  # the only one that it speaks, if so
    calls_functions: bool
    kept_characters: int  # of the history, beyond which its oldest turns go

    async def prefill(self, context: Context, messages: Sequence[Message]) -> None:
        """Read these messages ahead of `reply`. A last one of the user's is taken to be unfinished."""

    def reply(
        self, context: Context, messages: Sequence[Message], sampling: Sampling, tools: Tools = NO_TOOLS
    ) -> AsyncGenerator[str | FunctionCall | Passage]:
        """The answer to the last message: its sources, its text in deltas, and then its function calls."""
