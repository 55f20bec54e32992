"""One entry of the history, as it lies in its folder. docs/history.md describes the files."""

import json
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypeVar

import soundfile

from speech.audio.encode import FORMATS, MAX_RIFF_BYTES, AudioWriter
from speech.audio.growing import shorten_wav
from speech.errors import BusyError, InputError
from speech.events import Pcm
from speech.library.documents import Document, Kind, Record
from speech.library.documents.call import Call
from speech.library.documents.speech import Speech
from speech.library.documents.transcript import Transcript
from speech.paths import atomic_path, discard_abandoned_drafts, file_stem

FORMAT = 3
MANIFEST, JOURNAL, AUDIO = "entry.json", "journal.jsonl", "audio.wav"
CHAPTERS_FORMAT = "zip"
REPORT_SECONDS = 120  # of audio, between two reports of an export's progress
DOCUMENTS: dict[Kind, type[Document]] = {kind.kind: kind for kind in (Speech, Transcript, Call)}
MALFORMED = (OSError, ValueError, LookupError, TypeError)  # what reading a damaged file may raise

State: TypeAlias = Literal["open", "complete", "ended early"]
Doc = TypeVar("Doc", bound=Document)


@dataclass(frozen=True)
class HistoryEntry:
    folder: Path
    kind: Kind
    created: datetime
    settings: dict[str, Any]  # as they are shown
    request: dict[str, Any]  # the job's model, voice and options, to take the work up again
    text: str = ""  # the document's, once the entry is closed
    title: str = ""  # if the user or a file has named it
    state: State = "open"
    format: int = field(default=FORMAT, compare=False)  # as it was read. It is saved in the newest

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Raises one of `MALFORMED`."""
        stored = json.loads((folder / MANIFEST).read_bytes())
        if stored["format"] > FORMAT:
            raise InputError("it was written by a newer version of Antiphon")
        if stored["format"] == 1:
            stored |= _missing_in_format_1(folder, stored)
        kind, created = DOCUMENTS[stored["kind"]].kind, datetime.fromisoformat(stored["created"])
        text, title, state = str(stored["text"]), str(stored["title"]), stored["state"]
        settings, request = dict(stored["settings"]), dict(stored["request"])
        return cls(folder, kind, created, settings, request, text, title, state, stored["format"])

    def save(self) -> None:
        stored = {**vars(self), "format": FORMAT, "created": self.created.isoformat()}
        del stored["folder"]
        with atomic_path(self.folder / MANIFEST) as draft:
            draft.write_text(json.dumps(stored, indent=1), encoding="utf-8")

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def audio(self) -> Path:
        return self.folder / AUDIO

    @property
    def formats(self) -> tuple[str, ...]:
        """Those of its document, then those of its audio. A book's include an archive of its chapters."""
        audio = [format for format in FORMATS if format != "m4b" or self.kind == "speech"]
        audio += [CHAPTERS_FORMAT] if self.kind == "speech" and self._is_book else []
        return (*DOCUMENTS[self.kind].formats, *(audio if self.seconds else ()))

    @property
    def _is_book(self) -> bool:
        with suppress(OSError), (self.folder / JOURNAL).open("rb") as journal:
            return journal.read(32).startswith(b'{"type": "book"')
        return False

    def journal(self, provisional: bool = True) -> Iterator[Record]:
        """Its document's records. A provisional one counts only if it is the last."""
        record = None
        for record in self.records():
            if record["type"] != "provisional":
                yield record
        if provisional and record and record["type"] == "provisional":
            yield record["record"]

    def save_journal(self, records: Iterable[Record]) -> None:
        with atomic_path(self.folder / JOURNAL) as draft:
            draft.write_bytes(b"".join(map(journal_line, records)))

    def append_records(self, records: Iterable[Record]) -> None:
        """At the cost of these alone. The caller holds the entry's lock."""
        if not (self.folder / JOURNAL).exists():
            self.save_journal(self.records())
        with (self.folder / JOURNAL).open("rb+") as journal:
            journal.seek(max(journal.seek(0, os.SEEK_END) - 1, 0))
            if journal.read(1) not in (b"\n", b""):  # a kill cut its last line off
                journal.seek(0)
                journal.truncate(journal.seek(journal.read().rfind(b"\n") + 1))
            journal.write(b"".join(map(journal_line, records)))
            journal.flush()
            os.fsync(journal.fileno())

    def last_record(self, first_fields: Record) -> Record | None:
        """The last that begins with these fields, found without parsing the others."""
        with suppress(*MALFORMED):
            journal = b"\n" + (self.folder / JOURNAL).read_bytes()
            start = journal.rindex(b"\n" + journal_line(first_fields)[:-2] + b",") + 1
            return json.loads(journal[start : journal.index(b"\n", start)])
        return None

    def records(self) -> Iterator[Record]:
        """Every whole line of the journal."""
        if not (self.folder / JOURNAL).exists():
            return DOCUMENTS[self.kind].journal_of_format_1(self.folder)
        *whole, _cut_off = (self.folder / JOURNAL).read_bytes().split(b"\n")
        return map(json.loads, whole)

    def document(self, kind: type[Doc]) -> Doc:
        if kind.kind != self.kind:
            raise InputError(f"This history entry is no {kind.kind}.")
        try:
            return kind.replay(self.journal())
        except MALFORMED as error:
            raise InputError("The files of this history entry are damaged.") from error

    def export(self, format: str) -> str | Path:
        """The contents of a text format, or a file of audio, which is kept with the entry."""
        if format not in self.formats:
            raise InputError(f"This entry has no {format!r}. Choose from: {', '.join(self.formats)}.")
        if format in DOCUMENTS[self.kind].formats:
            return self.document(DOCUMENTS[self.kind]).export(format)
        if not (target := self.audio.with_suffix(f".{format}")).exists():
            discard_abandoned_drafts(self.folder)
            speech = self.document(Speech) if self.kind == "speech" else None
            with atomic_path(target) as draft:
                if speech and format == CHAPTERS_FORMAT:
                    self._pack_chapters(draft, speech)
                else:
                    self.write_audio(draft, speech)
        return target

    def write_audio(
        self,
        path: Path,
        speech: Speech | None,
        chapter: int | None = None,
        report: Callable[[float], None] = lambda fraction: None,
    ) -> None:
        """All of it or one chapter, in the format of the path's suffix. `speech` is its document, if any."""
        info = soundfile.info(self.audio)
        tags = speech.tags(info.duration, chapter) if speech else None
        _, start, end = (
            ("", 0, None) if chapter is None or not speech else speech.marks(info.duration)[chapter]
        )
        long = self.audio.stat().st_size > MAX_RIFF_BYTES
        with AudioWriter(path, info.samplerate, info.channels, bool(speech), tags, long) as writer:
            for second, pcm in enumerate(self.samples(start, end), round(start) + 1):
                writer.write(pcm)
                if second % REPORT_SECONDS == 0:
                    report(min(second / info.duration, 1))

    def chapter_names(self, speech: Speech, suffix: str) -> list[str]:
        """For one file a chapter. They sort in reading order."""
        marks = speech.marks(self.seconds)
        digits = max(len(str(len(marks))), 2)
        return [
            file_stem(f"{number:0{digits}} {mark.title}") + suffix for number, mark in enumerate(marks, 1)
        ]

    def _pack_chapters(self, path: Path, speech: Speech) -> None:
        with zipfile.ZipFile(path, "w") as archive, tempfile.TemporaryDirectory() as scratch:
            for chapter, name in enumerate(self.chapter_names(speech, ".mp3")):
                self.write_audio(file := Path(scratch) / "chapter.mp3", speech, chapter)
                archive.write(file, name)

    def rewind(self, pieces: int) -> None:
        """Cut closed speech back to the end of so many pieces, to go on from there."""
        if self.read(self.folder).state == "open":
            raise BusyError("Another run is going on with this speech.")
        records = list(self.journal())[: 1 + pieces]  # the first is the text
        shorten_wav(self.audio, round(records[-1]["end"] * self.sample_rate))
        self.save_journal(records)
        self.audio.with_suffix(f".{CHAPTERS_FORMAT}").unlink(missing_ok=True)

    def file_name(self, format: str) -> str:
        """For a download: its title or first words, in letters and digits that any system takes."""
        stem = file_stem(self.title or ("" if self.kind == "call" else self.text[:200]))
        return f"{stem or f'{self.kind}-{self.created.astimezone():%Y-%m-%d-%H%M}'}.{format}"

    @property
    def sample_rate(self) -> int:
        return soundfile.info(self.audio).samplerate

    @property
    def seconds(self) -> float:
        """Of its audio. 0 if there is none, or if a kill left less than a header."""
        try:
            return soundfile.info(self.audio).duration
        except soundfile.LibsndfileError:
            return 0.0

    def samples(self, start: float = 0, end: float | None = None) -> Iterator[Pcm]:
        """Its audio between two times, a second at a time."""
        with soundfile.SoundFile(self.audio) as wav:
            first = wav.seek(round(min(start * wav.samplerate, wav.frames)))
            last = wav.frames if end is None else round(min(end * wav.samplerate, wav.frames))
            yield from wav.blocks(wav.samplerate, frames=max(last - first, 0), dtype="float32")


def journal_line(record: Record) -> bytes:
    return json.dumps(record).encode() + b"\n"


def provisional_record(record: Record) -> Record:
    return {"type": "provisional", "record": record}


def _missing_in_format_1(folder: Path, stored: dict[str, Any]) -> dict[str, Any]:
    """Only speech kept its request, and only speech said when it had been stopped."""
    request = {}
    with suppress(*MALFORMED):
        request = json.loads((folder / "take.json").read_bytes())["order"]
        del request["text"]
    state = "ended early" if "stopped" in stored["settings"] else "complete"
    return {"request": request, "title": "", "state": state}
