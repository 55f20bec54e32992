"""Speaking a text of any length: piece by piece, in steady voices, as one stream of audio."""

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace

import numpy as np

from speech.audio.effects import Fades, Leveller, Tempo
from speech.events import Audio, Event, Pcm, Progress, Spoken
from speech.jobs.narration.plan import Piece, Plan, needs_anchor
from speech.models.catalogue import Entry
from speech.models.contracts import Synthesizer
from speech.models.options import MAX_SEED, Reference, SpeakOptions, Voice
from speech.runtime.context import Context
from speech.text.split import rough_duration, spoken_seconds

_PROGRESS_EVERY_SECONDS = 1.0
_MIN_ANCHOR_SECONDS = 3.0
_MAX_ANCHOR_SECONDS = 30.0


def narrate(
    context: Context, synthesizer: Synthesizer, entry: Entry, plan: Plan, options: SpeakOptions
) -> AsyncGenerator[Event]:
    """The plan's notices, then `Audio` and `Progress`, and `Spoken` after each piece."""
    return _Narrator(context, synthesizer, entry, options).read(plan)


class _Narrator:
    def __init__(
        self, context: Context, synthesizer: Synthesizer, entry: Entry, options: SpeakOptions
    ) -> None:
        self._context = context
        self._synthesizer = synthesizer
        self._entry = entry
        self._options = options
        self._rate = synthesizer.sample_rate
        self._samples = 0
        self._anchors: dict[Voice, Reference] = {}  # invented voices, as they were first heard
        self._levellers: dict[Voice, Leveller] = {}

    async def read(self, plan: Plan) -> AsyncGenerator[Event]:
        for notice in plan.notices:
            yield notice
        estimate = _Estimate(plan)
        for index, piece in enumerate(plan.pieces):
            for audio in self._silence(piece.silence):
                yield audio
            start = self._samples
            chunks = self._generate(index, piece) if self._options.raw else self._shaped(index, piece)
            async with aclosing(chunks):
                async for pcm in chunks:
                    if len(pcm):
                        yield self._audio(pcm)
                    said = (self._samples - start) / self._rate * self._options.speed
                    if progress := estimate.within(index, said):
                        yield progress
            yield Spoken(piece.text, start / self._rate, self._samples / self._rate, piece.speaker)
            estimate.finish(index)
        for audio in self._silence(plan.closing_silence):
            yield audio

    def _silence(self, seconds: float) -> Iterator[Audio]:
        samples = round(seconds * self._rate)
        for start in range(0, samples, self._rate):
            yield self._audio(np.zeros(min(self._rate, samples - start), np.float32))

    def _audio(self, pcm: Pcm) -> Audio:
        self._samples += len(pcm)
        return Audio(pcm, self._rate)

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
            seed=None if seed is None else (seed + index) % (MAX_SEED + 1),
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
