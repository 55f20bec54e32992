"""A transcription from the page, of the microphone or of a file."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict

import soundfile

from speech.audio.clip import AudioSource
from speech.audio.resample import Resampler
from speech.engine import Engine, Stream
from speech.events import Event, Pcm, Word, Words, text_of
from speech.library.history import History
from speech.models.options import TranscribeOptions
from speech.runtime.context import CALL_RATE
from speech.server.page.kept import RECORDING, KeptSession
from speech.server.page.session import Message
from speech.text import subtitles

MAX_EXCERPT_SECONDS = 60


class Transcription(KeptSession):
    """A file is recorded too, as it is decoded: a browser can play few of the containers that we read."""

    kind = "transcript"
    sample_rate = 16_000
    channels = 1

    def __init__(
        self,
        engine: Engine,
        model: str,
        options: TranscribeOptions,
        source: AudioSource | None,
        history: History,
        settings: Message,
    ) -> None:
        super().__init__(history, settings)
        self.listens = source is None
        self._engine = engine
        self._model = model
        self._options = options
        self._source = source and _Overheard(source, self.hear)
        self._resample = Resampler(source.sample_rate if source else CALL_RATE, self.sample_rate)
        self._words: list[Word] = []
        self._language = options.language
        self._builder = subtitles.LineBuilder()
        self._complete_lines = 0

    def start(self, consent: bool) -> Stream:
        return self._engine.transcribe(self._options, self._model, self._source, consent=consent)

    def observe(self, event: Event) -> Iterator[Message]:
        self._record_heard()
        if not isinstance(event, Words):
            return
        self._words += event.final
        self._language = event.language or self._language
        complete = self._builder.add(event.final)
        changed = complete + subtitles.lines(self._builder.open) if event.final else []
        yield {
            "type": "lines",
            "first": self._complete_lines,
            "lines": [asdict(line) for line in changed],
            "tentative": text_of(event.tentative),
            "heard": event.heard,
            "language": self._language,
        }
        self._complete_lines += len(complete)

    def finish(self) -> Message:
        with suppress(OSError):  # closing the tape raises it again, and frees the disk
            self._record_heard()
        result = super().finish()
        self._words.clear()  # the session outlives its stream, to serve its files
        return result

    def documents(self) -> tuple[str, Mapping[str, str]] | None:
        if not self._words:
            return None
        files = {
            f"transcript.{suffix}": subtitles.write_transcript(self._words, suffix, self._language)
            for suffix in subtitles.FORMATS
        }
        return files["transcript.txt"], files

    def excerpt(self, start: float, end: float) -> bytes | None:
        if (path := self.file(RECORDING)) is None:
            return None
        seconds = min(max(end - start, 0), MAX_EXCERPT_SECONDS)
        try:
            with soundfile.SoundFile(path) as recording:
                recording.seek(int(min(start * self.sample_rate, recording.frames)))
                samples = recording.read(round(seconds * self.sample_rate), "int16")
        except soundfile.LibsndfileError:
            return None
        wav = io.BytesIO()
        soundfile.write(wav, samples, self.sample_rate, format="WAV")
        return wav.getvalue()

    def _record_heard(self) -> None:
        for pcm in self.take_heard():
            self.record(self._resample(pcm))


class _Overheard:
    """An `AudioSource` that tells a listener what is read from it."""

    def __init__(self, source: AudioSource, hear: Callable[[Pcm], None]) -> None:
        self.sample_rate = source.sample_rate
        self.duration = source.duration
        self.warnings = source.warnings
        self._source = source
        self._hear = hear

    def __iter__(self) -> Iterator[Pcm]:
        for pcm in self._source:
            self._hear(pcm)
            yield pcm
