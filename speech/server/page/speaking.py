"""What the Speak tab's player runs: a whole text, or one sentence of an earlier take."""

import tempfile
import time
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

from speech.audio.decode import AudioFile
from speech.audio.encode import AudioWriter, write_speech
from speech.engine import Engine, Stream
from speech.engine.narration import Line, plan
from speech.events import Audio, Event, Ready, Spoken
from speech.library.history import HistoryEntry
from speech.library.visitors import Visitor
from speech.models.options import Reference
from speech.server.page.session import Message, Session
from speech.server.page.takes import Order, Sentence, Take, between


class _Recorded(Session):
    """Writes the speech to a scratch file as it comes, so that memory stays flat."""

    def __init__(self, engine: Engine, visitor: Visitor, order: Order, script: list[Line]) -> None:
        self._engine = engine
        self._history = visitor.history
        self._order = order
        self._options = order.options()
        self._script = script
        self._spoken: list[Spoken] = []
        self._scratch = ExitStack()
        self._writer: AudioWriter | None = None
        self._ready = self._first_audio = self._last_piece = 0.0

    def start(self, consent: bool) -> Stream:
        return self._engine.speak(self._script, self._options, self._order.model, consent)

    def observe(self, event: Event) -> Iterable[Message]:
        match event:
            case Ready():
                self._ready = time.monotonic()
            case Audio(pcm, sample_rate):
                if self._writer is None:
                    self._first_audio = time.monotonic()
                    folder = self._scratch.enter_context(tempfile.TemporaryDirectory(prefix="antiphon-"))
                    self._audio = Path(folder) / "speech.wav"
                    self._writer = AudioWriter(self._audio, sample_rate, synthetic=True)
                self._writer.write(pcm)
            case Spoken():
                self._last_piece = time.monotonic()
                self._spoken.append(event)
        return ()

    def finish(self) -> Message:
        with self._scratch:
            if self._writer:
                self._writer.close()
            saved = self._save() if self._writer and self._spoken else None
        self._script = []  # the session outlives its voices' clips
        return {"entry": saved and saved.id}

    @abstractmethod
    def _save(self) -> HistoryEntry | None: ...


class Speech(_Recorded):
    """A stopped one keeps what was spoken so far."""

    def __init__(self, engine: Engine, visitor: Visitor, order: Order) -> None:
        order = order if order.seed is not None else order.with_fresh_seed()
        script, self._names = order.script(visitor.voices)
        super().__init__(engine, visitor, order, script)

    def _save(self) -> HistoryEntry:
        pieces = plan(self._script, self._order.entry, self._options).pieces
        sentences = [
            Sentence(spoken.text, self._names[piece.voice], spoken.start, spoken.end)
            for piece, spoken in zip(pieces, self._spoken, strict=False)
        ]
        notes = {
            "timing": f"{sentences[-1].end:.1f} s of speech in {self._last_piece - self._ready:.1f} s, "
            f"first audio after {self._first_audio - self._ready:.2f} s"
        }
        if self._order.model == "piper" and any(isinstance(piece.voice, Reference) for piece in pieces):
            notes["likeness"] = "approximate voice match"
        if len(sentences) < len(pieces):
            notes["stopped"] = f"after {len(sentences):,} of {len(pieces):,} sentences"
        self._names = {}
        return Take.save(self._history, self._order, sentences, self._audio, **notes)


class Remake(_Recorded):
    """Speaks one sentence again, perhaps reworded, and saves a new take with the rest as it was."""

    def __init__(self, engine: Engine, visitor: Visitor, take: Take, index: int, text: str) -> None:
        self._take, self._index = take, index
        old = take.sentences[index]
        voice = take.invented_voice() if take.is_invented(old) else visitor.voices.resolve(old.voice)
        super().__init__(engine, visitor, take.order.with_fresh_seed(), [Line(text, voice)])

    def _save(self) -> HistoryEntry | None:
        if not self.completed:
            return None
        take, index = self._take, self._index
        old, whole, new = take.sentences[index], AudioFile(take.audio), AudioFile(self._audio)
        spliced = self._audio.with_stem("spliced")
        parts = (between(whole, 0, old.start), between(new, 0, self._spoken[-1].end), between(whole, old.end))
        write_speech(spliced, whole.sample_rate, chain(*parts))

        shift = old.start + self._spoken[-1].end - old.end
        sentences = [
            *take.sentences[:index],
            *(Sentence(s.text, old.voice, old.start + s.start, old.start + s.end) for s in self._spoken),
            *(replace(s, start=s.start + shift, end=s.end + shift) for s in take.sentences[index + 1 :]),
        ]
        notes = {**take.saved.settings, "timing": None}
        seed = "" if self._order.seed is None else f" (seed {self._order.seed})"
        notes[f"sentence {index + 1} remade"] = " ".join(spoken.text for spoken in self._spoken) + seed
        return Take.save(self._history, take.order, sentences, spliced, **notes)
