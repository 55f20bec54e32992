"""Voxtral as a `Transcriber`: live audio frame by frame, and files as pieces side by side."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

import numpy as np

from speech.events import Notice, Word, Words
from speech.layers.placement import Placement
from speech.models.options import TranscribeOptions
from speech.models.voxtral.batches import BLOCK, FileDecoder, FileEncoder, LiveBatch, Turn
from speech.models.voxtral.config import DELAYS, SAMPLE_RATE, delay_frames
from speech.models.voxtral.frames import Frame, count_frames, read_frames
from speech.models.voxtral.network import Voxtral
from speech.models.voxtral.opening import Opening
from speech.models.voxtral.pace import Pace
from speech.models.voxtral.take import Take
from speech.models.voxtral.words import Vocabulary
from speech.runtime.context import Context
from speech.runtime.cutting import Piece, pieces
from speech.runtime.feed import Feed
from speech.runtime.slots import Slots

FILE_SLOTS = 16  # together, the memory of about one live slot
PIECE_SECONDS = 30
PROGRESS_SECONDS = 1.0  # the longest that a file goes without a report
RESTARTED = Notice(
    "Voxtral wrote nothing while someone spoke, so it was restarted. Some words may be missing.",
    code="restarted",
)


@dataclass
class _Job:
    """One caller's stream."""

    context: Context
    delay: int  # frames
    decoded: float = 0.0  # seconds of a file, over all its pieces
    warned: bool = False

    async def must_restart(self, take: Take) -> bool:
        stopped = await take.has_stopped(self.context)
        if take.mute and not self.warned:
            self.warned = True
            await self.context.emit(RESTARTED)
        return stopped


class VoxtralTranscriber:
    sample_rate = SAMPLE_RATE

    def __init__(
        self, vocabulary: Vocabulary, live: LiveBatch, file_encoder: FileEncoder, file_decoder: FileDecoder
    ) -> None:
        self.vocabulary = vocabulary
        self.live, self.file_encoder, self.file_decoder = live, file_encoder, file_decoder
        self._live_slots = Slots(live.slots)
        self._file_slots = Slots(file_decoder.slots)
        self.slot_pools = (self._live_slots, self._file_slots)
        self._encoding = asyncio.Lock()

    def transcribe(self, context: Context, audio: Feed, options: TranscribeOptions) -> AsyncGenerator[Words]:
        job = _Job(context, delay_frames(options.delay_ms))
        return self._follow(job, audio) if audio.live else self._read(job, audio)

    async def _follow(self, job: _Job, audio: Feed) -> AsyncGenerator[Words]:
        pace, heard = Pace(audio), 0.0
        waiting: deque[Frame] = deque()
        async with (
            self._live_slots.take(wait=False) as slot,
            aclosing(read_frames(audio, job.delay)) as frames,
        ):
            with job.context.join_batch(self.live.advance, live=True) as advance:
                await job.context.step(self.live.reset, slot, job.delay)
                take = Take(self.vocabulary, job.delay, 0.0)
                async for arrived in frames:
                    heard = arrived.end + pace.skipped
                    waiting.append(replace(arrived, end=heard))
                    while waiting:
                        frame, began = waiting.popleft(), monotonic()
                        output = await advance(Turn(slot, take.position, take.token, frame.pcm))
                        final = take.add(frame, output)
                        if await job.must_restart(take):
                            final += take.words.finish()
                            waiting.extendleft(reversed(take.replay()))
                            take = Take(self.vocabulary, job.delay, waiting[0].end)
                            await job.context.step(self.live.reset, slot, job.delay)
                        if notice := pace.record(monotonic() - began):
                            await job.context.emit(notice)
                        yield Words(tuple(final), take.words.unfinished, heard)
        yield Words(tuple(take.words.finish()), (), heard)

    async def _read(self, job: _Job, audio: Feed) -> AsyncGenerator[Words]:
        in_order: deque[asyncio.Task[list[Word]]] = deque()
        running: set[asyncio.Task[list[Word]]] = set()
        length = 0.0
        try:
            async with aclosing(pieces(audio, PIECE_SECONDS)) as uncut:
                while True:
                    while len(running) < FILE_SLOTS and (piece := await anext(uncut, None)):
                        in_order.append(asyncio.create_task(self._read_piece(job, piece)))
                        running.add(in_order[-1])
                        length = piece.end
                    if not running:
                        break
                    _, running = await asyncio.wait(
                        running, timeout=PROGRESS_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
                    final: list[Word] = []
                    while in_order and in_order[0] not in running:
                        final += in_order.popleft().result()
                    yield Words(tuple(final), (), min(job.decoded, length))
            yield Words((), (), length)
        finally:
            for task in in_order:
                task.cancel()
            await asyncio.gather(*in_order, return_exceptions=True)

    async def _read_piece(self, job: _Job, piece: Piece) -> list[Word]:
        words: list[Word] = []
        reached = piece.start
        async with self._file_slots.take(wait=True) as slot:
            audio = Feed.of(piece.pcm, SAMPLE_RATE)
            waiting = deque([frame async for frame in read_frames(audio, job.delay, piece.start)])
            while waiting:
                await self._prepare_file_slot(job, slot, waiting)
                take = Take(self.vocabulary, job.delay, waiting[0].end)
                with job.context.join_batch(self.file_decoder.advance) as advance:
                    while waiting:
                        frame = waiting.popleft()
                        words += take.add(frame, await advance(Turn(slot, take.position, take.token)))
                        job.decoded += max(0.0, frame.end - reached)
                        reached = max(reached, frame.end)
                        if await job.must_restart(take):
                            waiting.extendleft(reversed(take.replay()))
                            break
                words += take.words.finish()
        return words

    async def _prepare_file_slot(self, job: _Job, slot: int, frames: deque[Frame]) -> None:
        async with self._encoding:
            pcm = np.concatenate([frame.pcm for frame in frames])
            for first in range(0, len(frames), BLOCK):
                await job.context.step(self.file_encoder.encode, pcm, first, self.file_decoder.sounds[slot])
        await job.context.step(self.file_decoder.reset, slot, job.delay)


async def load(context: Context, folder: Path, placement: Placement) -> VoxtralTranscriber:
    vocabulary = await context.work(Vocabulary, folder / "tekken.json")
    network = await context.work(Voxtral.load, folder, placement)
    opening = await context.step(Opening, network)
    file_encoder = await context.step(FileEncoder, network, opening)
    longest = count_frames(PIECE_SECONDS * SAMPLE_RATE, max(DELAYS))
    file_decoder = await context.step(FileDecoder, network, opening, FILE_SLOTS, longest)
    live = await context.step(LiveBatch, network, opening, placement)
    for batch in (live, file_encoder, file_decoder):
        for shape in batch.shapes():
            await context.step(batch.capture, shape)
    return VoxtralTranscriber(vocabulary, live, file_encoder, file_decoder)
