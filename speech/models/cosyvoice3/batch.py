"""Runs many requests through the talker, the flow and the vocoder. Each holds one slot in all three."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from speech.errors import InputError, NonFiniteError
from speech.events import Pcm, Progress
from speech.layers.attention import RingCache
from speech.layers.placement import Placement
from speech.models.cosyvoice3.checkpoint import load_flow, load_talker, load_vocoder
from speech.models.cosyvoice3.config import (
    EULER_STEPS,
    FILL,
    FRAMES_PER_TOKEN,
    SPEECH_TOKENS,
    START,
    TASK,
    Config,
)
from speech.models.cosyvoice3.flow import Flow, FlowChunk, FlowSolver, VoicePrompt
from speech.models.cosyvoice3.network import Talker
from speech.models.cosyvoice3.vocoder import FILTER_AHEAD, Vocoder, VocoderBatch, Waveform
from speech.runtime.batch import BatchRunner, Shape
from speech.runtime.context import Context
from speech.runtime.slots import Slots

MAX_SLOTS = 8
CAPACITY = 6144  # positions of one request in the talker, which is about four minutes of speech
MIN_KV_LEN = 384  # positions; the shortest cache length that has graphs of its own
MIN_PER_TEXT_TOKEN, MAX_PER_TEXT_TOKEN = 2, 20  # speech tokens
SILENT_TOKENS = frozenset({1, 2, 28, 29, 55, 248, 494, 2241, 2242, 2322, 2323})
MAX_SILENCE = 5  # tokens
INVALID = -1  # in place of a token, from logits that are not numbers
MIN_FIRST_FRAMES = FILTER_AHEAD + 10  # of mel before audio starts, so that it lasts until the next hop


@dataclass(frozen=True)
class Prompt:
    """What the talker reads besides the text, in its own numbering."""

    instruction: list[int]
    transcript: Sequence[int] = ()  # this and `speech` are an example to continue
    speech: Sequence[int] = ()
    counted: int = 0  # tokens that count as text towards the limits on the speech's length


class StopTokens(IntEnum):
    """Which stop tokens a draw may give instead of a speech token."""

    NONE = 0
    FILL_ONLY = 1  # asks for more text
    ANY = 2  # each ends the speech


class StepInput(NamedTuple):
    slot: int
    length: int  # positions seen, with the new token
    values: Sequence[Any]  # as `TalkerBatch.step` takes them


class TalkerBatch(BatchRunner[RingCache]):
    def __init__(self, talker: Talker, slots: int) -> None:
        self.talker = talker
        example = 0, StopTokens.ANY, [-1] * talker.config.repeat_window, np.full(2, 0.5, np.float32)
        kv_lens = talker.stack.graph_kv_lens(MIN_KV_LEN, CAPACITY)
        super().__init__(talker.stack.new_cache(slots, length=CAPACITY), example, kv_lens)
        self.block = 64 if self.device.type == "cpu" else 1024  # positions of a prefill in one engine step

    def prefill(self, slot: int, ids: list[int], start: int) -> None:
        """Feed `ids` from position `start` on."""
        self.state.position[slot] = start
        x = self.talker.embed(torch.tensor([ids], device=self.device))
        self.talker.stack(x, self.state.row(slot), kv_len=start + len(ids))

    def advance(self, inputs: list[StepInput]) -> list[int]:
        tokens = self.run({each.slot: each.values for each in inputs}, max(each.length for each in inputs))
        for index in np.flatnonzero(tokens == INVALID):
            self.state.row(inputs[index].slot).reset()
        return tokens.tolist()

    def step(self, state: RingCache, shape: Shape, active: Tensor, *inputs: Tensor) -> Tensor:
        """Feed one token [B] to each active slot, and draw the next."""
        talker, (token, stop_tokens, recent, uniform) = self.talker, inputs
        hidden = talker.stack(talker.embed(token[:, None]), state, active=active, kv_len=shape.kv_len)
        logits = talker.head(hidden[:, 0]).float()
        ids, stop_tokens = torch.arange(logits.shape[1], device=self.device), stop_tokens[:, None]
        allowed = (
            (ids < SPEECH_TOKENS)
            | (stop_tokens == StopTokens.ANY)
            | ((stop_tokens == StopTokens.FILL_ONLY) & (ids == FILL))
        )
        drawn = talker.sample(logits.masked_fill(~allowed, -torch.inf), recent, uniform)
        return drawn.masked_fill(~logits.isfinite().all(-1), INVALID)


class TalkerSequence:
    """One request's pass through the talker."""

    def __init__(self, context: Context, batch: TalkerBatch, slot: int, seed: int | None) -> None:
        self._context, self._batch, self._slot = context, batch, slot
        self._config = batch.talker.config
        self._random = np.random.default_rng(seed)
        self._recent = deque([-1] * self._config.repeat_window, maxlen=self._config.repeat_window)
        self._unread: list[int] = []
        self._length = 0  # positions fed
        self._spoken = 0  # speech tokens drawn

    def of_text(self, prompt: Prompt, text: list[int]) -> AsyncGenerator[int]:
        self._unread = [START, *prompt.instruction, *prompt.transcript, *text, TASK, *prompt.speech]
        _check_length(len(self._unread) + MIN_PER_TEXT_TOKEN * len(text))
        return self._until_end(prompt.counted + len(text))

    async def of_pieces(self, prompt: Prompt, pieces: AsyncIterable[list[int]]) -> AsyncGenerator[int]:
        """Alternate groups of text and of speech. The example's speech comes first, and is not drawn."""
        text_group, speech_group = self._config.text_group, self._config.speech_group
        self._unread = [START, *prompt.instruction]
        text, example, text_length = list(prompt.transcript), list(prompt.speech), 0
        async for piece in pieces:
            text += piece
            text_length += len(piece)
            while text_length and len(text) >= text_group:
                given, example = example[:speech_group], example[speech_group:]
                self._unread += text[:text_group] + given
                del text[:text_group]
                for _ in range(speech_group - len(given)):
                    if (drawn := await self._next(StopTokens.FILL_ONLY)) is None:
                        break
                    yield drawn
        if not text_length:
            raise InputError("There is no text to speak.")
        self._unread += [*text, TASK, *example]
        async for token in self._until_end(prompt.counted + text_length):
            yield token

    async def _until_end(self, text_length: int) -> AsyncGenerator[int]:
        while self._spoken < MAX_PER_TEXT_TOKEN * text_length:
            may_end = self._spoken >= MIN_PER_TEXT_TOKEN * text_length
            if (token := await self._next(StopTokens.ANY if may_end else StopTokens.NONE)) is None:
                return
            yield token

    async def _next(self, stop_tokens: StopTokens) -> int | None:
        """Feed what is unread and draw a speech token, or None for a stop token, which is never fed back."""
        _check_length(self._length + len(self._unread))
        *ids, last = self._unread
        await self._prefill(ids)
        self._length += 1
        values = last, stop_tokens, list(self._recent), self._random.random(2)
        with self._context.join_batch(self._batch.advance) as advance:
            token = await advance(StepInput(self._slot, self._length, values))
        if token == INVALID:
            raise NonFiniteError("CosyVoice3")
        if token >= SPEECH_TOKENS:
            self._unread = []
            return None
        self._unread = [token]
        self._recent.append(token)
        self._spoken += 1
        return token

    async def _prefill(self, ids: list[int]) -> None:
        for start in range(0, len(ids), self._batch.block):
            block = ids[start : start + self._batch.block]
            await self._context.step(self._batch.prefill, self._slot, block, self._length)
            self._length += len(block)


