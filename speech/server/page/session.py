"""What the page's socket runs: one job, and the messages that show its events."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

from speech.engine import Stream
from speech.errors import AntiphonError
from speech.events import Event, Said, Words, text_of
from speech.jobs.request import Caller
from speech.library.visitors import Visitor
from speech.text import subtitles
from speech.text.turns import Turns

Message: TypeAlias = dict[str, Any]  # JSON for the browser
View: TypeAlias = Callable[[Event], Iterable[Message]]


@dataclass(frozen=True)
class Session:
    """A tab prepares one, and the browser claims it by a ticket."""

    start: Callable[[Caller], Stream]  # a job with its request. Called again after a download is agreed to
    visitor: Visitor
    view: View = lambda event: ()  # messages beyond audio, progress, notices and errors
    listens: bool = False  # the job takes the microphone


def error_message(error: AntiphonError) -> Message:
    return {"type": "error", "code": error.code, "text": str(error)}


class TurnView:
    """A call's turns. Each is sent again as it grows."""

    def __init__(self) -> None:
        self._turns = Turns()

    def __call__(self, event: Event) -> Iterator[Message]:
        if isinstance(event, Said) and event.text:
            yield {"type": "turn", **asdict(self._turns.add(event))}


class LineView:
    """A transcript's lines. Those in a message replace the browser's from the index `first` on."""

    def __init__(self) -> None:
        self._builder = subtitles.LineBuilder()
        self._complete = 0

    def __call__(self, event: Event) -> Iterator[Message]:
        if not isinstance(event, Words):
            return
        complete = self._builder.add(event.final)
        changed = complete + subtitles.lines(self._builder.open) if event.final else []
        yield {
            "type": "lines",
            "first": self._complete,
            "lines": [asdict(line) for line in changed],
            "tentative": text_of(event.tentative),
            "heard": event.heard,
            "language": event.language,
        }
        self._complete += len(complete)
