"""VoxCPM2 as a synthesizer, with its guards against speech that does not end.

Audio that has been played cannot be taken back, so an attempt is either streamed or open to a retry.
It is held back for a retry where that is cheap (a text of a few tokens) or asked for (raw, with a
seed, which promises the publisher's waveform). Every other attempt streams, and ends at the cap.
"""

import re
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from speech.audio.resample import resample
from speech.errors import InputError
from speech.events import Notice, Pcm, Progress
from speech.layers.placement import Placement
from speech.models.options import Arrays, Reference, SpeakOptions
from speech.models.references import VoiceCache
from speech.models.voxcpm2.batch import DEFAULT_GUIDANCE, DEFAULT_STEPS, Generator, Prompt, SamplingParams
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

_BRACKETS = re.compile(r"[()（）]")
_OPENING_ASIDE = re.compile(r"^(?:[(（][^()（）]*[)）]\s*)+")
_UNSPACED_SCRIPT = re.compile(r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")


class VoxCpm2:
    def __init__(self, generator: Generator, folder: Path, placement: Placement) -> None:
        self.generator = generator
        self.slot_pools, self.runners = (generator.slots,), (generator.batch,)
        self.tokenizer = Tokenizer(folder)
        self.sample_rate = generator.config.vae.output_rate
        precision = f"{placement.dtype} {placement.quantize} {placement.cache_dtype or ''}".strip()
        self._references = VoiceCache("voxcpm2-reference", folder, variant=precision)
        self._continued = VoiceCache("voxcpm2-continued", folder, variant=precision)

    async def speak(self, context: Context, text: str, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        style, text = styled(text, options)
        prompt = await self.prompt(context, style, text, options)
        tokens = len(self.tokenizer.encode(style + text))
        runaway = RUNAWAY_PATCHES_PER_TOKEN * tokens
        params = SamplingParams(
            seed=secrets.randbits(53) if options.seed is None else options.seed,
            longest=min(runaway + GRACE_PATCHES, MAX_PATCHES),
            steps=options.steps or DEFAULT_STEPS,
            guidance=DEFAULT_GUIDANCE if options.guidance is None else options.guidance,
        )
        reproducing = options.raw and options.seed is not None
        for _ in range(RETRIES if reproducing or tokens <= SHORT_TEXT_TOKENS else 0):
            if held := await self._unless_runaway(context, self._attempt(context, prompt, params), runaway):
                for pcm in held:
                    yield pcm
                return
            params = replace(params, seed=params.seed + 1)
        async with aclosing(self._attempt(context, prompt, params)) as chunks:
            async for pcm in chunks:
                yield pcm

    async def _unless_runaway(self, context: Context, chunks: AsyncGenerator[Pcm], runaway: int) -> list[Pcm]:
        """A whole attempt, or nothing as soon as it has `runaway` patches."""
        held = []
        long_wait = runaway > RUNAWAY_PATCHES_PER_TOKEN * SHORT_TEXT_TOKENS
        async with aclosing(chunks):
            async for pcm in chunks:
                held.append(pcm)
                if len(held) == runaway:
                    return []
                if long_wait:
                    seconds = len(held) * len(pcm) / self.sample_rate
                    await context.emit(Progress(f"Speaking: {seconds:.1f} s made, held back until the end"))
        return held

    async def _attempt(self, context: Context, prompt: Prompt, params: SamplingParams) -> AsyncGenerator[Pcm]:
        async with aclosing(self.generator.generate(context, prompt, params)) as patches:
            async for patch in patches:
                yield patch.pcm
        if not patch.stop:
            await context.emit(CUT_OFF)

    async def prompt(self, context: Context, style: str, text: str, options: SpeakOptions) -> Prompt:
        """A clip is a reference. With its words and no style, which would be read aloud, it is continued too.

        Raw speech uses a clip in one way only: continued if it can be, and else as a reference.
        """
        voice, encode = options.voice, self.tokenizer.encode
        if voice is None:
            return Prompt(encode(style + text))
        if isinstance(voice, str):
            raise InputError(f"VoxCPM2 has no voice named {voice!r}. Give a saved voice, a clip or a style.")
        transcript = voice.transcript or ""
        if style or not transcript.strip():
            return Prompt(encode(style + text), await self._as_reference(context, voice))
        continued = await self._as_continued(context, voice)
        if options.raw:
            return Prompt(encode(transcript.lstrip(" ") + text), continued=continued)
        return Prompt(encode(joined(transcript, text)), await self._as_reference(context, voice), continued)

    async def _as_reference(self, context: Context, voice: Reference) -> Arrays:
        async def derive() -> Arrays:
            return await self.generator.read_reference(context, await self._resampled(context, voice))

        return await self._references.get(context, voice, derive)

    async def _as_continued(self, context: Context, voice: Reference) -> Arrays:
        async def derive() -> Arrays:
            return await self.generator.read_continued(context, await self._resampled(context, voice))

        return await self._continued.get(context, voice, derive)

    async def _resampled(self, context: Context, voice: Reference) -> Pcm:
        rate = self.generator.config.vae.input_rate
        return await context.work(resample, voice.pcm, voice.sample_rate, rate)


def styled(text: str, options: SpeakOptions) -> tuple[str, str]:
    """The style in the brackets that the model knows it by, or nothing; and the text to speak."""
    text = re.sub(r"\s+", " ", text).lstrip()
    if not options.raw:  # an aside at the very start would pass for a style, and go unspoken
        text = _OPENING_ASIDE.sub(lambda aside: _without_brackets(aside[0]) + " ", text).strip()
    if not text:
        raise InputError("There is no text to speak.")
    style = _without_brackets(options.style or "")
    return f"({style})" if style else "", text


def _without_brackets(text: str) -> str:
    return " ".join(_BRACKETS.sub(" ", text).split())


def joined(transcript: str, text: str) -> str:
    """A clip's words and the text that continues them, with a space where the script has one."""
    transcript = " ".join(transcript.split())
    return transcript + ("" if _UNSPACED_SCRIPT.match(transcript[-1]) else " ") + text


async def load(context: Context, folder: Path, placement: Placement) -> VoxCpm2:
    generator = await Generator.load(context, folder, placement)
    return await context.work(VoxCpm2, generator, folder, placement)
