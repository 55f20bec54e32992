"""A transcript's lines as the browser gets them: while they are written, and once they are stored."""

from collections.abc import Iterable, Iterator, Sequence

from speech.events import Event, Word, Words, text_of
from speech.library.documents.transcript import Transcript
from speech.server.page.session import Message
from speech.text.subtitles import Line, LineBuilder

DOUBTFUL = 0.6  # the confidence under which a word is marked for review


def line_fields(words: Sequence[Word]) -> Message:
    """`doubts` has the start and end in `text` of each doubtful word, and its time."""
    line, doubts, position = Line.of(words), [], 0
    for word in words:
        if (start := line.text.find(text := word.text.strip(), position)) >= 0:
            position = start + len(text)
            if text and word.confidence is not None and word.confidence < DOUBTFUL:
                doubts.append([start, position, word.start])
    return vars(line) | ({"doubts": doubts} if doubts else {})


class LineView:
    """The lines in a message replace the browser's from the index `first` on."""

    def __init__(self) -> None:
        self._builder = LineBuilder()
        self._complete = 0

    def whole(self, transcript: Transcript) -> Message:
        """A stored transcript, as the first message. Later words continue it."""
        lines, self._builder.open = transcript.lines, [*transcript.open_line]
        self._complete = len(lines) - bool(self._builder.open)
        return _message(0, lines, Words((), (), 0, transcript.language))

    def __call__(self, event: Event) -> Iterator[Message]:
        if not isinstance(event, Words):
            return
        complete = self._builder.add(event.final)
        changed = [*complete, Line.of(self._builder.open)] if event.final and self._builder.open else complete
        yield _message(self._complete, changed, event)
        self._complete += len(complete)


def _message(first: int, lines: Iterable[Line], update: Words) -> Message:
    return {
        "type": "lines",
        "first": first,
        "lines": [*map(vars, lines)],
        "tentative": text_of(update.tentative),
        "heard": update.heard,
        "language": update.language,
    }
