"""What the page's socket runs: one engine stream, and what is kept of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from speech.engine import Stream
from speech.errors import AntiphonError, ConsentError
from speech.events import Event, Pcm, Progress

Message: TypeAlias = dict[str, Any]  # JSON for the browser


class Session(ABC):
    """A tab prepares one, with checked options, and the browser claims it by a ticket.

    Audio, progress, notices and errors reach the browser without the session's help. Its methods
    run on a thread of its own and may block, except for `hear`.
    """

    listens = False  # the stream takes the microphone
    completed = False  # the stream ran to its end: no cancel, failure or dropped socket

    @abstractmethod
    def start(self, consent: bool) -> Stream:
        """Called a second time if the user has to agree to a download first."""

    def hear(self, pcm: Pcm) -> None:  # noqa: B027
        """Note the microphone audio that the stream is about to get."""

    @abstractmethod
    def observe(self, event: Event) -> Iterable[Message]:
        """Note an event, and give any further messages for the browser."""

    @abstractmethod
    def finish(self) -> Message:
        """Save what there is, however the stream ended, and give the result for the browser."""

    def file(self, name: str) -> Path | None:
        """A download that the result has named."""
        return None

    def excerpt(self, start: float, end: float) -> bytes | None:
        """A WAV file of the input between two times."""
        return None


def progress_message(progress: Progress) -> Message:
    return {"type": "progress", "text": progress.text, "fraction": progress.fraction}


def error_message(error: AntiphonError) -> Message:
    return {"type": "error", "code": error.code, "text": str(error)}


def consent_message(error: ConsentError) -> Message:
    return {"type": "consent", "text": error.situation}
