"""One run through a plan: each piece is kept or made, then stored and played."""

import time
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from speech.audio.clip import Clip
from speech.audio.resample import Resampler
from speech.events import Audio, Notice, Pcm
from speech.jobs.narration.earlier import Earlier, PieceTask
from speech.jobs.narration.estimate import Estimate
from speech.jobs.narration.narrator import seed_after
from speech.jobs.narration.plan import Plan
from speech.jobs.narration.request import SpeakRequest
from speech.jobs.narration.studio import Studio, fresh_seed
from speech.jobs.recorder import writing
from speech.library.documents import Record
from speech.library.documents.speech import Piece, Speech, Take, piece_record
from speech.library.takes import read_take, shared
from speech.library.writer import EntryWriter
from speech.models.options import Reference
from speech.runtime.context import Context

MAX_REPLAYED_SECONDS = 600  # of earlier speech. Of a longer one, a listener hears only what is new


class Draft:
    """The speech as far as it has come, and the history entry that it is stored in, if any."""

    def __init__(self) -> None:
        self.start = Speech("", ())  # as the run found it
        self.pieces: dict[int, Piece] = {}
        self.closing_silence = 0.0
        self.notes: dict[str, Any] = {}  # shown in the history after the request's settings
        self.folder: Path | None = None
        self._writer: EntryWriter | None = None

    def speech(self) -> Speech:
        """Safe to ask from any thread."""
        return replace(
            self.start, pieces=tuple(self.pieces.copy().values()), closing_silence=self.closing_silence
        )

    def begin(self, start: Speech) -> None:
        self.start, self.closing_silence = start, start.closing_silence
        self.pieces = {piece.number: piece for piece in start.pieces}

    def put(self, piece: Piece) -> None:
        if self.pieces.get(piece.number) != piece:
            self.pieces[piece.number] = piece
            self._append(piece_record(piece))

    def end_with(self, silence: float) -> None:
        self.closing_silence = silence
        self._append({"type": "pause", "seconds": silence})

    def stored_by(self, context: Context, writer: EntryWriter) -> AbstractAsyncContextManager[None]:
        self._writer, self.folder = writer, writer.entry.folder
        return writing(context, writer, self.notes)

    def _append(self, record: Record) -> None:
        if self._writer:
            self._writer.append(record)


class Reading:
    """All its audio goes out at `sample_rate`, whichever model made it."""

    def __init__(
        self,
        context: Context,
        request: SpeakRequest,
        studio: Studio,
        earlier: Earlier,
        draft: Draft,
        sample_rate: int,
    ) -> None:
        self._context, self._request, self._studio = context, request, studio
        self._earlier, self._draft, self._rate = earlier, draft, sample_rate
        self._estimate = Estimate(len(request.book.text), [part.spoken for part in request.book.parts])
        short = all(version.speech.seconds <= MAX_REPLAYED_SECONDS for version in earlier.versions)
        self._replays = request.live and short
        self._end = 0.0  # of the latest piece, in the whole audio
        self._began, self._first_audio, self._made_seconds = time.monotonic(), 0.0, 0.0

    async def run(self, stages: Iterator[Plan]) -> None:
        context, stored, count, made = self._context, len(self._draft.pieces), 0, 0
        if self._earlier.continued and self._earlier.continued.entry.state != "complete":
            await context.emit(Notice(f"Going on after piece {stored:,}.", "kept", warning=False))
        while stage := await context.work(next, stages, None):
            for notice in stage.notices:
                await context.emit(notice)
            for task in await context.work(self._earlier.tasks, stage.pieces):
                await self._read(count, task)
                count, made = count + 1, made + (not task.kept)
            if stage.closing_silence:
                self._draft.end_with(await self._pause(stage.closing_silence))
        if made < count:
            text = f"Made {made:,} of {count:,} pieces, and kept the others as they were."
            await context.emit(Notice(text, "kept", warning=False))

    async def _read(self, number: int, task: PieceTask) -> None:
        planned, performer = task.planned, task.parts[0].performer
        if task.notice:
            await self._context.emit(task.notice)
        if isinstance(performer.voice, Reference) and not performer.spec.clones:
            self._draft.notes["likeness"] = "approximate voice match"
        silence = await self._pause(planned.silence, heard=self._replays or not task.kept)
        piece = self._draft.pieces.get(number)
        if task.kept:
            takes, chosen = await self._keep(task)
        else:
            takes = (*(piece.takes if piece else ()), await self._make(number, task))
            chosen = len(takes) - 1
        if piece:
            piece = replace(piece, takes=takes, chosen=chosen)
        else:
            piece = Piece(
                number, planned.typed, planned.performer.id, silence, planned.chapter, takes, chosen
            )
        self._draft.put(piece)
        await self._context.emit(spoken := piece.spoken(self._end))
        self._end = spoken.end
        self._estimate.finish(planned, task.kept)
        await self._report(task, 0)

    async def _make(self, number: int, task: PieceTask) -> Take:
        # The seed of a take that failed its check would fail again.
        seed = seed_after(self._request.seed, fresh_seed() if task.failed else number)
        rate = (await self._studio.narrator(task.parts[0].performer.spec)).sample_rate
        resample, said = Resampler(rate, self._rate), 0.0

        async def play(pcm: Pcm) -> None:
            nonlocal said
            self._first_audio = self._first_audio or time.monotonic() - self._began
            await self._play(resample(pcm))
            await self._report(task, said := said + len(pcm) / rate)

        take = await self._studio.make(replace(task.wanted, seed=seed), task.parts, self._draft.folder, play)
        await self._play(resample.flush())
        self._made_seconds += take.seconds
        self._draft.notes["timing"] = (
            f"{self._made_seconds:.1f} s of speech in {time.monotonic() - self._began:.1f} s, "
            f"first audio after {self._first_audio:.2f} s"
        )
        return take

    async def _keep(self, task: PieceTask) -> tuple[tuple[Take, ...], int]:
        """The stored piece's takes as takes of this speech, and which is chosen."""
        assert task.version and task.stored and self._draft.folder
        source, takes, chosen = task.version.entry.folder, [*task.stored.takes], task.stored.chosen
        unchecked = self._request.check and takes[chosen].heard is None
        if self._replays or unchecked:
            chunks = await self._context.work(list, read_take(source, takes[chosen], self._rate))
            for pcm in chunks if self._replays else ():
                await self._play(pcm)
            if unchecked and chunks:
                clip = Clip(np.concatenate(chunks), self._rate)
                takes[chosen] = await self._studio.checked(takes[chosen], clip, task.parts[0].language)
        if task.version is not self._earlier.continued:
            wanted = task.wanted  # the same sound, but perhaps written or named in another way
            takes[chosen] = replace(
                takes[chosen], typed=wanted.typed, voice=wanted.voice, model=wanted.model, key=wanted.key
            )
            takes = await self._context.io(shared, takes, source, self._draft.folder)
        return tuple(takes), chosen

    async def _pause(self, seconds: float, heard: bool = True) -> float:
        """Its length, in whole samples."""
        samples = round(seconds * self._rate)
        for start in range(0, samples if heard else 0, self._rate):
            await self._play(np.zeros(min(self._rate, samples - start), np.float32))
        return samples / self._rate

    async def _play(self, pcm: Pcm) -> None:
        if len(pcm):
            await self._context.emit(Audio(pcm, self._rate))

    async def _report(self, task: PieceTask, said_seconds: float) -> None:
        if progress := self._estimate.within(task.planned, said_seconds * self._request.speed):
            await self._context.emit(progress)
