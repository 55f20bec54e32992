"""A call with PersonaPlex, from its prompt to its last frame."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from speech.audio.pcm import level_db
from speech.errors import NonFiniteError
from speech.events import Audio, Notice, Pcm, Progress, Ready, Said, Tokens
from speech.layers.placement import Placement
from speech.models import catalogue
from speech.models.mimi.checkpoint import CODEC_FILE, load_mimi
from speech.models.options import TalkOptions
from speech.models.personaplex.batch import CallBatch, CallState, Reply
from speech.models.personaplex.checkpoint import load_language_model
from speech.models.personaplex.resume import resume
from speech.models.personaplex.tokenizer import IncrementalDetokenizer, Tokenizer
from speech.models.personaplex.voices import PrefixCache
from speech.runtime.call import SILENT_FRAME, CallClock
from speech.runtime.context import CALL_RATE, FRAME_SECONDS, Context
from speech.runtime.feed import Feed
from speech.runtime.slots import Slots

QUIET_DB = -42.0
FINISHED_SECONDS = 3.0  # with both sides quiet, after a recording's end
ADVICE = "Use a faster GPU, or choose the turn-based call (cascade)."
PROMPT_TOO_LONG = Notice(
    "The voice and persona are too long to keep in the model's window, so they will fade. "
    "Shorten the persona, or lengthen the window.",
    "prompt_too_long",
)


async def load(context: Context, folder: Path, placement: Placement) -> "PersonaPlex":
    tokenizer = await context.work(Tokenizer, folder)
    lm = await context.work(load_language_model, folder, placement)
    mimi = await context.work(load_mimi, folder / CODEC_FILE, placement)
    prefixes = await context.work(PrefixCache, folder, lm, mimi, tokenizer)
    placement = replace(placement, reserved=placement.reserved + prefixes.most_bytes)
    slot_bytes = await context.step(lambda: CallState.new(lm, mimi, 0).slot_bytes)
    batch = await context.step(CallBatch, lm, mimi, await context.step(placement.count_slots, slot_bytes))
    return PersonaPlex(batch, tokenizer, prefixes)


class PersonaPlex:
    def __init__(self, batch: CallBatch, tokenizer: Tokenizer, prefixes: PrefixCache) -> None:
        self.batch, self.tokenizer, self.prefixes = batch, tokenizer, prefixes
        self.slots = Slots(batch.slots)
        self.slot_pools, self.runners = (self.slots,), (batch,)

    async def converse(self, context: Context, microphone: Feed, options: TalkOptions) -> None:
        async with self.slots.take(wait=not microphone.live) as slot:
            await context.emit(Progress("Preparing the voice and the persona"))
            prompt, prefix = await self.prefixes.get(context, options)
            call = await context.step(self.batch.begin, slot, options, prompt, prefix)
            del prefix  # a long one is not kept, and takes as much memory as a slot
            earlier = np.empty(0, int) if options.earlier_tokens is None else options.earlier_tokens
            if resumed := len(earlier) > 0:
                await context.emit(Progress("Reading the earlier conversation"))
                await resume(context, self.batch, call, earlier)
            if options.restore_prompt and not self.batch.can_pin(prompt):
                await context.emit(PROMPT_TOO_LONG)
            with context.join_batch(self.batch.advance, live=microphone.live) as advance:
                await context.emit(Ready(catalogue.find("personaplex").title))
                clock = CallClock(context, microphone, ADVICE)
                await self._run(context, clock, lambda heard: advance((call, heard)), resumed)

    async def _run(
        self, context: Context, clock: CallClock, advance: Callable[[Pcm], Awaitable[Reply]], resumed: bool
    ) -> None:
        detokenize = IncrementalDetokenizer(self.tokenizer)
        heard: Pcm | None = SILENT_FRAME
        last_sound = 0.0
        while heard is not None:
            reply = await advance(heard)
            if not np.isfinite(reply.pcm).all():
                raise NonFiniteError("PersonaPlex")
            await context.emit(Audio(reply.pcm, CALL_RATE))
            text = ""
            if not resumed:  # its first step runs a column that has been told and stored
                await context.emit(Tokens(tuple(reply.column)))
                text = detokenize(reply.column[0])
            resumed = False
            if text:
                await context.emit(Said("agent", text, clock.seconds, clock.seconds + FRAME_SECONDS))
            if text or max(level_db(reply.pcm), level_db(heard)) > QUIET_DB:
                last_sound = clock.seconds
            heard = await clock.next_frame(agent_finished=clock.seconds - last_sound >= FINISHED_SECONDS)
