"""Speaking a text of any length: piece by piece, in steady voices, as one stream of audio."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from speech.audio.effects import Fades, Limiter, Tempo, speech_gain
from speech.audio.pcm import level_db
from speech.events import Audio, Event, Notice, Pcm, Spoken
from speech.jobs.narration.plan import Piece, needs_anchor
from speech.models.catalogue import ModelSpec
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
    """`start` is where its audio begins, in seconds. `anchor` is the voice that the model invented before."""

    def __init__(
        self,
        context: Context,
        synthesizer: Synthesizer,
        spec: ModelSpec,
        options: SpeakOptions,
        start: float = 0,
        anchor: Reference | None = None,
    ) -> None:
        self._context = context
        self._synthesizer = synthesizer
        self._spec = spec
        self._options = options
        self._rate = synthesizer.sample_rate
        self._samples = round(start * self._rate)
        self._anchor = anchor
        self._gains: dict[Voice, float] = {}

    @property
    def seconds(self) -> float:
        return self._samples / self._rate

    async def say(self, index: int, piece: Piece) -> AsyncGenerator[Event]:
        """The silence before the piece and its `Audio`, then `Spoken`. `index` is added to the seed."""
        for audio in self.silence(piece.silence):
            yield audio
        start = self.seconds
        chunks = self._generate(index, piece) if self._options.raw else self._shaped(index, piece)
        async with aclosing(chunks):
            async for pcm in chunks:
                if len(pcm):
                    yield self._audio(pcm)
        yield Spoken(piece.text, start, self.seconds, piece.speaker, piece.typed, piece.chapter)

    async def repeat(self, piece: Piece, earlier: Spoken, chunks: Iterable[Pcm]) -> AsyncGenerator[Event]:
        """As `say`, with the samples of an earlier run. A piece that was reworded keeps its wording."""
        for audio in self.silence(piece.silence):
            yield audio
        start, typed = self.seconds, piece.typed if earlier.text == piece.text else earlier.typed
        for pcm in chunks:
            yield self._audio(pcm)
        yield replace(
            earlier, start=start, end=self.seconds, voice=piece.speaker, typed=typed, chapter=piece.chapter
        )

    def silence(self, seconds: float) -> Iterator[Audio]:
        samples = round(seconds * self._rate)
        for start in range(0, samples, self._rate):
            yield self._audio(np.zeros(min(self._rate, samples - start), np.float32))

    def _audio(self, pcm: Pcm) -> Audio:
        self._samples += len(pcm)
        return Audio(pcm, self._rate)

    async def _shaped(self, index: int, piece: Piece) -> AsyncGenerator[Pcm]:
        speed = self._options.speed
        tempo = Tempo(self._rate, speed) if speed != 1 and "speed" not in self._spec.options else None
        if piece.voice not in self._gains:
            self._gains[piece.voice] = await self._gain(piece.voice)
        gain, limiter, fades = self._gains[piece.voice], Limiter(self._rate), Fades(self._rate)

        def shape(pcm: Pcm, last: bool = False) -> Pcm:
            return fades(limiter(gain * (tempo(pcm, last) if tempo else pcm), last), last)

        async with aclosing(self._generate(index, piece)) as chunks:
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

    async def _generate(self, index: int, piece: Piece) -> AsyncGenerator[Pcm]:
        """The model's own audio. An invented voice is kept, to be the reference of its later pieces."""
        invented = needs_anchor(self._spec, piece.voice) and not self._options.raw
        anchor, controls = self._anchor if invented else None, self._spec.options
        options = replace(
            _reseeded(self._options, index),
            voice=anchor or piece.voice,
            speed=self._options.speed if "speed" in controls else 1.0,
            language=piece.language if "language" in controls else None,
        )
        keep = invented and not (anchor and len(anchor.pcm) >= _MIN_ANCHOR_SECONDS * self._rate)
        kept = [anchor.pcm] if anchor else []
        if self._spec.autoregressive and not (options.live or options.raw):
            chunks = self._retried(piece, options)
        else:
            chunks = self._synthesizer.speak(self._context, piece.text, options)
        async with aclosing(chunks):
            async for pcm in chunks:
                if keep:
                    kept.append(pcm)
                yield pcm
        if keep and kept:
            clip, limit = np.concatenate(kept), round(_MAX_ANCHOR_SECONDS * self._rate)
            transcript = f"{anchor.transcript} {piece.text}" if anchor else piece.text
            self._anchor = Reference(clip[:limit], self._rate, transcript if len(clip) <= limit else None)

    async def _retried(self, piece: Piece, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        """The first attempt that neither runs away nor is nearly empty, or else the last, with a warning."""
        expected = spoken_seconds(piece.text) / options.speed * self._rate
        shortest, longest = MIN_SHARE * expected, MAX_SHARE * expected + _GRACE_SECONDS * self._rate
        for attempt in range(ATTEMPTS):
            held, attempted = [_NOTHING], _reseeded(options, attempt * _RETRY_STRIDE)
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


def _reseeded(options: SpeakOptions, offset: int) -> SpeakOptions:
    return (
        options if options.seed is None else replace(options, seed=(options.seed + offset) % (MAX_SEED + 1))
    )
