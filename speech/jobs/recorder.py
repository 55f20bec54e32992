"""Collects a job's document, and writes it to the history as it grows if the caller keeps their work."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

from speech.errors import InputError
from speech.events import Pcm, Stored
from speech.jobs.request import Caller, Request
from speech.library.documents import Record
from speech.library.documents.transcript import Transcript
from speech.library.entry import HistoryEntry, State
from speech.library.journal import Doc, Replay, provisional_record
from speech.library.writer import EntryWriter
from speech.models.catalogue import ModelSpec
from speech.runtime.context import Context


@dataclass(frozen=True)
class Resume:
    """Where a job takes up a closed transcript of the history."""

    entry: HistoryEntry
    stored: Replay[Transcript]  # without its provisional words
    start: float  # of the job's audio, in seconds of the entry's. What is stored already is not doubled


class Recorder(Generic[Doc]):
    def __init__(self, kind: type[Doc], caller: Caller, resume: Resume | None = None) -> None:
        self.notes: dict[str, Any] = {}  # shown in the history after the request's settings
        self.final_state: State = "complete"  # of the entry, if the job reaches its end
        self._kind = kind
        self._caller = caller
        self._resume = resume
        self._journal: list[Record] = []
        self._writer: EntryWriter | None = None
        self._rate: int | None = None  # of a resumed entry's audio
        self._overlap = 0  # samples to come that it has already. Negative for a gap, which gets silence

    def document(self) -> Doc:
        """As far as it has come. Safe to ask from any thread."""
        return self._kind.replay(self._journal.copy())

    def append(self, record: Record) -> None:
        self._journal.append(record)
        if self._writer:
            self._writer.append(record)

    def append_provisional(self, record: Record) -> None:
        """The stored document has it only if the work ends before any other record."""
        if self._writer:
            self._writer.append(provisional_record(record))

    def write(self, pcm: Pcm, sample_rate: int) -> None:
        if self._rate not in (None, sample_rate):
            raise InputError("This work was begun by a model with another sample rate.")
        if self._overlap < 0:
            pcm = np.concatenate([np.zeros((-self._overlap, *pcm.shape[1:]), np.float32), pcm])
        pcm, self._overlap = pcm[max(self._overlap, 0) :], max(self._overlap - len(pcm), 0)
        if self._writer and len(pcm):
            self._writer.write(pcm, sample_rate)

    @asynccontextmanager
    async def recording(
        self, context: Context, request: Request, spec: ModelSpec, title: str = ""
    ) -> AsyncIterator[None]:
        """The history entry is open within the block. An exception or a cancel marks it as ended early."""
        if not self._caller.keeps:
            yield
            return
        history = self._caller.visitor.history
        if self._resume:
            await context.io(self._take_up, self._resume)
            writer = history.reopen(self._resume.entry.id)
        else:
            settings, asked = await context.io(self._described, request, spec)
            writer = history.begin(self._kind.kind, settings, asked, title)
        self._writer = writer
        state: State = "ended early"
        live = getattr(request, "source", None) is None
        try:
            await context.emit(Stored(writer.entry.id))
            yield
            state = self.final_state
        finally:
            self._writer = None
            await asyncio.shield(asyncio.wrap_future(writer.close(state, self.notes, live)))

    def _described(self, request: Request, spec: ModelSpec) -> tuple[dict[str, Any], dict[str, Any]]:
        """The entry's settings, which are shown, and its request, which names things by their ids."""
        values = request.supported_options(spec, request.values())
        asked = {"model": spec.name, **{name: value for name, value in values.items() if value is not None}}
        shown = {"model": spec.title}
        if isinstance(voice := getattr(request, "voice", None), str):
            voices = self._caller.visitor.voices
            asked["voice"], shown["voice"] = voices.id_of(voice), voices.name_of(voice)
        return asked | shown | self.notes, asked

    def _take_up(self, resume: Resume) -> None:
        """It reads the recording's header, so it blocks."""
        self._journal = [*resume.stored.records]
        if seconds := resume.entry.seconds:
            self._rate = resume.entry.sample_rate
            self._overlap = round((seconds - resume.start) * self._rate)
