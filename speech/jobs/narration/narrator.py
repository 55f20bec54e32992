"""One model speaking piece after piece, in steady voices and at an even loudness."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from speech.audio.effects import Fades, Limiter, Tempo, speech_gain
from speech.audio.pcm import level_db
from speech.events import Notice, Pcm
from speech.jobs.narration.plan import PlannedPiece
from speech.models.contracts import Synthesizer
from speech.models.options import MAX_SEED, Reference, SpeakOptions, Voice
from speech.runtime.context import Context
from speech.text.split import spoken_seconds

ATTEMPTS = 3
# A piece's length, as a share of what its text should take. The models' own caps lie at about 3 and 3.6.
MIN_SHARE, MAX_SHARE = 0.35, 2.5
_GRACE_SECONDS = 2.0
_INAUDIBLE_DB = -60.0
_RETRY_STRIDE = 1_000_003  # between the seeds of a piece's attempts, which so differ from its neighbours'
_MIN_ANCHOR_SECONDS = 3.0
_MAX_ANCHOR_SECONDS = 30.0
_NOTHING = np.zeros(0, np.float32)


@runtime_checkable
class Calibrated(Protocol):
    """A synthesizer that knows how loud each of its voices is."""

    async def gain(self, context: Context, voice: Voice) -> float: ...


class Narrator:
    """`anchor` is the voice that the model invented before."""

    def __init__(
        self, context: Context, synthesizer: Synthesizer, options: SpeakOptions, anchor: Reference | None
    ) -> None:
        self.sample_rate = synthesizer.sample_rate
        self._context, self._synthesizer, self._options, self._anchor = context, synthesizer, options, anchor
        self._gains: dict[Voice, float] = {}

    def say(self, piece: PlannedPiece, seed: int | None, opening: bool) -> AsyncGenerator[Pcm]:
        options = replace(self._options, seed=seed, opening=opening)
        return self._generate(piece, options) if options.raw else self._shaped(piece, options)

    async def _shaped(self, piece: PlannedPiece, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        rate, speed, voice = self.sample_rate, options.speed, piece.performer.voice
        tempo = Tempo(rate, speed) if speed != 1 and "speed" not in piece.performer.spec.options else None
        if voice not in self._gains:
            self._gains[voice] = await self._gain(voice)
        gain, limiter, fades = self._gains[voice], Limiter(rate), Fades(rate)

        def shape(pcm: Pcm, last: bool = False) -> Pcm:
            return fades(limiter(gain * (tempo(pcm, last) if tempo else pcm), last), last)

        async with aclosing(self._generate(piece, options)) as chunks:
            async for pcm in chunks:
                yield shape(pcm)
        yield shape(_NOTHING, last=True)

    async def _gain(self, voice: Voice) -> float:
        """It depends on the voice alone, so a whisper stays soft, and a later run gets the same.

        A clone is about as loud as its clip. An invented voice stays as the model made it.
        """
        if isinstance(self._synthesizer, Calibrated):
            return await self._synthesizer.gain(self._context, voice)
        if isinstance(voice, Reference):
            return await self._context.work(speech_gain, voice.pcm, voice.sample_rate)
        return 1.0

    async def _generate(self, piece: PlannedPiece, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        """The model's own audio. An invented voice is kept, to be the reference of its later pieces."""
        spec, invented = piece.performer.spec, piece.performer.invented and not options.raw
        anchor = self._anchor if invented else None
        options = replace(
            options,
            voice=anchor or piece.performer.voice,
            speed=options.speed if "speed" in spec.options else 1.0,
            language=piece.language if "language" in spec.options else None,
        )
        keep = invented and not (anchor and len(anchor.pcm) >= _MIN_ANCHOR_SECONDS * self.sample_rate)
        kept = [anchor.pcm] if anchor else []
        if spec.autoregressive and not (options.live or options.raw):
            chunks = self._retried(piece, options)
        else:
            chunks = self._synthesizer.speak(self._context, piece.text, options)
        async with aclosing(chunks):
            async for pcm in chunks:
                if keep:
                    kept.append(pcm)
                yield pcm
        if keep and kept:
            clip, limit = np.concatenate(kept), round(_MAX_ANCHOR_SECONDS * self.sample_rate)
            transcript = f"{anchor.transcript} {piece.text}" if anchor else piece.text
            self._anchor = Reference(
                clip[:limit], self.sample_rate, transcript if len(clip) <= limit else None
            )

    async def _retried(self, piece: PlannedPiece, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        """The first attempt that neither runs away nor is nearly empty, or else the last, with a warning."""
        expected = spoken_seconds(piece.text) / options.speed * self.sample_rate
        shortest, longest = MIN_SHARE * expected, MAX_SHARE * expected + _GRACE_SECONDS * self.sample_rate
        for attempt in range(ATTEMPTS):
            held, attempted = (
                [_NOTHING],
                replace(options, seed=seed_after(options.seed, attempt * _RETRY_STRIDE)),
            )
            async with aclosing(self._synthesizer.speak(self._context, piece.text, attempted)) as chunks:
                async for pcm in chunks:
                    held.append(pcm)
                    if attempt < ATTEMPTS - 1 and sum(map(len, held)) > longest:
                        break
            whole = np.concatenate(held)
            if shortest <= len(whole) <= longest and level_db(whole) > _INAUDIBLE_DB:
                break
        else:
            fault = "far too long" if len(whole) > longest else "nearly empty"
            text = f"After {ATTEMPTS} attempts, the speech of {piece.typed[:60]!r} is still {fault}."
            await self._context.emit(Notice(text, "implausible"))
        for pcm in held:
            yield pcm


def seed_after(seed: int | None, offset: int) -> int | None:
    return None if seed is None else (seed + offset) % (MAX_SEED + 1)
