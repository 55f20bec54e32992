"""Speaking a text of any length: piece by piece, in steady voices, as one stream of audio."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

import numpy as np

from speech.engine.narration_audio import Fades, Leveller, Tempo
from speech.engine.narration_plan import Line, Piece, Plan, Text, needs_anchor, plan, read_script
from speech.events import Audio, Pcm, Progress, Spoken
from speech.models.catalogue import Entry
from speech.models.contracts import Synthesizer
from speech.models.options import Reference, SpeakOptions, Voice
from speech.runtime.context import Context
from speech.text.split import rough_duration, spoken_seconds

__all__ = ["Line", "Plan", "Text", "narrate", "plan", "read_script"]

_SEEDS = 2**53
_PROGRESS_EVERY_SECONDS = 1.0
_MIN_ANCHOR_SECONDS = 3.0
_MAX_ANCHOR_SECONDS = 30.0


async def narrate(
    context: Context, synthesizer: Synthesizer, entry: Entry, plan: Plan, options: SpeakOptions
) -> None:
    """Emit the plan's notices, then `Audio` and `Progress`, and `Spoken` after each piece."""
    for notice in plan.notices:
        await context.emit(notice)
    narrator = _Narrator(context, synthesizer, entry, plan, options)
    for index, piece in enumerate(plan.pieces):
        await narrator.rest(piece.silence)
        await narrator.say(index, piece)
    await narrator.rest(plan.closing_silence)


class _Narrator:
    def __init__(
        self, context: Context, synthesizer: Synthesizer, entry: Entry, plan: Plan, options: SpeakOptions
    ) -> None:
        self._context = context
        self._synthesizer = synthesizer
        self._entry = entry
        self._options = options
        self._rate = synthesizer.sample_rate
        self._estimate = _Estimate(plan)
        self._samples = 0
        self._anchors: dict[Voice, Reference] = {}  # invented voices, as they were first heard
        self._levellers: dict[Voice, Leveller] = {}

    async def rest(self, seconds: float) -> None:
        samples = round(seconds * self._rate)
        for start in range(0, samples, self._rate):
            await self._emit(np.zeros(min(self._rate, samples - start), np.float32))

    async def say(self, index: int, piece: Piece) -> None:
        start = self._samples
        chunks = self._generate(index, piece) if self._options.raw else self._shaped(index, piece)
        async with aclosing(chunks):
            async for pcm in chunks:
                await self._emit(pcm)
                said = (self._samples - start) / self._rate * self._options.speed
                if progress := self._estimate.within(index, said):
                    await self._context.emit(progress)
        await self._context.emit(Spoken(piece.text, start / self._rate, self._samples / self._rate))
        self._estimate.finish(index)

    async def _emit(self, pcm: Pcm) -> None:
        if len(pcm):
            self._samples += len(pcm)
            await self._context.emit(Audio(pcm, self._rate))

    async def _shaped(self, index: int, piece: Piece) -> AsyncGenerator[Pcm]:
        speed = self._options.speed
        tempo = Tempo(self._rate, speed) if speed != 1 and "speed" not in self._entry.controls else None
        level = self._levellers.setdefault(piece.voice, Leveller(self._rate))
        fades = Fades(self._rate)
        async with aclosing(self._generate(index, piece)) as chunks:
            async for pcm in chunks:
                yield fades(level(tempo(pcm) if tempo else pcm))
        nothing = np.zeros(0, np.float32)
        yield fades(level(tempo(nothing, last=True) if tempo else nothing), last=True)
        level.next_piece()

    async def _generate(self, index: int, piece: Piece) -> AsyncGenerator[Pcm]:
        """The model's own audio. An invented voice is kept, to be the reference of its later pieces."""
        anchor = self._anchors.get(piece.voice)
        seed, speed = self._options.seed, self._options.speed if "speed" in self._entry.controls else 1.0
        options = replace(
            self._options,
            voice=anchor or piece.voice,
            seed=None if seed is None else (seed + index) % (_SEEDS + 1),
            speed=speed,
            language=self._options.language if "language" in self._entry.controls else None,
        )
        settled = anchor is not None and len(anchor.pcm) >= _MIN_ANCHOR_SECONDS * self._rate
        keep = needs_anchor(self._entry, piece.voice) and not settled and not options.raw
        kept = [anchor.pcm] if anchor else []
        async with aclosing(self._synthesizer.speak(self._context, piece.text, options)) as chunks:
            async for pcm in chunks:
                if keep:
                    kept.append(pcm)
                yield pcm
        if keep and kept:
            clip, limit = np.concatenate(kept), round(_MAX_ANCHOR_SECONDS * self._rate)
            transcript = f"{anchor.transcript} {piece.text}" if anchor else piece.text
            self._anchors[piece.voice] = Reference(
                clip[:limit], self._rate, transcript if len(clip) <= limit else None
            )


class _Estimate:
    """How much is done and how long the rest will take, from the speed so far."""

    def __init__(self, plan: Plan) -> None:
        self._lengths = [spoken_seconds(piece.text) for piece in plan.pieces]
        self._total = sum(self._lengths)
        self._done = 0.0
        self._started = self._reported = time.monotonic()

    def finish(self, index: int) -> None:
        self._done += self._lengths[index]

    def within(self, index: int, said_seconds: float) -> Progress | None:
        now = time.monotonic()
        done = self._done + min(said_seconds, self._lengths[index])
        if not done or now - self._reported < _PROGRESS_EVERY_SECONDS:
            return None
        self._reported = now
        left = (now - self._started) * (self._total - done) / done
        text = f"Speaking piece {index + 1:,} of {len(self._lengths):,}, about {rough_duration(left)} left"
        return Progress(text, min(done / self._total, 1.0))
