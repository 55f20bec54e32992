"""Speech to a file. It is stored as it grows, so that the same request goes on where a run ended."""

import hashlib
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from speech.audio.encode import format_of
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.errors import BusyError, InputError, ModelError, StorageError
from speech.events import Notice, Progress
from speech.jobs.narration.reading import SpeechRecorder
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, read_aloud
from speech.library.documents.speech import Speech
from speech.library.entry import HistoryEntry
from speech.library.history import History
from speech.library.visitors import Visitor
from speech.paths import atomic_path

UNFINISHED_DAYS = 30  # for which a run that nobody takes up again is kept


@dataclass(frozen=True)
class FileRequest:
    speech: SpeakRequest
    output: Path
    per_chapter: bool = False  # into a folder that has the output's name without its suffix
    subtitles: Path | None = None

    def __post_init__(self) -> None:
        """A mistake in a name must not wait for hours of speech."""
        format_of(self.output)
        check_subtitles(self.subtitles)
        if self.per_chapter and isinstance(self.speech.text, str):
            raise InputError("Only a book or a document from a file has chapters.")
        if self.per_chapter and self.subtitles:
            raise InputError("Subtitles go with one file of audio, not with one for each chapter.")
        _check_writable(self.output.with_suffix("") / self.output.name if self.per_chapter else self.output)


def check_subtitles(path: Path | None) -> None:
    if path:
        if path.suffix[1:].lower() not in Speech.formats:
            raise InputError(f"Cannot write {path.name!r}: end its name in .{' or .'.join(Speech.formats)}.")
        _check_writable(path)


def write_subtitles(speech: Speech, path: Path) -> None:
    with atomic_path(path) as draft:
        draft.write_text(speech.export(path.suffix[1:].lower()), encoding="utf-8")


@dataclass(frozen=True, kw_only=True)
class _Workspace(Visitor):
    """The owner's voices and pronunciations, with a history that holds only the runs for one file."""

    runs: Path

    @property
    def history(self) -> History:
        return History(self.runs)


def speak_to_file(engine: Engine, request: FileRequest, caller: Caller | None = None) -> Stream[Speech]:
    """The files appear only once they are whole. The stored runs go then, unless a check found faults."""
    caller = caller or Caller()
    name = hashlib.sha256(os.fsencode(request.output.resolve())).hexdigest()[:16]
    workspace = _Workspace(caller.visitor.folder, runs=caller.visitor.folder / "unfinished" / name)
    keeper = replace(caller, visitor=workspace, keeps=True)
    recorder = SpeechRecorder(Speech, keeper)

    async def job(context: EngineContext) -> Speech:
        asked = replace(request.speech, live=False)
        spec = await context.work(engine.choose, asked.job, asked.model)
        with _disk_errors(request.output), _alone_in(workspace.runs):
            try:
                speech = await read_aloud(context, asked, spec, keeper, recorder, retakes=False)
            except StorageError as error:  # its second sentence points to the page's history
                cause = str(error).partition(". ")[0]
                raise StorageError(f"{cause}, in {workspace.runs.parent}.") from error
            kept = await context.io(workspace.history.get, recorder.entry_id)
            await _with_progress(context, lambda report: _write(kept, speech, request, report))
            if asked.check and (faults := sum(piece.differs for piece in speech.pieces)):
                text = (
                    f"Run this again to remake only the {faults} listed, and whatever you have changed. "
                    f"Without the check, a run keeps them and clears {workspace.runs}."
                )
                await context.emit(Notice(text, "kept", warning=False))
            else:
                await context.io(shutil.rmtree, workspace.runs)
        return speech

    return caller.run(engine, job, so_far=recorder.document)


def _check_writable(path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        cause = "it is a folder" if path.is_dir() else f"{str(folder)!r} is no folder that you may write to"
        raise InputError(f"Cannot write {str(path)!r}: {cause}.")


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
    for other in runs.parent.glob("*/"):
        with suppress(OSError):
            if other != runs and time.time() - other.stat().st_mtime > UNFINISHED_DAYS * 24 * 3600:
                shutil.rmtree(other)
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


def _write(kept: HistoryEntry, speech: Speech, request: FileRequest, report: Callable[[float], None]) -> None:
    if not kept.seconds:
        raise ModelError("The model made no audio for this text.")
    output = request.output
    files: dict[int | None, Path] = {None: output}
    if request.per_chapter:
        names = kept.chapter_names(speech, output.suffix)
        files = {chapter: output.with_suffix("") / name for chapter, name in enumerate(names)}
    for chapter, path in files.items():
        # Under a fixed name, so that the next run replaces a draft that a kill has left.
        draft = path.with_name(f".antiphon-{kept.folder.parent.name}{path.suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            kept.write_audio(draft, speech, chapter, report)
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    if request.subtitles:
        write_subtitles(speech, request.subtitles)
