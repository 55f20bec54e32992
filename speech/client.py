"""The app's jobs for Python programs. Notices become warnings, and progress goes to the log."""

import logging
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeAlias

from speech.audio.clip import AudioSource, Clip
from speech.audio.decode import AudioFile
from speech.audio.encode import write_speech
from speech.audio.resample import Resampler
from speech.engine import Engine, ModelSettings, Settings, Stream
from speech.errors import InputError
from speech.events import Audio, Event, Notice, Progress, Ready, Said, Words
from speech.jobs.audiobook import FileRequest, speak_to_file
from speech.jobs.enrol import EnrolRequest, enrol
from speech.jobs.minutes import MinutesRequest, make_minutes
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, speak
from speech.jobs.talk import TalkRequest, talk
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library import chat_server
from speech.library.documents.minutes import Minutes
from speech.library.documents.transcript import Transcript
from speech.models import catalogue
from speech.runtime.context import CALL_RATE, Out
from speech.text import transcript_files
from speech.text.books import read_book, read_pasted

File: TypeAlias = str | os.PathLike[str]
logger = logging.getLogger("speech")


class Antiphon:
    """One engine, which any number of threads may share. Models load on first use and stay until `close`.

    A `model` is by default the best for this machine. A `voice` is the name of a preset or a saved
    voice, or the `Path` of a clip. `options` are the job's, as listed in docs/cli.md. Leaving one of
    the iterators early cancels its work.
    """

    def __init__(
        self,
        *,
        model_dirs: Mapping[str, File] | None = None,
        device: str | None = None,
        dtype: str | None = None,
        quantize: str | None = None,
        window: int | None = None,
        cache_dtype: str | None = None,
        large_downloads: bool = False,
    ) -> None:
        common = ModelSettings(None, device, dtype, None, quantize, window, cache_dtype)
        folders = {catalogue.find(name).name: Path(folder) for name, folder in (model_dirs or {}).items()}
        models = {name: replace(common, folder=folder) for name, folder in folders.items()}
        self._engine = Engine(Settings(models, common=common))
        self._consent = large_downloads

    def speak(
        self, text: str | Path, *, model: str | None = None, voice: str | Path | None = None, **options: Any
    ) -> Iterator[Audio]:
        """The speech in chunks, as they are made. A `Path` is a book or a document.

        Further options are `say`, a mapping of pronunciations, and a book's `chapters`, counted from 1.
        `include` adds parts that its reader leaves out: by their number or kind, or "all".
        """
        events = _follow(speak(self._engine, _speech(text, model, voice, **options), self._caller()))
        yield from (event for event in events if isinstance(event, Audio))

    def narrate(
        self,
        text: str | Path,
        file: File,
        *,
        model: str | None = None,
        voice: str | Path | None = None,
        per_chapter: bool = False,
        subtitles: File | None = None,
        **options: Any,
    ) -> None:
        """As `speak`, into a file with the book's chapters and tags. After a stop, the same call goes on."""
        speech = _speech(text, model, voice, **options)
        request = FileRequest(
            speech,
            Path(file),
            per_chapter,
            Path(subtitles) if subtitles else None,
            text if isinstance(text, Path) else None,
        )
        _result(speak_to_file(self._engine, request, self._caller()))

    def transcribe(self, recording: File | Audio, *, model: str | None = None, **options: Any) -> Transcript:
        request = TranscribeRequest(model=model, source=_source(recording), **options)
        return _result(transcribe(self._engine, request, self._caller()))

    def caption(
        self, microphone: Iterable[Audio], *, model: str | None = None, **options: Any
    ) -> Iterator[Words]:
        """Words while live audio is still coming. `microphone` is read on a thread of its own.

        A model that falls behind skips audio. With `lossless=True` the reading waits for it instead.
        """
        stream = transcribe(self._engine, TranscribeRequest(model=model, **options), self._caller())
        yield from (event for event in _follow(stream, microphone) if isinstance(event, Words))

    def talk(
        self,
        user: File | Audio | Iterable[Audio],
        *,
        model: str | None = None,
        voice: str | Path | None = None,
        notes: File | Iterable[File] = (),
        chat_url: str | None = None,
        chat_model: str | None = None,
        chat_options: Mapping[str, Any] | str | None = None,
        **options: Any,
    ) -> Iterator[Audio | Said]:
        """The agent's frames and both sides' words. `user` is a recording, or live audio as for `caption`.

        The `chat_` arguments name a chat server for the cascade, as the flags of those names do.
        """
        source, microphone = (
            (_source(user), None) if isinstance(user, str | os.PathLike | Audio) else (None, user)
        )
        caller, chat = self._caller(), chat_server.named(chat_url, chat_model, chat_options)
        files = [Path(file) for file in ([notes] if isinstance(notes, str | os.PathLike) else notes)]
        given = {"model": model, "source": source, "chat": chat, "notes": files, **_voice(voice), **options}
        events = _follow(talk(self._engine, TalkRequest.of(caller.visitor, **given), caller), microphone)
        yield from (event for event in events if isinstance(event, Audio | Said))

    def minutes(
        self,
        meeting: File | Transcript,
        *,
        chat_url: str | None = None,
        chat_model: str | None = None,
        chat_options: Mapping[str, Any] | str | None = None,
    ) -> Minutes:
        """Of a recording, a transcript, or a transcript's file in JSON, SRT or VTT."""
        chat = chat_server.named(chat_url, chat_model, chat_options)
        if isinstance(meeting, Transcript):
            request = MinutesRequest(transcript=meeting, chat=chat)
        elif (path := Path(meeting)).suffix.lower() in transcript_files.SUFFIXES:
            request = MinutesRequest.of_file(
                path, Transcript(tuple(transcript_files.read_words(path)), None), chat
            )
        else:
            request = MinutesRequest.of_file(path, self.transcribe(path, speakers=True), chat)
        return _result(make_minutes(self._engine, request, self._caller()))

    def enrol(self, name: str, recording: File | Audio, **options: Any) -> None:
        """Save the voice in a recording under this name. Its speaker must have agreed."""
        request = EnrolRequest(name=name, source=_source(recording), **options)
        _result(enrol(self._engine, request, self._caller()))

    def _caller(self) -> Caller:
        return Caller(consent=self._consent)

    def close(self) -> None:
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def save(chunks: Iterable[Audio], file: File) -> None:
    """Write speech as `.wav`, `.flac`, `.mp3`, `.opus` or `.m4b`, tagged as synthetic."""
    rest = iter(chunks)
    if (first := next(rest, None)) is None:
        raise InputError("There is no audio to save.")
    write_speech(Path(file), first.sample_rate, (chunk.pcm for chunk in chain([first], rest)))


def _source(recording: File | Audio) -> AudioSource:
    return (
        Clip(recording.pcm, recording.sample_rate) if isinstance(recording, Audio) else AudioFile(recording)
    )


def _speech(
    text: str | Path,
    model: str | None,
    voice: str | Path | None,
    chapters: Iterable[int] | None = None,
    include: Iterable[int | str] | str = (),
    **options: Any,
) -> SpeakRequest:
    source = read_book(text) if isinstance(text, Path) else text
    if chapters is not None and isinstance(source, str):
        raise InputError("Only a book has chapters: give its Path.")
    if chapters is not None or include:
        book = read_pasted(source) if isinstance(source, str) else source
        source = book.only(chapters, [include] if isinstance(include, str) else include)
    return SpeakRequest(text=source, model=model, **_voice(voice), **options)


def _voice(voice: str | Path | None) -> dict[str, Any]:
    return {"clip": AudioFile(voice)} if isinstance(voice, Path) else {"voice": voice}


def _result(stream: Stream[Out]) -> Out:
    for _ in _follow(stream):
        pass
    return stream.result()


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
                stream.send(resampler(chunk.pcm)).result()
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
