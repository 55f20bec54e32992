"""Collects a job's document, and writes it to the history as it grows if the caller keeps their work."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any, Generic

import numpy as np

from speech.errors import InputError
from speech.events import Pcm, Stored
from speech.jobs.request import Caller, Request
from speech.library.documents import Record
from speech.library.entry import HistoryEntry, State
from speech.library.journal import Doc, provisional_record
from speech.library.writer import EntryWriter
from speech.models.spec import ModelSpec
from speech.runtime.context import Context


@asynccontextmanager
async def writing(
    context: Context, writer: EntryWriter, notes: dict[str, Any], *, partial: bool = False, live: bool = False
) -> AsyncIterator[None]:
    """The entry is open within the block. An exception, a cancel or `partial` marks it as ended early."""
    state: State = "ended early"
    try:
        await asyncio.shield(asyncio.wrap_future(writer.opened))
        await context.emit(Stored(writer.entry.id))
        yield
        state = state if partial else "complete"
    finally:
        await asyncio.shield(asyncio.wrap_future(writer.close(state, notes, live)))


class Recorder(Generic[Doc]):
    def __init__(self, kind: type[Doc], caller: Caller) -> None:
        self.notes: dict[str, Any] = {}  # shown in the history after the request's settings
        self._kind = kind
        self._caller = caller
        self._reopens = ""  # the id of an entry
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
        self, context: Context, request: Request, spec: ModelSpec, title: str = "", partial: bool = False
    ) -> AsyncIterator[None]:
        """As `writing`, if the caller keeps their work."""
        if not self._caller.keeps:
            yield
            return
        history = self._caller.visitor.history
        if self._reopens:
            self._writer = await context.io(history.reopen, self._reopens)
        else:
            settings, asked = await context.io(self._described, request, spec)
            self._writer = history.begin(self._kind.kind, settings, asked, title)
        live = getattr(request, "source", None) is None
        async with writing(context, self._writer, self.notes, partial=partial, live=live):
            try:
                yield
            finally:
                self._writer = None

    def _described(self, request: Request, spec: ModelSpec) -> tuple[dict[str, Any], dict[str, Any]]:
        """The entry's settings, which are shown, and its request, which names things by their ids."""
        values = request.supported_options(spec, request.values())
        asked = {"model": spec.name, **{name: value for name, value in values.items() if value is not None}}
        shown = {"model": spec.title}
        if isinstance(voice := getattr(request, "voice", None), str):
            voices = self._caller.visitor.voices
            asked["voice"], shown["voice"] = voices.id_of(voice), voices.name_of(voice)
        return asked | shown | self.notes, asked

    def go_on_with(self, entry: HistoryEntry, records: Iterable[Record], start: float) -> None:
        """The new audio begins `start` seconds into the entry's, and is stored only past its end. Blocks."""
        self._reopens, self._journal = entry.id, [*records]
        if seconds := entry.seconds:
            self._rate = entry.sample_rate
            self._overlap = round((seconds - start) * self._rate)
