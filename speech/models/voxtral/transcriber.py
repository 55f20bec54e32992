"""Voxtral as a `Transcriber`: live audio frame by frame, and files as excerpts side by side."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

import numpy as np

from speech.audio.spans import speech_spans
from speech.errors import NonFiniteError
from speech.events import Notice, Pcm, Word, Words
from speech.layers.placement import Placement
from speech.models.options import TranscribeOptions
from speech.models.voxtral.batch import BLOCK, FILE_SLOTS, Runners, StepInput
from speech.models.voxtral.config import (
    END,
    EXCERPT_SECONDS,
    FLUSH,
    FRAME,
    INVALID,
    LEFT_PAD,
    LOOK_AHEAD,
    SAMPLE_RATE,
    SILENT_STEPS,
    WAIT,
    delay_frames,
)
from speech.models.voxtral.tokenizer import IncrementalDetokenizer, Vocabulary
from speech.runtime.context import Context
from speech.runtime.cutting import Excerpt, excerpts
from speech.runtime.feed import Feed
from speech.runtime.pacing import Pacer
from speech.runtime.slots import Slots

PROGRESS_SECONDS = 1.0  # the longest that a file goes without a report
MAX_LAG_SECONDS = 2.0  # behind the clock, before live audio is skipped
MUTE_SECONDS = 5  # of speech without any text, before the model is restarted
CHECK_FRAMES = 50  # without text, between two runs of the voice detector
REPLAY_FRAMES = 250  # the most that is heard again after a restart
ADVICE = "Choose Whisper for live captions, or transcribe a recording."
RESTARTED = Notice(
    "Voxtral wrote nothing while someone spoke, so it was restarted. Some words may be missing.",
    code="restarted",
)


@dataclass(frozen=True)
class Frame:
    pcm: Pcm  # the samples that are new to its step, look-ahead included
    end: float  # seconds
    replayable: bool = True


async def read_frames(audio: Feed, delay: int, start: float = 0) -> AsyncGenerator[Frame]:
    """The left padding's last frame, the audio's frames, then the right padding's. No audio gives none."""
    samples = index = 0
    while index < 1 + math.ceil(samples / FRAME) + delay + FLUSH:
        wanted = FRAME if index else LOOK_AHEAD
        new = await audio.read(wanted)
        samples += len(new)
        if not samples:
            return
        pcm = np.zeros(FRAME, np.float32)
        pcm[-wanted:][: len(new)] = new
        yield Frame(pcm, start + min(index * FRAME, samples) / SAMPLE_RATE, replayable=index > 0)
        index += 1


class Generation:
    """One run of the decoder, from its prompt until the audio ends or it has to be restarted."""

    def __init__(self, vocabulary: Vocabulary, delay: int, start: float) -> None:
        self.position = SILENT_STEPS
        self.token = WAIT  # the next step's input
        self.words = IncrementalDetokenizer(start)
        self._vocabulary = vocabulary
        self._delay = delay
        self._unwritten: deque[Frame] = deque(maxlen=REPLAY_FRAMES)  # heard since the last text
        self._unchecked = 0  # frames
        self._missed_speech = 0.0  # seconds

    def add(self, frame: Frame, output: int) -> list[Word]:
        """Record the step that heard `frame`, and return the words that it completed."""
        if output == INVALID:
            raise NonFiniteError("Voxtral")
        self._unwritten.append(frame)
        self.position += 1
        if self.position <= LEFT_PAD + self._delay:  # the prompt goes on
            return []
        self.token = output
        time = self._unwritten[-1 - self._delay].end
        piece = self._vocabulary[output]
        self._unchecked += 1
        if piece:
            self._unchecked, self._missed_speech = 0, 0.0
            while len(self._unwritten) > self._delay:
                self._unwritten.popleft()
        return self.words.add(piece, time)

    @property
    def mute(self) -> bool:
        return self._missed_speech >= MUTE_SECONDS

    async def has_stopped(self, context: Context) -> bool:
        """Whether the model has written its end token, or writes nothing while someone speaks."""
        if self._unchecked >= CHECK_FRAMES:
            due = list(self._unwritten)[-self._delay - self._unchecked : -self._delay]
            self._unchecked = 0
            spans = await context.work(speech_spans, np.concatenate([frame.pcm for frame in due]))
            self._missed_speech += sum(span.seconds for span in spans)
        return self.token == END or self.mute

    def replay(self) -> list[Frame]:
        """What the next generation starts with: the padding's last frame, then the audio since the last text.

        No frame is replayed twice, so a model that stops every time still gets to the end.
        """
        missed = [replace(frame, replayable=False) for frame in self._unwritten if frame.replayable]
        first = missed[0] if missed else self._unwritten[-1]
        return [Frame(np.zeros_like(first.pcm), first.end, replayable=False), *missed]


@dataclass
class _Session:
    """One caller's stream."""

    context: Context
    delay: int  # frames
    decoded: float = 0.0  # seconds of a file, over all its excerpts
    warned: bool = False

    async def must_restart(self, run: Generation) -> bool:
        stopped = await run.has_stopped(self.context)
        if run.mute and not self.warned:
            self.warned = True
            await self.context.emit(RESTARTED)
        return stopped


