"""The app's three jobs for Python programs. Notices become warnings, and progress goes to the log."""

import logging
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self, TypeAlias

from speech.audio.clip import AudioSource, Clip
from speech.audio.decode import AudioFile
from speech.audio.encode import write_speech
from speech.audio.resample import Resampler
from speech.engine import Engine, ModelSettings, Settings, Stream
from speech.errors import InputError
from speech.events import Audio, Event, Notice, Progress, Ready, Said, Word, Words, text_of
from speech.library.reference import prepare_reference
from speech.library.visitors import owner
from speech.models import catalogue
from speech.models.options import (
    DEFAULT_PERSONA,
    Reference,
    SpeakOptions,
    TalkOptions,
    TranscribeOptions,
    Voice,
)
from speech.runtime.context import CALL_RATE
from speech.text.subtitles import write_transcript

File: TypeAlias = str | os.PathLike[str]
logger = logging.getLogger("speech")


@dataclass(frozen=True)
class Transcript:
    words: tuple[Word, ...]
    language: str | None

    @property
    def text(self) -> str:
        return text_of(self.words).strip()

    def export(self, format: str) -> str:
        """As `txt`, `srt`, `vtt` or `json`."""
        return write_transcript(self.words, format, self.language)


class Antiphon:
    """One engine, which any number of threads may share. Models load on first use and stay until `close`.

    A `model` is by default the best for this machine. A `voice` is the name of a preset or a saved
    voice, or the `Path` of a clip. Leaving one of the iterators early cancels its work.
    """

    def __init__(
        self,
        *,
        model_dirs: Mapping[str, File] | None = None,
        device: str | None = None,
        dtype: str | None = None,
        quantize: str | None = None,
        large_downloads: bool = False,
    ) -> None:
        folders = {catalogue.find(name).name: Path(folder) for name, folder in (model_dirs or {}).items()}
        names = {*catalogue.CATALOGUE, *folders}
        models = {name: ModelSettings(folders.get(name), device, dtype, quantize=quantize) for name in names}
        self._engine = Engine(Settings(models))
        self._consent = large_downloads

    def speak(
        self,
        text: str,
        *,
        model: str | None = None,
        voice: str | Path | None = None,
        language: str | None = None,
        style: str | None = None,
        speed: float = 1.0,
        seed: int | None = None,
    ) -> Iterator[Audio]:
        """The speech in chunks, as they are made."""
        options = SpeakOptions(_voice(voice), language, style, speed, seed)
        events = _follow(self._engine.speak(text, options, model, self._consent))
        yield from (event for event in events if isinstance(event, Audio))

    def transcribe(
        self, recording: File | Audio, *, model: str | None = None, language: str | None = None
    ) -> Transcript:
        stream = self._engine.transcribe(
            TranscribeOptions(language), model, _source(recording), consent=self._consent
        )
        updates = [event for event in _follow(stream) if isinstance(event, Words)]
        words = tuple(word for update in updates for word in update.final)
        return Transcript(words, updates[-1].language if updates else language)

    def caption(
        self, microphone: Iterable[Audio], *, model: str | None = None, language: str | None = None
    ) -> Iterator[Words]:
        """Words while live audio is still coming. `microphone` is read on a thread of its own."""
        stream = self._engine.transcribe(TranscribeOptions(language), model, consent=self._consent)
        yield from (event for event in _follow(stream, microphone) if isinstance(event, Words))

    def talk(
        self,
        user: File | Audio | Iterable[Audio],
        *,
        model: str | None = None,
        voice: str | Path | None = None,
        persona: str = DEFAULT_PERSONA,
    ) -> Iterator[Audio | Said]:
        """The agent's frames and both sides' words. `user` is a recording, or live audio as for `caption`."""
        source, microphone = (
            (_source(user), None) if isinstance(user, str | os.PathLike | Audio) else (None, user)
        )
        stream = self._engine.talk(TalkOptions(persona, _voice(voice)), model, source, self._consent)
        yield from (event for event in _follow(stream, microphone) if isinstance(event, Audio | Said))

    def close(self) -> None:
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def save(chunks: Iterable[Audio], file: File) -> None:
    """Write speech as `.wav`, `.flac`, `.mp3` or `.opus`, tagged as synthetic."""
    rest = iter(chunks)
    if (first := next(rest, None)) is None:
        raise InputError("There is no audio to save.")
    write_speech(Path(file), first.sample_rate, (chunk.pcm for chunk in chain([first], rest)))


def _source(recording: File | Audio) -> AudioSource:
    return (
        Clip(recording.pcm, recording.sample_rate) if isinstance(recording, Audio) else AudioFile(recording)
    )


def _voice(voice: str | Path | None) -> Voice:
    if not isinstance(voice, Path):
        return owner().voices.resolve(voice)
    clip = prepare_reference(AudioFile(voice)).clip
    for warning in clip.warnings:
        warnings.warn(warning, stacklevel=3)
    return Reference(clip.pcm, clip.sample_rate)


def _follow(stream: Stream, microphone: Iterable[Audio] | None = None) -> Iterator[Event]:
    failures: list[Exception] = []
    over = threading.Event()

    def send(chunks: Iterable[Audio]) -> None:
        resampler = None
        try:
            for chunk in chunks:
                if over.is_set():
                    return
                resampler = resampler or Resampler(chunk.sample_rate, CALL_RATE)
                stream.send(resampler(chunk.pcm))
            stream.end()
        except Exception as error:
            failures.append(error)
            stream.cancel()

    try:
        for event in stream:
            match event:
                case Ready() if microphone is not None:
                    threading.Thread(target=send, args=(microphone,), daemon=True).start()
                case Progress(text):
                    logger.info(text)
                case Notice(text, _, True):
                    warnings.warn(text, stacklevel=2)
            yield event
    finally:
        over.set()
        stream.cancel()
    if failures:
        raise failures[0]
