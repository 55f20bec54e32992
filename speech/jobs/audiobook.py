"""Speech to a file. It is stored as it grows, under the file's path, so that the same request goes on."""

import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from speech.audio.decode import AudioFile
from speech.audio.encode import format_of
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.errors import BusyError, InputError, ModelError, StorageError
from speech.events import Notice, Progress
from speech.jobs.narration.earlier import Version
from speech.jobs.narration.reading import Draft
from speech.jobs.narration.request import Planner
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, read_aloud
from speech.library.documents.speech import Speech
from speech.library.entry import HistoryEntry
from speech.library.history import History
from speech.library.takes import Assembly, chapter_file_name
from speech.library.voices import VoiceLibrary
from speech.outputs import check_output
from speech.paths import atomic_path

UNFINISHED = "unfinished"  # the folder of the runs, within the data folder


@dataclass(frozen=True)
class FileRequest:
    speech: SpeakRequest
    output: Path
    per_chapter: bool = False  # into a folder that has the output's name without its suffix
    subtitles: Path | None = None
    text_file: Path | None = None  # that the text was read from

    def __post_init__(self) -> None:
        """A mistake in a name must not wait for hours of speech."""
        format_of(self.output)
        if self.per_chapter and isinstance(self.speech.text, str):
            raise InputError("Only a book or a document from a file has chapters.")
        if self.per_chapter and self.subtitles:
            raise InputError("Subtitles go with one file of audio, not with one for each chapter.")
        inputs = input_files(self.speech, self.text_file)
        check_subtitles(self.subtitles, inputs)
        chapters = [index for index, part in enumerate(self.speech.book.parts) if part.spoken]
        for path in map(self.chapter_file, chapters) if self.per_chapter else [self.output]:
            check_output(path, inputs)

    def chapter_file(self, part: int) -> Path:
        return self.output.with_suffix("") / chapter_file_name(self.speech.book, part, self.output.suffix)


def input_files(request: SpeakRequest, text_file: Path | None) -> list[Path]:
    clip = request.clip.path if isinstance(request.clip, AudioFile) else None
    return [path for path in (clip, text_file) if path]


def check_subtitles(path: Path | None, inputs: Sequence[Path]) -> None:
    if path:
        if path.suffix[1:].lower() not in Speech.formats:
            raise InputError(f"Cannot write {path.name!r}: end its name in .{' or .'.join(Speech.formats)}.")
        check_output(path, inputs)


def write_subtitles(speech: Speech, path: Path) -> None:
    with atomic_path(path) as draft:
        draft.write_text(speech.export(path.suffix[1:].lower()), encoding="utf-8")


def speak_to_file(engine: Engine, request: FileRequest, caller: Caller | None = None) -> Stream[Speech]:
    """The files appear only once they are whole. The stored runs go then, unless a check found faults."""
    caller, draft = caller or Caller(), Draft()
    name = hashlib.sha256(os.fsencode(request.output.resolve())).hexdigest()[:16]
    runs = History(caller.visitor.folder / UNFINISHED / name)

    async def job(context: EngineContext) -> Speech:
        planner = await Planner.of(context, engine, replace(request.speech, live=False), caller)
        with _disk_errors(request.output), _alone_in(runs.folder):
            versions = await context.io(_versions, runs, caller.visitor.voices)
            try:
                speech = await read_aloud(context, planner, draft, runs, versions, retakes=False)
            except StorageError as error:  # a second sentence would point to the page's history
                cause = str(error).partition(". ")[0].rstrip(".")
                raise StorageError(f"{cause}, in {runs.folder.parent}.") from error
            assert draft.folder
            audio = await context.io(Assembly, draft.folder, speech)
            await _with_progress(context, lambda report: _write(audio, request, name, report))
            if request.speech.check and (faults := sum(piece.take.differs for piece in speech.pieces)):
                text = (
                    f"Run this again to remake only the {faults} listed, and whatever you have changed. "
                    f"Without the check, a run keeps them and clears {runs.folder}."
                )
                await context.emit(Notice(text, "kept", warning=False))
            else:
                await context.io(shutil.rmtree, runs.folder)
        return speech

    return caller.run(engine, job, so_far=draft.speech)


def _versions(runs: History, voices: VoiceLibrary) -> list[Version]:
    versions = []
    for entry in runs.list():
        with suppress(InputError):  # a damaged run is made again
            versions += [Version.read(entry, voices)] if isinstance(entry, HistoryEntry) else []
    return versions


@contextmanager
def _disk_errors(output: Path) -> Iterator[None]:
    """The engine would take them for the model's."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"{error.filename or output}: {error.strerror or error}.") from error


@contextmanager
def _alone_in(runs: Path) -> Iterator[None]:
    """Afterwards, nothing is left of a folder that holds no run."""
    runs.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(runs.with_suffix(".lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise BusyError("Another run is writing this file.") from None
    try:
        yield
    finally:
        lock.release()
        for remove in (Path(lock.lock_file).unlink, runs.rmdir, runs.parent.rmdir):
            with suppress(OSError):
                remove()


async def _with_progress(context: EngineContext, write: Callable[[Callable[[float], None]], None]) -> None:
    stopped = threading.Event()

    def report(fraction: float) -> None:
        if stopped.is_set():
            raise StorageError("The file was not finished.")
        context.events.offer(Progress("Writing the audio", fraction))

    try:
        await context.io(write, report)
    finally:
        stopped.set()


def _write(audio: Assembly, request: FileRequest, run: str, report: Callable[[float], None]) -> None:
    if not audio.frames:
        raise ModelError("The model made no audio for this text.")
    for mark in audio.speech.marks if request.per_chapter else [None]:
        path = request.chapter_file(mark.part) if mark else request.output
        with atomic_path(path, run) as draft:
            audio.write(draft, mark, report)
    if request.subtitles:
        write_subtitles(audio.speech, request.subtitles)