class VoxtralTranscriber:
    sample_rate = SAMPLE_RATE

    def __init__(self, vocabulary: Vocabulary, runners: Runners) -> None:
        self.vocabulary, self.runners = vocabulary, runners
        self.live, self.file_encoder, self.file_decoder = runners
        self._live_slots, self._file_slots = Slots(self.live.slots), Slots(FILE_SLOTS)
        self.slot_pools = (self._live_slots, self._file_slots)
        self._encoding = asyncio.Lock()

    def transcribe(self, context: Context, audio: Feed, options: TranscribeOptions) -> AsyncGenerator[Words]:
        session = _Session(context, delay_frames(options.delay_ms))
        return self._transcribe_live(session, audio) if audio.live else self._transcribe_file(session, audio)

    async def _transcribe_live(self, session: _Session, audio: Feed) -> AsyncGenerator[Words]:
        pacer, heard = Pacer(session.context, audio, ADVICE), 0.0
        waiting: deque[Frame] = deque()
        async with (
            self._live_slots.take(wait=False) as slot,
            aclosing(read_frames(audio, session.delay)) as frames,
        ):
            with session.context.join_batch(self.live.advance, live=True) as advance:
                await session.context.step(self.live.reset, slot, session.delay)
                run = Generation(self.vocabulary, session.delay, 0.0)
                async for arrived in frames:
                    heard = arrived.end + pacer.skipped
                    waiting.append(replace(arrived, end=heard))
                    while waiting:
                        frame, began = waiting.popleft(), monotonic()
                        output = await advance(StepInput(slot, run.position, run.token, frame.pcm))
                        final = run.add(frame, output)
                        if await session.must_restart(run):
                            final += run.words.finish()
                            waiting.extendleft(reversed(run.replay()))
                            run = Generation(self.vocabulary, session.delay, waiting[0].end)
                            await session.context.step(self.live.reset, slot, session.delay)
                        await pacer.record(monotonic() - began, FRAME)
                        yield Words(tuple(final), run.words.unfinished, heard)
                        if pacer.lag > MAX_LAG_SECONDS and not audio.ended:
                            heard += (skipped := len(await pacer.skip()) / audio.sample_rate)
                            yield Words((), run.words.unfinished, heard, skipped=skipped)
        await pacer.report()
        yield Words(tuple(run.words.finish()), (), heard)

    async def _transcribe_file(self, session: _Session, audio: Feed) -> AsyncGenerator[Words]:
        in_order: deque[asyncio.Task[list[Word]]] = deque()
        running: set[asyncio.Task[list[Word]]] = set()
        length = 0.0
        try:
            async with aclosing(excerpts(audio, EXCERPT_SECONDS)) as uncut:
                while True:
                    while len(running) < FILE_SLOTS and (excerpt := await anext(uncut, None)):
                        in_order.append(asyncio.create_task(self._transcribe_excerpt(session, excerpt)))
                        running.add(in_order[-1])
                        length = excerpt.end
                    if not running:
                        break
                    _, running = await asyncio.wait(
                        running, timeout=PROGRESS_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
                    final: list[Word] = []
                    while in_order and in_order[0] not in running:
                        final += in_order.popleft().result()
                    yield Words(tuple(final), (), min(session.decoded, length))
            yield Words((), (), length)
        finally:
            for task in in_order:
                task.cancel()
            await asyncio.gather(*in_order, return_exceptions=True)

    async def _transcribe_excerpt(self, session: _Session, excerpt: Excerpt) -> list[Word]:
        words: list[Word] = []
        reached = excerpt.start
        async with self._file_slots.take(wait=True) as slot:
            audio = Feed.of(excerpt.pcm, SAMPLE_RATE)
            waiting = deque([frame async for frame in read_frames(audio, session.delay, excerpt.start)])
            while waiting:
                await self._prepare_file_slot(session, slot, waiting)
                run = Generation(self.vocabulary, session.delay, waiting[0].end)
                with session.context.join_batch(self.file_decoder.advance) as advance:
                    while waiting:
                        frame = waiting.popleft()
                        words += run.add(frame, await advance(StepInput(slot, run.position, run.token)))
                        session.decoded += max(0.0, frame.end - reached)
                        reached = max(reached, frame.end)
                        if await session.must_restart(run):
                            waiting.extendleft(reversed(run.replay()))
                            break
                words += run.words.finish()
        return words

    async def _prepare_file_slot(self, session: _Session, slot: int, frames: deque[Frame]) -> None:
        async with self._encoding:
            pcm = np.concatenate([frame.pcm for frame in frames])
            embeds = self.file_decoder.state.embeds[slot]
            for first in range(0, len(frames), BLOCK):
                await session.context.step(self.file_encoder.encode, pcm, first, embeds)
        await session.context.step(self.file_decoder.reset, slot, session.delay)


async def load(context: Context, folder: Path, placement: Placement) -> VoxtralTranscriber:
    vocabulary = await context.work(Vocabulary, folder / "tekken.json")
    return VoxtralTranscriber(vocabulary, await Runners.load(context, folder, placement))
