"""A call with PersonaPlex, from its prompt to its last frame."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

import numpy as np

from speech.audio.pcm import level_db
from speech.errors import NonFiniteError
from speech.events import Audio, Notice, Pcm, Progress, Ready, Said
from speech.layers.placement import Placement
from speech.models import catalogue
from speech.models.mimi.checkpoint import CODEC_FILE, load_mimi
from speech.models.options import TalkOptions
from speech.models.personaplex.batch import CallBatch, CallState, Line, Reply
from speech.models.personaplex.checkpoint import load_language_model
from speech.models.personaplex.memory import Restorer
from speech.models.personaplex.scribe import scribe
from speech.models.personaplex.text import Speller, Tokenizer
from speech.models.personaplex.voices import Prompts
from speech.runtime.call import SILENT_FRAME, CallClock
from speech.runtime.context import CALL_RATE, FRAME_SECONDS, Context
from speech.runtime.feed import Feed
from speech.runtime.slots import Slots

MAX_SLOTS = 32
QUIET_DB = -42.0
PAUSE_SECONDS = 0.5  # with both sides quiet
FINISHED_SECONDS = 3.0  # of that, after a recording's end
ADVICE = "Use a faster GPU, or choose the model `cascade`."
PROMPT_TOO_LONG = Notice(
    "The voice and persona fill the model's window, so they will fade. Shorten the persona.",
    "prompt_too_long",
)
PROMPT_RESTORED = Notice(
    "The voice and the persona were restored. The agent now remembers only the last part of the call.",
    "prompt_restored",
    warning=False,
)


async def load(context: Context, folder: Path, placement: Placement) -> "PersonaPlex":
    tokenizer = await context.work(Tokenizer, folder)
    lm = await context.work(load_language_model, folder, placement)
    mimi = await context.work(load_mimi, folder / CODEC_FILE, placement)
    slot_bytes = await context.step(lambda: CallState.new(lm, mimi, 1).nbytes)
    slots = await context.step(placement.count_slots, slot_bytes, MAX_SLOTS)
    batch = await context.step(CallBatch, lm, mimi, slots)
    for shape in batch.shapes():
        await context.step(batch.capture, shape)
    return PersonaPlex(
        batch, Slots(slots), tokenizer, await context.work(Prompts, folder, lm, mimi, tokenizer)
    )


class PersonaPlex:
    def __init__(self, batch: CallBatch, slots: Slots, tokenizer: Tokenizer, prompts: Prompts) -> None:
        self.batch, self.slots, self.tokenizer, self.prompts = batch, slots, tokenizer, prompts
        self.slot_pools = (slots,)

    async def converse(self, context: Context, microphone: Feed, options: TalkOptions) -> None:
        async with self.slots.take(wait=not microphone.live) as slot:
            await context.emit(Progress("Preparing the voice and the persona"))
            prompt, primed = await self.prompts.primed(context, options.voice, options.persona)
            random = np.random.default_rng(options.seed)
            line = Line(slot, options.text_sampling, options.audio_sampling, random)
            await context.step(self.batch.begin, line, prompt, primed.cache)
            restorer = Restorer(self.batch, line, primed) if options.restore_prompt else None
            if restorer and not restorer.possible:
                await context.emit(PROMPT_TOO_LONG)
            async with scribe(context, options.transcriber, microphone.live) as overhear:
                with context.join_batch(self.batch.advance, live=microphone.live) as advance:
                    await context.emit(Ready(catalogue.find("personaplex").title))
                    clock = CallClock(context, microphone, ADVICE, overhear)
                    await self._run(context, clock, lambda heard: advance((line, heard)), restorer)

    async def _run(
        self,
        context: Context,
        clock: CallClock,
        advance: Callable[[Pcm], Awaitable[Reply]],
        restorer: Restorer | None,
    ) -> None:
        spell = Speller(self.tokenizer)
        heard: Pcm | None = SILENT_FRAME
        last_sound = 0.0
        restoring: asyncio.Task[None] | None = None
        async with asyncio.TaskGroup() as tasks:
            while heard is not None:
                reply = await advance(heard)
                if not np.isfinite(reply.pcm).all():
                    raise NonFiniteError("PersonaPlex")
                await context.emit(Audio(reply.pcm, CALL_RATE))
                if text := spell(reply.token):
                    await context.emit(Said("agent", text, clock.seconds, clock.seconds + FRAME_SECONDS))
                if text or max(level_db(reply.pcm), level_db(heard)) > QUIET_DB:
                    last_sound = clock.seconds
                quiet = clock.seconds - last_sound
                if restorer and restorer.due(quiet >= PAUSE_SECONDS) and (not restoring or restoring.done()):
                    restoring = tasks.create_task(_restore(context, restorer))
                    if not clock.live:
                        await restoring
                heard = await clock.next_frame(agent_finished=quiet >= FINISHED_SECONDS)
            if restoring:
                restoring.cancel()


async def _restore(context: Context, restorer: Restorer) -> None:
    if await restorer.restore(context):
        await context.emit(PROMPT_RESTORED)
