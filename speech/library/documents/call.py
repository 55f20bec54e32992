"""A call: both sides' turns. Its recording has the user on the left and the agent on the right.

Its journal has `said` (more words of one side), `turn` (a whole one), `notes` (their `ids`) and `tokens`.
"""

import base64
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from speech.events import Passage, Said
from speech.library.documents import Kind, Record
from speech.library.storage import typed
from speech.text.turns import Turn, Turns

_TOKEN = np.dtype("<u2")


@dataclass(frozen=True)
class Call:
    turns: tuple[Turn, ...] = ()
    notes: tuple[str, ...] = ()  # the ids of the stored notes that it answered from
    # [frames, ids]: what a full-duplex model saw, from which the call can be continued
    tokens: NDArray[np.uint16] | None = field(default=None, compare=False, repr=False)

    kind: ClassVar[Kind] = "call"
    formats: ClassVar[tuple[str, ...]] = ("txt",)
    empty: ClassVar[bool] = False  # even without words it has its recording

    @classmethod
    def replay(cls, journal: Iterable[Record]) -> Self:
        turns, notes = Turns(), list[str]()
        tokens: list[NDArray[np.uint16]] = []
        for record in journal:
            sources = tuple(typed(Passage(**source)) for source in record.get("sources", ()))
            match record:
                case {"type": "said", **said}:
                    turns.add(replace(typed(Said(**said)), sources=sources))
                case {"type": "turn", **fields}:
                    turn = typed(Turn(0, **fields))
                    turns.begin(turn.speaker, turn.text, turn.start, sources)
                case {"type": "notes", "ids": [*ids]}:
                    notes = [str(note_id) for note_id in ids]
                case {"type": "tokens", "width": width, "ids": ids}:
                    rows = np.frombuffer(base64.b64decode(ids, validate=True), _TOKEN)
                    tokens.append(rows.reshape(-1, tokens[0].shape[1] if tokens else width))
        return cls(tuple(turns), tuple(notes), np.concatenate(tokens) if tokens else None)

    @staticmethod
    def journal_of_format_1(folder: Path) -> Iterator[Record]:
        """That format kept no times."""
        for line in (folder / "transcript.txt").read_text("utf-8").splitlines():
            speaker, _, text = line.partition(": ")
            yield turn_record(Turn(0, speaker, text))

    @property
    def text(self) -> str:
        return "".join(f"{turn}\n" for turn in self.turns)

    def export(self, format: str) -> str:
        return self.text

    def opening_records(self, notes: Sequence[str]) -> Iterator[Record]:
        """The first records of a call that continues this one, and has these notes."""
        if notes:
            yield {"type": "notes", "ids": list(notes)}
        yield from map(turn_record, self.turns)
        if self.tokens is not None:
            yield tokens_record(self.tokens)


def said_record(said: Said) -> Record:
    return {"type": "said", **{name: value for name, value in asdict(said).items() if value not in ("", ())}}


def turn_record(turn: Turn) -> Record:
    """A turn with no place in the recording."""
    sources = {"sources": [asdict(source) for source in turn.sources]} if turn.sources else {}
    return {"type": "turn", "speaker": turn.speaker, "text": turn.text.strip(), "start": 0.0, **sources}


def tokens_record(frames: Sequence[Sequence[int]] | NDArray[np.uint16]) -> Record:
    ids = np.asarray(frames, _TOKEN)
    return {"type": "tokens", "width": ids.shape[1], "ids": base64.b64encode(ids.tobytes()).decode()}
