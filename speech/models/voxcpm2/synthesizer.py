"""VoxCPM2 as a synthesizer, with its guards against speech that does not end.

Audio that has been played cannot be taken back, so an attempt is either streamed or open to a retry.
It is held back for a retry where that is cheap (a text of a few tokens) or asked for (raw, with a
seed, which promises the publisher's waveform). Every other attempt streams, and ends at the cap.
"""

import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from speech.events import Notice, Pcm, Progress
from speech.layers.placement import Placement
from speech.models.options import SpeakOptions
from speech.models.voxcpm2.generator import Generator, Prompt, Take
from speech.models.voxcpm2.prompting import Prompter, styled
from speech.models.voxcpm2.stepper import DEFAULT_GUIDANCE, DEFAULT_STEPS
from speech.models.voxcpm2.tokenizer import Tokenizer
from speech.runtime.context import Context

RUNAWAY_PATCHES_PER_TOKEN = 6
GRACE_PATCHES = 10  # between a runaway and the cap
MAX_PATCHES = 4096
RETRIES = 2
SHORT_TEXT_TOKENS = 4
CUT_OFF = Notice(
    "VoxCPM2 did not come to an end, so a piece was cut off. Try another seed or a shorter text.", "cut_off"
)


class VoxCpm2:
    def __init__(self, generator: Generator, folder: Path, placement: Placement) -> None:
        self.generator = generator
        self.slot_pools = (generator.slots,)
        self.tokenizer = Tokenizer(folder)
        self.sample_rate = generator.config.vae.output_rate
        self.precision = f"{placement.dtype} {placement.quantize}"
        self._prompter = Prompter(generator, self.tokenizer, folder, self.precision)

    async def speak(self, context: Context, text: str, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        style, text = styled(text, options)
        prompt = await self._prompter.prompt(context, style, text, options)
        tokens = len(self.tokenizer.encode(style + text))
        runaway = RUNAWAY_PATCHES_PER_TOKEN * tokens
        take = Take(
            seed=secrets.randbits(53) if options.seed is None else options.seed,
            longest=min(runaway + GRACE_PATCHES, MAX_PATCHES),
            steps=options.steps or DEFAULT_STEPS,
            guidance=DEFAULT_GUIDANCE if options.guidance is None else options.guidance,
        )
        reproducing = options.raw and options.seed is not None
        for _ in range(RETRIES if reproducing or tokens <= SHORT_TEXT_TOKENS else 0):
            if held := await self._unless_runaway(context, prompt, take, runaway):
                for pcm in held:
                    yield pcm
                return
            take = replace(take, seed=take.seed + 1)
        async with aclosing(self._attempt(context, prompt, take)) as chunks:
            async for pcm in chunks:
                yield pcm

    async def _unless_runaway(self, context: Context, prompt: Prompt, take: Take, runaway: int) -> list[Pcm]:
        """A whole attempt, or nothing as soon as it has `runaway` patches."""
        held = []
        long_wait = runaway > RUNAWAY_PATCHES_PER_TOKEN * SHORT_TEXT_TOKENS
        async with aclosing(self._attempt(context, prompt, take)) as chunks:
            async for pcm in chunks:
                held.append(pcm)
                if len(held) == runaway:
                    return []
                if long_wait:
                    seconds = len(held) * len(pcm) / self.sample_rate
                    await context.emit(Progress(f"Speaking: {seconds:.1f} s made, held back until the end"))
        return held

    async def _attempt(self, context: Context, prompt: Prompt, take: Take) -> AsyncGenerator[Pcm]:
        async with aclosing(self.generator.generate(context, prompt, take)) as patches:
            async for patch in patches:
                yield patch.pcm
        if not patch.stop:
            await context.emit(CUT_OFF)


async def load(context: Context, folder: Path, placement: Placement) -> VoxCpm2:
    generator = await Generator.load(context, folder, placement)
    return await context.work(VoxCpm2, generator, folder, placement)