def _check_length(positions: int) -> None:
    if positions >= CAPACITY:  # the last place stays free, since a slot that sits out a step writes there
        raise InputError(
            "The text is too long for CosyVoice3 to speak in one piece. Split it into sentences."
        )


async def shorten_silences(tokens: AsyncGenerator[int]) -> AsyncGenerator[int]:
    silence = 0
    async with aclosing(tokens):
        async for token in tokens:
            silence = silence + 1 if token in SILENT_TOKENS else 0
            if silence <= MAX_SILENCE:
                yield token


class Token2Wav:
    """One request's speech tokens to audio: through the flow, then through the vocoder."""

    def __init__(self, context: Context, generator: "Generator", slot: int, voice: VoicePrompt) -> None:
        self._context, self._slot, self._voice = context, slot, voice
        self._flow, self._vocoder, self._config = (
            generator.flow,
            generator.vocoder,
            generator.flow.flow.config,
        )

    async def audio(
        self, speech: AsyncIterable[int], speed: float, streamed: bool = True
    ) -> AsyncGenerator[Pcm]:
        """Unless it is `streamed`, the flow sees the whole piece at once, as it must for another speed."""
        context = self._context
        waveform = await context.step(Waveform, self._vocoder, self._slot)
        held: list[Tensor] = []
        started = False
        async with aclosing(
            self.streamed_mel(speech) if streamed and speed == 1 else self.whole_mel(speech, speed)
        ) as hops:
            async for mel, last in hops:
                held.append(mel)
                if started or last or sum(map(len, held)) >= MIN_FIRST_FRAMES:
                    yield await context.step(_vocode, waveform, held, last)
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
            await self._context.step(self._flow.cache_prefix, self._slot, voice, start)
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
        chunk = FlowChunk(
            self._slot, start, min(self._config.chunk_frames, len(tokens) * FRAMES_PER_TOKEN - start)
        )
        await context.step(flow.begin, chunk, self._voice, tokens)
        with context.join_batch(flow.advance) as advance:
            while chunk.step < EULER_STEPS:
                chunk = await advance(chunk)
        mel = await context.step(flow.solved, chunk)
        return mel[max(0, len(self._voice.mel) - start) :]


def _vocode(waveform: Waveform, mels: list[Tensor], last: bool) -> Pcm:
    return waveform(torch.cat(mels), last=last)


def _stretch(mel: Tensor, speed: float) -> Tensor:
    return functional.interpolate(mel.T[None], max(1, int(len(mel) / speed)), mode="linear")[0].T


class Generator:
    def __init__(self, talker: Talker, flow: Flow, vocoder: Vocoder, placement: Placement) -> None:
        count = placement.count_slots(FlowSolver.slot_bytes(flow), MAX_SLOTS)
        self.slots, self.talker, self.flow = Slots(count), TalkerBatch(talker, count), FlowSolver(flow, count)
        self.vocoder = VocoderBatch(vocoder, count, flow.config.chunk_frames)
        self.runners: list[BatchRunner[Any]] = [self.talker, *self.flow.steps, self.vocoder]

    @classmethod
    async def load(
        cls, context: Context, talker_file: Path, config: Config, placement: Placement
    ) -> "Generator":
        talker = await context.work(load_talker, talker_file, config.talker, placement)
        flow = await context.work(load_flow, talker_file.with_name("flow.pt"), config.flow, placement)
        vocoder = await context.work(
            load_vocoder, talker_file.with_name("hift.pt"), config.vocoder, placement
        )
        return await context.step(cls, talker, flow, vocoder, placement)
