"""Runs the talker for many requests at once, and gives each its speech tokens."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from speech.errors import InputError, NonFiniteError
from speech.layers.graphs import GraphedStep, buckets, round_up
from speech.models.cosyvoice3.talker import FILL, SPEECH_TOKENS, START, TASK, Talker
from speech.runtime.context import Context

CAPACITY = 6144  # positions of one request, which is about four minutes of speech
SPANS = buckets(384, CAPACITY)
MIN_PER_TEXT_TOKEN, MAX_PER_TEXT_TOKEN = 2, 20  # speech tokens
SILENT_TOKENS = frozenset({1, 2, 28, 29, 55, 248, 494, 2241, 2242, 2322, 2323})
LONGEST_SILENCE = 5  # tokens
INVALID = -1  # in place of a token, from logits that are not numbers


@dataclass(frozen=True)
class Prompt:
    """What the talker reads besides the text, in its own numbering."""

    instruction: list[int]
    transcript: Sequence[int] = ()  # this and `speech` are an example to continue
    speech: Sequence[int] = ()
    counted: int = 0  # tokens that count as text towards the limits on the speech's length


class Marks(IntEnum):
    """Which marks a draw may give instead of a speech token."""

    NONE = 0
    FILL_ONLY = 1  # asks for more text
    ANY = 2  # each ends the speech


class _Turn(NamedTuple):
    slot: int
    length: int  # positions seen, with `token`
    token: int
    marks: Marks
    recent: list[int]
    uniform: list[float]


class TalkerSlots:
    """The talker with a cache for each slot. Its methods are engine steps."""

    def __init__(self, talker: Talker, slots: int) -> None:
        self.talker = talker
        self.cache = talker.stack.new_cache(slots, length=CAPACITY)
        self.device = self.cache.position.device
        self.block = 64 if self.device.type == "cpu" else 1024  # positions that one short step can read
        self._batches = buckets(1, slots)
        self._graphs: GraphedStep[tuple[int, int]] = GraphedStep(self.step, self.device)

    def captures(self) -> Iterator[Callable[[], None]]:
        for rows, span in product(self._batches, SPANS) if self._graphs.enabled else ():
            yield partial(self._graphs.capture, (rows, span), *self.inputs(rows, []))

    def restart(self, slot: int) -> None:
        self.cache.position[slot] = 0

    def read(self, slot: int, ids: list[int], length: int) -> None:
        """Feed `ids`, after which the slot has seen `length` positions."""
        x = self.talker.embed(torch.tensor([ids], device=self.device))
        self.talker.stack(x, self.cache.row(slot), kv_len=length)

    def advance(self, turns: list[_Turn]) -> list[int]:
        rows, span = max(turn.slot for turn in turns) + 1, max(turn.length for turn in turns)
        if self._graphs.enabled:
            rows, span = round_up(rows, self._batches), round_up(span, SPANS)
        tokens = self._graphs((rows, span), *self.inputs(rows, turns)).tolist()
        for turn in turns:
            if tokens[turn.slot] == INVALID:
                self.cache.row(turn.slot).reset()
        return [tokens[turn.slot] for turn in turns]

    def inputs(self, rows: int, turns: list[_Turn]) -> tuple[Tensor, Tensor]:
        orders = np.zeros((rows, 3 + self.talker.config.sampler.window), np.int64)
        uniform = np.zeros((rows, 2), np.float32)
        for turn in turns:
            orders[turn.slot] = [True, turn.token, turn.marks, *turn.recent]
            uniform[turn.slot] = turn.uniform
        return torch.from_numpy(orders), torch.from_numpy(uniform)

    def step(self, shape: tuple[int, int], orders: Tensor, uniform: Tensor) -> Tensor:
        """Feed one token to each active slot, and draw the next."""
        talker, (rows, span) = self.talker, shape
        active, token, marks, recent = orders[:, 0], orders[:, 1:2], orders[:, 2:3], orders[:, 3:]
        hidden = talker.stack(talker.embed(token), self.cache.rows(0, rows), active=active, kv_len=span)
        logits = talker.head(hidden[:, 0]).float()
        ids = torch.arange(logits.shape[1], device=logits.device)
        allowed = (ids < SPEECH_TOKENS) | (marks == Marks.ANY) | ((marks == Marks.FILL_ONLY) & (ids == FILL))
        drawn = talker.config.sampler(logits.masked_fill(~allowed, -torch.inf), recent, uniform)
        return drawn.masked_fill(~logits.isfinite().all(-1), INVALID)


class Utterance:
    """One request's pass through the talker."""

    def __init__(self, context: Context, slots: TalkerSlots, slot: int, seed: int | None) -> None:
        self._context, self._slots, self._slot = context, slots, slot
        self._config = slots.talker.config
        self._random = np.random.default_rng(seed)
        self._recent = deque([-1] * self._config.sampler.window, maxlen=self._config.sampler.window)
        self._unread: list[int] = []
        self._length = 0  # positions fed
        self._spoken = 0  # speech tokens drawn

    def of_text(self, prompt: Prompt, text: list[int]) -> AsyncGenerator[int]:
        self._unread = [START, *prompt.instruction, *prompt.transcript, *text, TASK, *prompt.speech]
        _check_room(len(self._unread) + MIN_PER_TEXT_TOKEN * len(text))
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
                    if (drawn := await self._next(Marks.FILL_ONLY)) is None:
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
            if (token := await self._next(Marks.ANY if may_end else Marks.NONE)) is None:
                return
            yield token

    async def _next(self, marks: Marks) -> int | None:
        """Feed what is unread and draw a speech token, or None for a mark, which is never fed back."""
        _check_room(self._length + len(self._unread))
        *ids, last = self._unread
        await self._read(ids)
        self._length += 1
        turn = _Turn(
            self._slot, self._length, last, marks, list(self._recent), self._random.random(2).tolist()
        )
        with self._context.join_batch(self._slots.advance) as advance:
            token = await advance(turn)
        if token == INVALID:
            raise NonFiniteError("CosyVoice3")
        if token >= SPEECH_TOKENS:
            self._unread = []
            return None
        self._unread = [token]
        self._recent.append(token)
        self._spoken += 1
        return token

    async def _read(self, ids: list[int]) -> None:
        slots = self._slots
        if not self._length:
            await self._context.step(slots.restart, self._slot)
        for start in range(0, len(ids), slots.block):
            block = ids[start : start + slots.block]
            self._length += len(block)
            await self._context.step(slots.read, self._slot, block, self._length)


def _check_room(positions: int) -> None:
    if positions >= CAPACITY:  # the last place stays free, since a slot that sits out a step writes there
        raise InputError(
            "The text is too long for CosyVoice3 to speak in one piece. Split it into sentences."
        )


async def shorten_silences(tokens: AsyncGenerator[int]) -> AsyncGenerator[int]:
    silence = 0
    async with aclosing(tokens):
        async for token in tokens:
            silence = silence + 1 if token in SILENT_TOKENS else 0
            if silence <= LONGEST_SILENCE:
                yield token
