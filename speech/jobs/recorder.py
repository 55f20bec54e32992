"""Collects a job's document, and writes it to the history as it grows if the caller keeps their work."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Generic

from speech.events import Pcm, Stored
from speech.jobs.request import Caller, Request
from speech.library.documents import Record
from speech.library.entry import Doc, State
from speech.library.history import EntryWriter
from speech.models.catalogue import Entry
from speech.runtime.context import Context


class Recorder(Generic[Doc]):
    def __init__(self, kind: type[Doc], caller: Caller) -> None:
        self.notes: dict[str, Any] = {}  # shown in the history after the request's settings
        self._kind = kind
        self._caller = caller
        self._journal: list[Record] = []
        self._writer: EntryWriter | None = None

    def document(self) -> Doc:
        """As far as it has come. Safe to ask from any thread."""
        return self._kind.replay(self._journal.copy())

    def append(self, record: Record) -> None:
        self._journal.append(record)
        if self._writer:
            self._writer.append(record)

    def write(self, pcm: Pcm, sample_rate: int) -> None:
        if self._writer and len(pcm):
            self._writer.write(pcm, sample_rate)

    @asynccontextmanager
    async def recording(
        self, context: Context, request: Request, entry: Entry, title: str = ""
    ) -> AsyncIterator[None]:
        """The history entry is open within the block. An exception or a cancel marks it as ended early."""
        if not self._caller.keeps:
            yield
            return
        voice = getattr(request, "voice", None)
        values = {"model": entry.name, "voice": voice if isinstance(voice, str) else None, **request.values()}
        values = {name: value for name, value in request.heeded(entry, values).items() if value is not None}
        settings = {**values, "model": entry.title, **self.notes}
        writer = self._writer = self._caller.visitor.history.begin(self._kind.kind, settings, values, title)
        state: State = "ended early"
        try:
            await context.emit(Stored(writer.entry.id))
            yield
            state = "complete"
        finally:
            self._writer = None
            await asyncio.shield(asyncio.wrap_future(writer.close(state, self.notes)))
