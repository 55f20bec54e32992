"""One run through a plan: each piece is kept from an earlier version or made, then checked and stored."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace

import numpy as np

from speech.audio.clip import Clip
from speech.events import Audio, Event, Notice, Spoken
from speech.jobs.narration.check import checked
from speech.jobs.narration.estimate import Estimate
from speech.jobs.narration.narrator import Narrator
from speech.jobs.narration.plan import Piece, Plan
from speech.jobs.narration.request import SpeakRequest
from speech.jobs.narration.takes import Earlier, Version, key_of
from speech.jobs.recorder import Recorder, Resume
from speech.library.documents import Record
from speech.library.documents.speech import Speech, piece_record
from speech.models.catalogue import ModelSpec
from speech.models.contracts import Synthesizer, Transcriber
from speech.models.options import Reference
from speech.runtime.context import Context

MAX_REPLAYED_SECONDS = 600  # of earlier speech. Of a longer one, a listener hears only what is new
_MAX_UNWRITTEN_SECONDS = 300


class SpeechRecorder(Recorder[Speech]):
    entry_id = ""  # in the history, once it has stored a record
    _stored_seconds = 0.0

    def append(self, record: Record) -> None:
        super().append(record)
        self.entry_id = self._writer.entry.id if self._writer else ""

    async def go_on_with(self, context: Context, version: Version) -> None:
        """Call it before `recording`. What came after the version's last whole piece is dropped."""
        await context.io(version.entry.rewind, len(version.pieces))
        self._resume = Resume(version.entry.id, version.seconds)
        self.entry_id = version.entry.id

    async def keep_pace(self, context: Context, seconds: float) -> None:
        """Copying outruns a slow disk, so wait for that to near this time. A failed one never does."""
        for _ in range(100):
            if not (writer := self._writer) or seconds - self._stored_seconds < _MAX_UNWRITTEN_SECONDS:
                return
            await asyncio.sleep(0.05)
            self._stored_seconds = await context.io(getattr, writer.entry, "seconds")


class Reading:
    def __init__(
        self,
        context: Context,
        request: SpeakRequest,
        spec: ModelSpec,
        earlier: Earlier,
        recorder: SpeechRecorder,
        synthesizer: Synthesizer,
        checker: Transcriber | None,
    ) -> None:
        self._context, self._request, self._spec = context, request, spec
        self._earlier, self._recorder, self._checker = earlier, recorder, checker
        self._start = earlier.continued.seconds if earlier.continued else 0.0
        self._rate = synthesizer.sample_rate
        self._narrator = Narrator(context, synthesizer, spec, request, self._start, earlier.anchor)
        self._estimate = Estimate(len(request.book.text), len(request.book.chapters))
        self._replays = request.live and all(old.seconds <= MAX_REPLAYED_SECONDS for old in earlier.versions)
        self._began, self._first_audio = time.monotonic(), 0.0

    async def run(self, stages: Iterator[Plan]) -> None:
        context, stored, index, made = self._context, await self._catch_up(), 0, 0
        while stage := await context.work(next, stages, None):
            for notice in stage.notices:
                await context.emit(notice)
            for piece in stage.pieces:
                made += await self._read(index, piece, index < stored)
                index += 1
            for audio in self._narrator.silence(stage.closing_silence):
                self._recorder.write(audio.pcm, audio.sample_rate)
                await context.emit(audio)
        if made < index - stored:
            text = f"Made {made:,} of {index:,} pieces, and kept the others as they were."
            await context.emit(Notice(text, "kept", warning=False))

    async def _catch_up(self) -> int:
        """How many pieces are stored already. A listener hears them first."""
        if not (continued := self._earlier.continued):
            return 0
        await self._context.emit(Notice(f"Going on after piece {len(continued.pieces):,}.", "kept", False))
        chunks = continued.entry.samples(0, self._start)
        while self._replays and (pcm := await self._context.work(next, chunks, None)) is not None:
            await self._context.emit(Audio(pcm, self._rate))
        return len(continued.pieces)

    async def _read(self, index: int, piece: Piece, is_stored: bool) -> bool:
        """Whether the model had to make it."""
        key = key_of(piece, self._spec, self._request)
        take = self._earlier.pop(key)
        if not self._spec.clones and isinstance(piece.voice, Reference):
            self._recorder.notes["likeness"] = "approximate voice match"
        if is_stored:
            kept = True
        elif take and not (self._request.check and take.failed):
            events = self._narrator.repeat(piece, take.piece, await self._context.work(take.samples))
            await self._store(piece, key, events, kept := True)
            await self._recorder.keep_pace(self._context, self._narrator.seconds)
        else:
            offset = secrets.randbelow(10**6) if take else index  # the seed of a failed take would fail again
            await self._store(piece, key, self._narrator.say(offset, piece), kept := False)
        self._estimate.finish(piece, kept)
        return not kept

    async def _store(self, piece: Piece, key: str, events: AsyncGenerator[Event], kept: bool) -> None:
        context, narrator, chunks = self._context, self._narrator, [np.zeros(0, np.float32)]
        start = narrator.seconds + piece.silence
        async with aclosing(events):
            async for event in events:
                said = max(narrator.seconds - start, 0)
                if isinstance(event, Spoken):
                    event = replace(event, key=key)
                    if self._checker and event.heard is None:
                        clip = Clip(np.concatenate(chunks), self._rate)
                        event = await checked(context, self._checker, event, clip, piece.language)
                    self._recorder.append(piece_record(event))
                    self._note_timing()
                elif isinstance(event, Audio):
                    self._first_audio = self._first_audio or time.monotonic() - self._began
                    self._recorder.write(event.pcm, event.sample_rate)
                    chunks += [event.pcm] if self._checker and said else []
                if self._replays or not (kept and isinstance(event, Audio)):
                    await context.emit(event)
                if progress := self._estimate.within(piece, 0 if kept else said * self._request.speed):
                    await context.emit(progress)

    def _note_timing(self) -> None:
        seconds, took = self._narrator.seconds - self._start, time.monotonic() - self._began
        timing = f"{seconds:.1f} s of speech in {took:.1f} s, first audio after {self._first_audio:.2f} s"
        self._recorder.notes["timing"] = timing
