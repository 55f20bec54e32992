"""Sessions that listen, and leave their recording and their text in the history."""

import tempfile
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path

from speech.audio.encode import AudioWriter
from speech.events import Pcm
from speech.library.history import History, HistoryEntry, Kind
from speech.server.page.session import Message, Session

RECORDING = "audio.wav"


class Tape:
    """A recording that grows on disk, so that a long one costs no memory."""

    def __init__(self, sample_rate: int, channels: int) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="antiphon-tape-", ignore_cleanup_errors=True)
        self.path = Path(self._folder.name) / RECORDING
        self.writer = AudioWriter(self.path, sample_rate, channels)

    def discard(self) -> None:
        self._folder.cleanup()


class KeptSession(Session):
    kind: Kind
    sample_rate: int  # of the recording
    channels: int

    def __init__(self, history: History, settings: Message) -> None:
        self._history = history
        self._settings = settings
        self._heard: deque[Pcm] = deque()  # on its way to the session's thread
        self._tape: Tape | None = None
        self._entry: HistoryEntry | None = None

    @abstractmethod
    def documents(self) -> tuple[str, Mapping[str, str]] | None:
        """The text, and the files that go with it by name, unless there is nothing worth keeping."""

    def hear(self, pcm: Pcm) -> None:
        self._heard.append(pcm)

    def take_heard(self) -> Iterator[Pcm]:
        while self._heard:
            yield self._heard.popleft()

    def record(self, pcm: Pcm) -> None:
        self._tape = self._tape or Tape(self.sample_rate, self.channels)
        self._tape.writer.write(pcm)

    def finish(self) -> Message:
        if self._tape is None:
            return {}
        try:
            self._tape.writer.close()
            if (documents := self.documents()) is None:
                return {}
            text, files = documents
            self._entry = self._history.add(
                self.kind, text, self._settings, {RECORDING: self._tape.path, **files}
            )
            return {"entry": self._entry.id}
        finally:
            self._tape.discard()
            self._tape = None

    def file(self, name: str) -> Path | None:
        if self._entry:
            return self._entry.files.get(name)
        return self._tape.path if self._tape and name == RECORDING else None
