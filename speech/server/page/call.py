"""A call from the page, recorded in stereo: the user on the left, the agent on the right."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict

import numpy as np

from speech.engine import Engine, Stream
from speech.events import Audio, Event, Notice, Said
from speech.library.history import History
from speech.models.options import TalkOptions
from speech.runtime.context import CALL_RATE
from speech.server.page.kept import KeptSession
from speech.server.page.session import Message
from speech.text.turns import Turns


class Call(KeptSession):
    listens = True
    kind = "call"
    sample_rate = CALL_RATE
    channels = 2

    def __init__(
        self, engine: Engine, model: str, options: TalkOptions, history: History, settings: Message
    ) -> None:
        super().__init__(history, settings)
        self._engine = engine
        self._model = model
        self._options = options
        self._turns = Turns()
        self._user = self._agent = np.zeros(0, np.float32)  # what is not recorded yet
        self._seconds = 0.0

    def start(self, consent: bool) -> Stream:
        return self._engine.talk(self._options, self._model, consent=consent)

    def observe(self, event: Event) -> Iterator[Message]:
        match event:
            case Audio(pcm):
                self._agent = np.concatenate([self._agent, pcm])
                self._seconds += len(pcm) / CALL_RATE
                self._record()
            case Said() if event.text:
                yield {"type": "turn", **asdict(self._turns.add(event))}
            case Notice(text, code="prompt_restored"):
                yield {"type": "turn", **asdict(self._turns.note(text, self._seconds))}

    def finish(self) -> Message:
        with suppress(OSError):  # closing the tape raises it again, and frees the disk
            self._record(last=True)
        return super().finish()

    def documents(self) -> tuple[str, Mapping[str, str]]:
        text = self._turns.text()
        return text, {"transcript.txt": text}

    def _record(self, *, last: bool = False) -> None:
        """Write as far as both sides have come. Either may be ahead."""
        sides = np.concatenate([self._user, *self.take_heard()]), self._agent
        samples = (max if last else min)(map(len, sides))
        self._user, self._agent = (side[samples:] for side in sides)
        if samples:
            self.record(np.stack([np.pad(side, (0, samples))[:samples] for side in sides], axis=1))
