"""The audio of stored speech. Each take is one file, and the whole is assembled when it is asked for."""

import os
import secrets
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from speech.audio.encode import MAX_RIFF_BYTES, AudioWriter, wav_header
from speech.audio.pcm import to_int16
from speech.audio.resample import resample
from speech.events import Pcm
from speech.library.documents.speech import WHOLE_RECORDING, ChapterMark, Speech, Take, chapter_number
from speech.library.storage import storage_errors
from speech.paths import file_stem
from speech.text.books.book import Book, LeftOut

TAKES = "takes"  # the folder within an entry's
REPORT_SECONDS = 120  # of audio, between two reports of an export's progress


class TakeFile:
    """A new take. Once a record names it, it never changes, so that entries can share it."""

    def __init__(self, folder: Path, key: str, sample_rate: int) -> None:
        self.name = f"{TAKES}/{key}-{secrets.token_hex(4)}.wav"
        self._path, self._rate, self._samples = folder / self.name, sample_rate, 0

    def append(self, pcm: Pcm) -> None:
        """Blocks until the samples are on the disk."""
        with storage_errors():
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("rb+" if self._samples else "wb") as file:
                file.write(wav_header(self._rate, self._samples + len(pcm)))
                file.seek(2 * self._samples, os.SEEK_CUR)
                file.write(to_int16(pcm).tobytes())
                file.flush()
                os.fsync(file.fileno())
        self._samples += len(pcm)

    def discard(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def is_whole(folder: Path, take: Take) -> bool:
    """Whether its file has all its samples. A power cut or damage may have taken some."""
    try:
        info = soundfile.info(folder / take.file)
    except soundfile.LibsndfileError:
        return False
    return round((take.start + take.seconds) * info.samplerate) <= info.frames


def shared(takes: Sequence[Take], source: Path, target: Path) -> list[Take]:
    """Takes of one entry as takes of another. Their audio is stored once, until both are deleted."""
    moved = []
    for take in takes:
        name = f"{TAKES}/{source.name}.wav" if take.file == WHOLE_RECORDING else take.file
        moved.append(replace(take, file=name, rate=file_rate(source, take)))
        if (source / take.file).exists() and not (target / name).exists():
            with storage_errors():
                (target / TAKES).mkdir(exist_ok=True)
                try:
                    os.link(source / take.file, target / name)
                except OSError:  # FAT and some network drives have no links
                    shutil.copyfile(source / take.file, target / name)
    return moved


def read_take(folder: Path, take: Take, sample_rate: int = 0) -> Iterator[Pcm]:
    """What its file has of it, a second at a time."""
    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(folder / take.file) as wav:
        rate = wav.samplerate
        first = wav.seek(min(round(take.start * rate), wav.frames))
        frames = min(round(take.seconds * rate), wav.frames - first)
        if sample_rate in (0, rate):
            yield from wav.blocks(rate, frames=frames, dtype="float32")
        else:
            yield resample(wav.read(frames, "float32"), rate, sample_rate)


def file_rate(folder: Path, take: Take) -> int:
    """0 if its file is lost."""
    with suppress(soundfile.LibsndfileError):
        return take.rate or soundfile.info(folder / take.file).samplerate
    return 0


class Assembly:
    """The whole audio of a speech: its chosen takes at the highest of their rates, and the gaps between."""

    def __init__(self, folder: Path, speech: Speech, excerpt: bool = False) -> None:
        self._folder, self.speech = folder, speech
        self._placed = [
            (spoken.start, piece.take) for spoken, piece in zip(speech.timeline, speech.pieces, strict=True)
        ]
        self.seconds = speech.seconds
        # Until it is edited, speech of formats 1 and 2 is its recording, which may outlast its pieces.
        if not (excerpt or (folder / TAKES).exists()):
            with suppress(soundfile.LibsndfileError):
                self.seconds = soundfile.info(folder / WHOLE_RECORDING).duration
                self._placed = [(0.0, Take("", "", seconds=self.seconds))]
        by_rate = {take.rate: take for _, take in self._placed}
        self.sample_rate = max((file_rate(folder, take) for take in by_rate.values()), default=0)
        self.frames = round(self.seconds * self.sample_rate)
        self.seconds = self.seconds if self.frames else 0.0

    def samples(self, start: float = 0, end: float | None = None) -> Iterator[Pcm]:
        """Between two times. Audio that a take has lost is silence, so that all else keeps its time."""
        rate = self.sample_rate
        done, last = round(start * rate), self.frames if end is None else min(round(end * rate), self.frames)
        for begins, take in self._placed:
            position = round(begins * rate)
            if position < last and done < position + take.seconds * rate:
                for pcm in read_take(self._folder, take, rate):
                    yield from _silence(position - done, rate)
                    if len(part := pcm[max(done - position, 0) : last - position]):
                        yield part
                    done = max(done, min(position := position + len(pcm), last))
                    if done == last:
                        return
        yield from _silence(last - done, rate)

    def write(
        self, path: Path, mark: ChapterMark | None = None, report: Callable[[float], None] = lambda _: None
    ) -> None:
        """All of it or one chapter, in the format of the path's suffix."""
        rate, tags, long = self.sample_rate, self.speech.tags(mark), 2 * self.frames > MAX_RIFF_BYTES
        position = reported = mark.start if mark else 0
        with AudioWriter(path, rate, synthetic=True, tags=tags, long=long) as writer:
            for pcm in self.samples(position, mark.end if mark else None):
                writer.write(pcm)
                if (position := position + len(pcm) / rate) > reported + REPORT_SECONDS:
                    report(min((reported := position) / self.seconds, 1))

    def write_chapters(self, path: Path) -> None:
        """An archive with one MP3 for each chapter."""
        book = self.speech.original
        assert isinstance(book, Book)
        with zipfile.ZipFile(path, "w") as archive, tempfile.TemporaryDirectory() as scratch:
            for mark in self.speech.marks:
                self.write(file := Path(scratch) / "chapter.mp3", mark)
                archive.write(file, chapter_file_name(book, mark.part, ".mp3"))


def chapter_file_name(book: Book, part: int, suffix: str) -> str:
    """With the book's own number. The names sort in reading order."""
    number = f"{chapter_number(book, part):0{max(len(str(len(book.chapters))), 2)}}"
    if isinstance(book.parts[part], LeftOut):
        number += f"x{part:0{len(str(len(book.parts)))}}"
    return file_stem(f"{number} {book.parts[part].title}") + suffix


def _silence(samples: int, block: int) -> Iterator[Pcm]:
    for start in range(0, samples, block):
        yield np.zeros(min(block, samples - start), np.float32)
