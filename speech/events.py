"""What a stream tells its caller. Times are seconds from the start of the stream."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from speech.commands import Command

Pcm: TypeAlias = NDArray[np.float32]  # mono, nominally within -1..1
Speaker: TypeAlias = Literal["user", "agent"]
ResponseStatus: TypeAlias = Literal["completed", "cancelled", "failed"]


@dataclass(frozen=True)
class Word:
    text: str  # with its leading space, if its language has one
    start: float
    end: float
    speaker: str | None = None  # a name or a label such as "Speaker 1", if speakers were asked for
    channel: int = 0  # 1 for the second of two people who were recorded on a channel each
    confidence: float | None = None  # from 0 to 1, if the model gives one


def text_of(words: Iterable[Word]) -> str:
    return "".join(word.text for word in words)


@dataclass(frozen=True)
class Ready:
    """The model is loaded and prompted. A live caller starts to send audio now."""

    model: str  # its title, to show to the user


@dataclass(frozen=True)
class Progress:
    text: str
    fraction: float | None = None

    @property
    def stage(self) -> tuple[str, int]:
        """Changes with each task and each tenth of its way, which is often enough for a log."""
        return self.text.partition(":")[0], int((self.fraction or 0) * 10)


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, and that does not end the stream."""

    text: str
    code: str  # for programs: "too_slow", "no_speech", "prompt_too_long", ...
    warning: bool = True


@dataclass(frozen=True)
class Resolved:
    """The cause of the notices with this code has passed."""

    code: str


@dataclass(frozen=True)
class Passage:
    """A paragraph of an agent's notes."""

    note: str  # the document's name
    heading: str  # in an FAQ, the question that the text answers
    text: str


@dataclass(frozen=True)
class Audio:
    pcm: Pcm
    sample_rate: int


@dataclass(frozen=True)
class Words:
    """`final` extends the transcript for good. `tentative` replaces all earlier tentative words."""

    final: tuple[Word, ...]
    tentative: tuple[Word, ...]
    heard: float  # how much of the input has been worked through
    language: str | None = None
    skipped: float = 0  # seconds just before `heard` that were dropped to keep up


@dataclass(frozen=True)
class Said:
    """More of one side of a conversation. The two sides may arrive out of time order."""

    speaker: Speaker
    text: str  # with its leading space, like a word
    start: float
    end: float
    turn: str = ""  # the id of its turn or response, in a call that has turns
    sources: tuple[Passage, ...] = ()  # that an answer rests on, or that match the user's words


@dataclass(frozen=True)
class Tokens:
    """One frame of a full-duplex call as its model saw it. The call can be continued from these."""

    ids: tuple[int, ...]


@dataclass(frozen=True)
class Spoken:
    """One piece of a text has been spoken: all its audio came before this event."""

    text: str
    start: float
    end: float
    voice: str | None = None  # the id of its preset or saved voice
    typed: str | None = None  # "$5", where `text` has "five dollars"
    chapter: int = 0
    heard: str | None = None  # its transcript, if it has been checked
    differs: bool = False  # from that transcript


@dataclass(frozen=True)
class Stored:
    """From now on the work is written to this entry of the history."""

    entry: str


@dataclass(frozen=True)
class SpeechStarted:
    item: str  # the id that the user's turn will have
    start: float


@dataclass(frozen=True)
class SpeechStopped:
    """The user's turn is over. It is committed next, unless it was a backchannel or has been cleared."""

    item: str
    end: float


@dataclass(frozen=True)
class TurnCommitted:
    item: str
    text: str  # empty if no words were heard, and then it is not answered


@dataclass(frozen=True)
class ResponseBegan:
    """All audio of the agent lies between this and its `ResponseEnded`."""

    response: str


@dataclass(frozen=True)
class ResponseText:
    """In an unclocked call, the words of the `Audio` that comes next. A clocked one has `Said`."""

    response: str
    text: str  # with its leading space


@dataclass(frozen=True)
class FunctionCall:
    """The chat model asks for a `FunctionResult`. It comes after the words of its response."""

    call: str
    name: str
    arguments: str  # JSON, as the chat model wrote it


@dataclass(frozen=True)
class ResponseEnded:
    response: str
    status: ResponseStatus
    text: str  # as much as went out
    error: str = ""
    sources: tuple[Passage, ...] = ()


@dataclass(frozen=True)
class Truncated:
    response: str
    text: str  # what is left of it


@dataclass(frozen=True)
class CommandAck:
    command: Command


@dataclass(frozen=True)
class Refused:
    """The command changed nothing, and the call goes on."""

    command: Command
    text: str
    code: str


TurnEvent: TypeAlias = SpeechStarted | SpeechStopped | TurnCommitted
ResponseEvent: TypeAlias = ResponseBegan | ResponseText | FunctionCall | ResponseEnded | Truncated
CallEvent: TypeAlias = TurnEvent | ResponseEvent | CommandAck | Refused
Event: TypeAlias = (
    CallEvent | Ready | Progress | Notice | Resolved | Audio | Words | Said | Tokens | Spoken | Stored
)
