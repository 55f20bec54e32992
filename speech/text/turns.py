"""The two sides of a call as turns in time order, though their words arrive out of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile

from speech.events import Said

PAUSE_SECONDS = 1.5  # a longer pause starts a new turn


@dataclass
class Turn:
    id: int
    speaker: str  # "user", "agent", or "note" for a remark by the app
    text: str
    start: float
    end: float

    def __str__(self) -> str:
        return f"{self.speaker}: {' '.join(self.text.split())}"


class Turns:
    def __init__(self) -> None:
        self._turns: list[Turn] = []
        self._ids = count()
        self._latest: dict[str, Turn] = {}

    def add(self, said: Said) -> Turn:
        """The turn that these words continue or begin. Talking over someone does not split their turn."""
        turn = self._latest.get(said.speaker)
        other = self._latest.get("user" if said.speaker == "agent" else "agent")
        if (
            turn is None
            or said.start - turn.end > PAUSE_SECONDS
            or (other and turn.end <= other.start < said.start)
        ):
            turn = self._latest[said.speaker] = self.begin(said.speaker, "", said.start)
        turn.text = (turn.text + said.text).lstrip()
        turn.end = max(turn.end, said.end)
        return turn

    def __iter__(self) -> Iterator[Turn]:
        return iter(sorted(self._turns, key=lambda turn: turn.start))

    def take(self, ended_before: float) -> list[Turn]:
        """The first turns, as far as they are over. They are given only once."""
        self._turns.sort(key=lambda turn: turn.start)
        over = list(takewhile(lambda turn: turn.end < ended_before, self._turns))
        del self._turns[: len(over)]
        self._latest = {speaker: turn for speaker, turn in self._latest.items() if turn not in over}
        return over

    def begin(self, speaker: str, text: str, start: float) -> Turn:
        """A turn of its own."""
        self._turns.append(Turn(next(self._ids), speaker, text, start, start))
        return self._turns[-1]
