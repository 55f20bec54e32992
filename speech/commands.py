"""What a caller tells a running call, through `Stream.command`.

A command takes effect after the audio that was sent before it. Each gets one `CommandAck` or one `Refused`,
in order, and before the events that it causes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Role: TypeAlias = Literal["system", "user", "assistant"]
Tool: TypeAlias = Mapping[str, Any]  # a function's `name`, `description` and JSON Schema `parameters`
ToolChoice: TypeAlias = str  # "auto", "none", "required", or a function's name


@dataclass(frozen=True)
class TypedTurn:
    """The user's turn as text. It ends the answer in progress, and is answered unless it only says stop."""

    text: str


@dataclass(frozen=True)
class Commit:
    """The audio since the last turn or `Clear` is the user's turn."""

    respond: bool = False  # answer it, if it holds words


@dataclass(frozen=True)
class Clear:
    """Drop the audio that is not committed."""


@dataclass(frozen=True)
class Respond:
    """Answer now. A field that is set takes the place of the call's own, for this response."""

    instructions: str | None = None
    tools: tuple[Tool, ...] | None = None
    tool_choice: ToolChoice | None = None
    speaks: bool | None = None
    max_tokens: int | None = None
    text: str = ""  # is said in place of the chat model's answer


@dataclass(frozen=True)
class Cancel:
    """End the response in progress."""


@dataclass(frozen=True)
class Truncate:
    """Only so much of a response's audio was heard. One that is still in progress is cancelled."""

    response: str
    seconds: float


@dataclass(frozen=True)
class AddItem:
    """A message for the chat history, which is not answered."""

    role: Role
    text: str
    item: str = ""  # an id for `RemoveItem`
    after: str | None = None  # the item that it follows; by default the last. "root" puts it first


@dataclass(frozen=True)
class AddCall:
    """A function call for the chat history, as if the chat model had made it."""

    call: str
    name: str
    arguments: str
    after: str | None = None  # as in `AddItem`


@dataclass(frozen=True)
class RemoveItem:
    item: str  # of an `AddItem`, a turn or a response. That of a function call removes its whole response


@dataclass(frozen=True)
class FunctionResult:
    """What a `FunctionCall` gave. It is answered only after a `Respond`."""

    call: str
    output: str


@dataclass(frozen=True)
class Update:
    """Change the call from its next response on. A field that is None stays as it is."""

    instructions: str | None = None
    voice: str | None = None  # a preset or a saved voice. Empty for the default
    language: str | None = None  # empty for the default
    tools: tuple[Tool, ...] | None = None
    tool_choice: ToolChoice | None = None
    speaks: bool | None = None  # False gives text alone
    vocabulary: str | None = None  # names and terms for the transcriber. Empty for none
    speed: float | None = None  # of the voice
    max_tokens: int | None = None  # of a response. 0 sets no limit
    detects_turns: bool | None = None  # False leaves the end of a turn to `Commit`
    responds: bool | None = None  # False leaves the answer to a detected turn to `Respond`
    interruptible: bool | None = None
    patience: float | None = None


Command: TypeAlias = (
    TypedTurn
    | Commit
    | Clear
    | Respond
    | Cancel
    | Truncate
    | AddItem
    | AddCall
    | RemoveItem
    | FunctionResult
    | Update
)
