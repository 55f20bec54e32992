"""What the page's socket runs: one job, and the messages that show its events."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from speech.engine import Stream
from speech.errors import AntiphonError
from speech.events import Event
from speech.jobs.request import Caller

Message: TypeAlias = dict[str, Any]  # JSON for the browser
View: TypeAlias = Callable[[Event], Iterable[Message]]


@dataclass(frozen=True)
class Session:
    """One run of a job, with what the browser can tell it and is told of it."""

    start: Callable[[Caller], Stream]  # a job with its request. Called again after a download is agreed to
    view: View = lambda event: ()  # messages beyond audio, progress, notices and errors. It must not block
    listens: bool = False  # the job takes the microphone
    channels: int = 1  # of that audio, interleaved
    # Handlers of the browser's further messages, by type. They run on the event loop, and must not block.
    commands: Mapping[str, Callable[[Stream, Message], None]] = field(default_factory=dict)
    details: Message = field(default_factory=dict)  # the fields of the message `accepted`
    result: Callable[[Any], Message] = lambda result: {}  # from the job's result, for the message `done`


def error_message(error: AntiphonError) -> Message:
    return {"type": "error", "code": error.code, "text": str(error)}
