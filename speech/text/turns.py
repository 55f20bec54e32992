"""The two sides of a call as turns in time order, though their words arrive out of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile

from speech.events import Passage, Said

PAUSE_SECONDS = 1.5  # a longer pause starts a new turn


@dataclass
class Turn:
    id: int
    speaker: str  # "user", "agent", or "note" for a remark by the app
    text: str
    start: float = 0.0
    end: float = 0.0
    sources: tuple[Passage, ...] = ()

    def __str__(self) -> str:
        return f"{self.speaker}: {' '.join(self.text.split())}"


class Turns:
    def __init__(self) -> None:
        self._turns: list[Turn] = []
        self._ids = count()
        self._latest: dict[str, Turn] = {}  # by `Said.turn`, or by speaker for words without one

    def add(self, said: Said) -> Turn:
        """The turn that these words continue or begin. Talking over someone does not split their turn."""
        turn = self._latest.get(key := said.turn or said.speaker)
        if turn is None or (not said.turn and self._is_over(turn, said.start)):
            turn = self._latest[key] = self.begin(said.speaker, "", said.start)
        turn.text = (turn.text + said.text).lstrip()
        turn.end = max(turn.end, said.end)
        turn.sources = tuple(dict.fromkeys((*turn.sources, *said.sources)))
        return turn

    def _is_over(self, turn: Turn, now: float) -> bool:
        other = self._latest.get("user" if turn.speaker == "agent" else "agent")
        return now - turn.end > PAUSE_SECONDS or bool(other and turn.end <= other.start < now)

    def __iter__(self) -> Iterator[Turn]:
        return iter(sorted(self._turns, key=lambda turn: turn.start))

    def take(self, ended_before: float) -> list[Turn]:
        """The first turns, as far as they are over. They are given only once."""
        self._turns.sort(key=lambda turn: turn.start)
        over = list(takewhile(lambda turn: turn.end < ended_before, self._turns))
        del self._turns[: len(over)]
        self._latest = {key: turn for key, turn in self._latest.items() if turn not in over}
        return over

    def begin(self, speaker: str, text: str, start: float, sources: tuple[Passage, ...] = ()) -> Turn:
        """A turn of its own."""
        self._turns.append(Turn(next(self._ids), speaker, text, start, start, sources))
        return self._turns[-1]
