"""One request's way from speech tokens to audio: through the flow, then through the vocoder."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing

import torch
from torch import Tensor
from torch.nn import functional

from speech.events import Pcm, Progress
from speech.models.cosyvoice3.flow import EULER_STEPS, FRAMES_PER_TOKEN
from speech.models.cosyvoice3.solver import FlowSlots, Stage, VoicePrompt
from speech.models.cosyvoice3.vocoder import FILTER_AHEAD
from speech.models.cosyvoice3.waveform import VocoderSlots, Waveform
from speech.runtime.context import Context

# Audio starts with no less than this, so that it can last until the next hop.
MIN_FIRST_FRAMES = FILTER_AHEAD + 10


class Rendition:
    def __init__(
        self, context: Context, flow: FlowSlots, vocoder: VocoderSlots, slot: int, voice: VoicePrompt
    ):
        self._context, self._flow, self._vocoder = context, flow, vocoder
        self._slot, self._voice = slot, voice
        self._config = flow.flow.config

    async def audio(self, speech: AsyncIterable[int], speed: float) -> AsyncGenerator[Pcm]:
        context = self._context
        waveform = await context.step(Waveform, self._vocoder, self._slot)
        held: list[Tensor] = []
        started = False
        async with aclosing(
            self.streamed_mel(speech) if speed == 1 else self.whole_mel(speech, speed)
        ) as hops:
            async for mel, last in hops:
                held.append(mel)
                if started or last or sum(map(len, held)) >= MIN_FIRST_FRAMES:
                    yield await context.step(_sound, waveform, held, last)
                    held, started = [], True

    async def streamed_mel(self, speech: AsyncIterable[int]) -> AsyncGenerator[tuple[Tensor, bool]]:
        """Each chunk's new frames, as soon as its tokens exist, and whether it is the last."""
        voice, config = self._voice, self._config
        tokens = list(voice.tokens)

        def can_solve() -> bool:
            return len(tokens) >= (start + config.chunk_frames) // FRAMES_PER_TOKEN + config.tokens_ahead

        start = await self._context.step(self._flow.resume, self._slot, voice)
        while can_solve():
            await self._context.emit(Progress(f"Taking on the voice: {start / len(voice.mel):.0%}"))
            await self._solve(tokens, start)
            start += config.chunk_frames
            await self._context.step(self._flow.bookmark, self._slot, voice, start)
        async for token in speech:
            tokens.append(token)
            if can_solve():
                yield await self._solve(tokens, start), False
                start += config.chunk_frames
        end = len(tokens) * FRAMES_PER_TOKEN
        if end > len(voice.mel):
            for rest in range(start, end, config.chunk_frames):
                yield await self._solve(tokens, rest), rest + config.chunk_frames >= end

    async def whole_mel(
        self, speech: AsyncIterable[int], speed: float
    ) -> AsyncGenerator[tuple[Tensor, bool]]:
        """The same hops, from a mel that is solved at once and then stretched in time."""
        spoken = [token async for token in speech]
        if not spoken:
            return
        solving = self._flow.solve_whole(self._voice, self._voice.tokens + spoken)
        while (mel := await self._context.step(next, solving)) is None:
            pass
        mel = await self._context.step(_stretch, mel[len(self._voice.mel) :], speed)
        hops = mel.split(self._config.chunk_frames)
        for hop in hops:
            yield hop, hop is hops[-1]

    async def _solve(self, tokens: list[int], start: int) -> Tensor:
        """The frames of the chunk at `start` that lie beyond the prompt."""
        context, flow = self._context, self._flow
        stage = Stage(
            self._slot, start, min(self._config.chunk_frames, len(tokens) * FRAMES_PER_TOKEN - start)
        )
        await context.step(flow.begin, stage, self._voice, tokens)
        with context.join_batch(flow.advance) as advance:
            while stage.step < EULER_STEPS:
                stage = await advance(stage)
        mel = await context.step(flow.solved, stage)
        return mel[max(0, len(self._voice.mel) - start) :]


def _sound(waveform: Waveform, mels: list[Tensor], last: bool) -> Pcm:
    return waveform(torch.cat(mels), last=last)


def _stretch(mel: Tensor, speed: float) -> Tensor:
    return functional.interpolate(mel.T[None], max(1, int(len(mel) / speed)), mode="linear")[0].T
