"""One entry of the history, as it lies in its folder. docs/history.md describes the files."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypeAlias

import soundfile

from speech.audio.encode import FORMATS, MAX_RIFF_BYTES, AudioWriter
from speech.errors import InputError
from speech.events import Pcm
from speech.library.documents import Document, Kind, Record
from speech.library.documents.call import Call
from speech.library.documents.speech import Speech
from speech.library.documents.transcript import Transcript
from speech.library.journal import Doc, Replay, append_lines, journal_line, read_lines, replay
from speech.library.storage import MALFORMED, DamagedError, parse_json, read_json, typed, write_json
from speech.library.takes import Assembly
from speech.paths import atomic_path, discard_abandoned_drafts, file_stem

FORMAT = 3
MANIFEST, JOURNAL, AUDIO = "entry.json", "journal.jsonl", "audio.wav"
CHAPTERS_FORMAT = "zip"
DOCUMENTS: dict[Kind, type[Document]] = {kind.kind: kind for kind in (Speech, Transcript, Call)}
PREVIEW_CHARACTERS = 120
# Format 1 named the model of a call or a transcript only by its title.
_MODELS_OF_FORMAT_1 = {
    "PersonaPlex 7B": "personaplex",
    "Cascade (light)": "cascade",
    "Voxtral Realtime 4B": "voxtral",
    "Whisper base": "whisper",
    **{f"Whisper {size}": f"whisper-{size}" for size in ("tiny", "small")},
}

State: TypeAlias = Literal["open", "complete", "ended early"]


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
    damaged: bool = False  # its journal was found so when the entry was closed
    format: int = field(default=FORMAT, compare=False)  # as it was read. It is saved in the newest

    @classmethod
    def read(cls, folder: Path) -> "HistoryEntry":
        """In any format. Raises `DamagedError`."""

        def build(stored: dict[str, Any]) -> HistoryEntry:
            if stored["format"] == 1:
                stored |= _missing_in_format_1(folder, stored)
            kind, created = DOCUMENTS[stored["kind"]].kind, datetime.fromisoformat(stored["created"])
            settings = dict(stored["settings"])
            request = dict(stored["request"]) or _request_of_format_1(settings)
            if not all(isinstance(request.get(name), str | None) for name in ("model", "voice")):
                raise TypeError("The stored model or voice is no name.")
            rest = stored["text"], stored["title"], stored["state"], stored.get("damaged", False)
            return typed(cls(folder, kind, created, settings, request, *rest, stored["format"]))

        return read_json(folder / MANIFEST, FORMAT, build, "This history entry")

    def save(self) -> None:
        stored = {**vars(self), "created": self.created.isoformat()}
        del stored["folder"], stored["format"]
        write_json(self.folder / MANIFEST, FORMAT, stored)

    @property
    def preview(self) -> str:
        """Its first words. A call's are the user's, if they said any."""
        if self.kind != "call":
            return self.text[:PREVIEW_CHARACTERS]
        turns = [line.partition(": ") for line in self.text.split("\n", 4)[:4]]
        return min(turns, key=lambda turn: turn[0] != "user")[2][:PREVIEW_CHARACTERS]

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

    def journal(self, provisional: bool = True) -> list[Record]:
        """The records of its document."""
        return self.replay(DOCUMENTS[self.kind], provisional).records

    def save_journal(self, records: Iterable[Record]) -> None:
        with atomic_path(self.folder / JOURNAL) as draft:
            draft.write_bytes(b"".join(map(journal_line, records)))

    def append_records(self, records: Iterable[Record]) -> None:
        """At the cost of these alone. The caller holds the entry's lock."""
        if not (self.folder / JOURNAL).exists():
            self.save_journal(self.journal())
        append_lines(self.folder / JOURNAL, records)

    def last_record(self, first_fields: Record) -> Record | None:
        """The last that begins with these fields, found without parsing the others."""
        with suppress(*MALFORMED):
            journal = b"\n" + (self.folder / JOURNAL).read_bytes()
            start = journal.rindex(b"\n" + journal_line(first_fields)[:-2] + b",") + 1
            return json.loads(journal[start : journal.index(b"\n", start)])
        return None

    def replay(self, kind: type[Doc], provisional: bool = True) -> Replay[Doc]:
        """Its document, from the intact part of its journal."""
        if kind.kind != self.kind:
            raise InputError(f"This history entry is no {kind.kind}.")
        lines: list[Record | None] = []
        try:
            if (self.folder / JOURNAL).exists():
                lines += read_lines(self.folder / JOURNAL, complete=self.state == "complete")
            else:
                lines += kind.journal_of_format_1(self.folder)
        except MALFORMED:
            lines.append(None)
        return replay(kind, lines, provisional)

    def document(self, kind: type[Doc]) -> Doc:
        return self.replay(kind).document

    def export(self, format: str) -> str | Path:
        """The contents of a text format, or a file of audio, which is kept with the entry."""
        if format not in self.formats:
            raise InputError(f"This entry has no {format!r}. Choose from: {', '.join(self.formats)}.")
        if format in DOCUMENTS[self.kind].formats:
            try:
                return self.document(DOCUMENTS[self.kind]).export(format)
            except MALFORMED as error:  # each record is sound, but together they make no sense
                raise DamagedError("This history entry") from error
        if self.kind == "speech":
            return self._export_speech(format)
        if not (target := self.audio.with_suffix(f".{format}")).exists():
            discard_abandoned_drafts(self.folder)
            info, long = soundfile.info(self.audio), self.audio.stat().st_size > MAX_RIFF_BYTES
            with (
                atomic_path(target) as draft,
                AudioWriter(draft, info.samplerate, info.channels, long=long) as writer,
            ):
                for pcm in self.samples():
                    writer.write(pcm)
        return target

    def _export_speech(self, format: str) -> Path:
        target = self.folder / f"export-{self.revision}.{format}"
        if not target.exists():
            discard_abandoned_drafts(self.folder)
            for outdated in self.folder.glob("export-*"):
                if outdated.stem != target.stem:
                    with suppress(OSError):  # Windows keeps a file that is being downloaded
                        outdated.unlink()
            with atomic_path(target) as draft:
                audio = self.assembly()
                (audio.write_chapters if format == CHAPTERS_FORMAT else audio.write)(draft)
        return target

    @property
    def revision(self) -> int:
        """The journal's size, which every edit changes."""
        return journal.stat().st_size if (journal := self.folder / JOURNAL).exists() else 0

    def assembly(self) -> Assembly:
        """The audio of speech, which is stored as takes."""
        return Assembly(self.folder, self.document(Speech))

    def file_name(self, format: str) -> str:
        """For a download: its title or first words, in letters and digits that any system takes."""
        stem = file_stem(self.title or ("" if self.kind == "call" else self.preview))
        return f"{stem or f'{self.kind}-{self.created.astimezone():%Y-%m-%d-%H%M}'}.{format}"

    @property
    def sample_rate(self) -> int:
        return self.assembly().sample_rate if self.kind == "speech" else soundfile.info(self.audio).samplerate

    @property
    def seconds(self) -> float:
        """Of its audio. 0 if there is none, or if a kill left less than a header."""
        with suppress(soundfile.LibsndfileError, InputError):
            return self.assembly().seconds if self.kind == "speech" else soundfile.info(self.audio).duration
        return 0.0

    def samples(self, start: float = 0, end: float | None = None) -> Iterator[Pcm]:
        """Its audio between two times, a second at a time."""
        if self.kind == "speech":
            yield from self.assembly().samples(start, end)
            return
        with soundfile.SoundFile(self.audio) as wav:
            first = wav.seek(round(min(start * wav.samplerate, wav.frames)))
            last = wav.frames if end is None else round(min(end * wav.samplerate, wav.frames))
            yield from wav.blocks(wav.samplerate, frames=max(last - first, 0), dtype="float32")


def _request_of_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    """Its calls and transcripts kept only their settings. A rename by format 2 did not change that."""
    if not (model := _MODELS_OF_FORMAT_1.get(str(settings.get("model")))):
        return {}
    asked = {name: value for name, value in settings.items() if value is not None and name != "source"}
    return asked | {"model": model}


def _missing_in_format_1(folder: Path, stored: dict[str, Any]) -> dict[str, Any]:
    """Only speech kept its request, and only speech said when it had been stopped."""
    request = {}
    with suppress(*MALFORMED):
        order = parse_json((folder / "take.json").read_bytes())["order"]
        request = {name: value for name, value in order.items() if name != "text"}
    state = "ended early" if "stopped" in stored["settings"] else "complete"
    return {"request": request, "title": "", "state": state}
