"""A call: both sides' turns. Its recording has the user on the left and the agent on the right."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar, Self

from speech.events import Said
from speech.library.documents import Kind, Record
from speech.text.turns import Turn, Turns


@dataclass(frozen=True)
class Call:
    turns: tuple[Turn, ...]

    kind: ClassVar[Kind] = "call"
    formats: ClassVar[tuple[str, ...]] = ("txt",)
    empty: ClassVar[bool] = False  # even without words it has its recording

    @classmethod
    def replay(cls, journal: Iterable[Record]) -> Self:
        turns = Turns()
        for record in journal:
            match record:
                case {"type": "said", **said}:
                    turns.add(Said(**said))
                case {"type": "turn", **turn}:
                    turns.begin(**turn)
        return cls(tuple(turns))

    @staticmethod
    def journal_of_format_1(folder: Path) -> Iterator[Record]:
        """That format kept no times."""
        for line in (folder / "transcript.txt").read_text("utf-8").splitlines():
            speaker, _, text = line.partition(": ")
            yield {"type": "turn", "speaker": speaker, "text": text, "start": 0.0}

    @property
    def text(self) -> str:
        return "".join(f"{turn}\n" for turn in self.turns)

    def export(self, format: str) -> str:
        return self.text


def said_record(said: Said) -> Record:
    return {"type": "said", **asdict(said)}


def turn_record(turn: Turn) -> Record:
    """A turn with no place in the recording."""
    return {"type": "turn", "speaker": turn.speaker, "text": turn.text.strip(), "start": 0.0}
