"""What the page's socket runs: one job, and the messages that show its events."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias

from speech.engine import Stream
from speech.errors import AntiphonError
from speech.events import Event, Words, text_of
from speech.jobs.request import Caller
from speech.library.documents.transcript import Transcript
from speech.library.visitors import Visitor
from speech.text import subtitles

Message: TypeAlias = dict[str, Any]  # JSON for the browser
View: TypeAlias = Callable[[Event], Iterable[Message]]


@dataclass(frozen=True)
class Session:
    """One run of a job, with what the browser can tell it and is told of it."""

    start: Callable[[Caller], Stream]  # a job with its request. Called again after a download is agreed to
    visitor: Visitor | None = None  # only for a ticket
    view: View = lambda event: ()  # messages beyond audio, progress, notices and errors. It must not block
    listens: bool = False  # the job takes the microphone
    channels: int = 1  # of that audio, interleaved
    # Handlers of the browser's further messages, by type. They run on the event loop, and must not block.
    commands: Mapping[str, Callable[[Stream, Message], None]] = field(default_factory=dict)
    details: Message = field(default_factory=dict)  # the fields of the message `accepted`
    result: Callable[[Any], Message] = lambda result: {}  # from the job's result, for the message `done`


def error_message(error: AntiphonError) -> Message:
    return {"type": "error", "code": error.code, "text": str(error)}


class LineView:
    """A transcript's lines. Those in a message replace the browser's from the index `first` on."""

    def __init__(self) -> None:
        self._builder = subtitles.LineBuilder()
        self._complete = 0

    def whole(self, transcript: Transcript) -> Message:
        """A stored transcript, as the first message. Later words continue it."""
        lines, self._builder.open = transcript.lines, [*transcript.open_line]
        self._complete = len(lines) - bool(self._builder.open)
        return _lines_message(0, lines, Words((), (), 0, transcript.language))

    def __call__(self, event: Event) -> Iterator[Message]:
        if not isinstance(event, Words):
            return
        complete = self._builder.add(event.final)
        changed = complete + subtitles.lines(self._builder.open) if event.final else []
        yield _lines_message(self._complete, changed, event)
        self._complete += len(complete)


def _lines_message(first: int, lines: Iterable[subtitles.Line], update: Words) -> Message:
    return {
        "type": "lines",
        "first": first,
        "lines": [asdict(line) for line in lines],
        "tentative": text_of(update.tentative),
        "heard": update.heard,
        "language": update.language,
    }
