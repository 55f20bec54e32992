"""Turns a voice and a persona into a prompt, and keeps the latest few prefilled."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from speech.audio import vad
from speech.audio.loudness import normalise
from speech.audio.resample import resample
from speech.audio.spans import Span, seconds_within, speech_spans
from speech.errors import InputError
from speech.events import Pcm
from speech.layers.attention import RingCache
from speech.models.mimi.network import FRAME_SAMPLES, CodecState, MimiNetwork
from speech.models.options import Arrays, Reference, TalkOptions
from speech.models.personaplex.checkpoint import PresetState, load_presets
from speech.models.personaplex.network import LanguageModel
from speech.models.personaplex.presets import DEFAULT
from speech.models.personaplex.prompt import PREFILL_BLOCK, Prompt, clip_prompt, prefill, preset_prompt
from speech.models.personaplex.tokenizer import Tokenizer
from speech.models.references import VoiceCache
from speech.runtime.context import CALL_RATE, Context
from speech.runtime.cutting import quietest
from speech.runtime.lru import LruCache

VOICE_LUFS = -24.0
MIN_VOICE_SECONDS, MAX_VOICE_SECONDS = 5, 10  # of a longer clip; the presets are about as short
ENCODED_FRAMES = 25  # in one step
KEPT_COLUMNS = 768  # of the latest prompts together: 0.4 GB at the published size, in 16 bits


class PrefixCache:
    def __init__(self, folder: Path, lm: LanguageModel, mimi: MimiNetwork, tokenizer: Tokenizer) -> None:
        self._lm, self._mimi, self._tokenizer = lm, mimi, tokenizer
        self._presets = load_presets(folder)
        self._clips = VoiceCache("personaplex", folder, variant=f"{MAX_VOICE_SECONDS} s")
        self._prefilled: LruCache[RingCache] = LruCache(KEPT_COLUMNS)
        self._column_bytes = 2 * lm.config.num_layers * lm.config.dim * next(lm.parameters()).itemsize

    @property
    def most_bytes(self) -> int:
        return KEPT_COLUMNS * self._column_bytes

    async def get(self, context: Context, options: TalkOptions) -> tuple[Prompt, RingCache]:
        """A call's prompt, and a one-slot cache that has seen it."""
        prompt = await self.prompt(context, options)

        async def make() -> RingCache:
            new_cache = partial(self._lm.temporal.new_cache, 1, block=PREFILL_BLOCK, length=prompt.length)
            cache = await context.step(new_cache)
            for start in range(0, prompt.length, PREFILL_BLOCK):
                await context.step(prefill, self._lm, prompt, cache, start)
            return cache

        voice = options.voice or DEFAULT
        name = (voice.fingerprint, options.raw_voice) if isinstance(voice, Reference) else voice
        return prompt, await self._prefilled.get((name, options.persona), make, prompt.length)

    async def prompt(self, context: Context, options: TalkOptions) -> Prompt:
        voice, persona_ids = options.voice, self._tokenizer.persona_ids(options.persona)
        if isinstance(voice, Reference):
            derive = partial(self._derive, context, voice, options.raw_voice)
            arrays = await (derive() if options.raw_voice else self._clips.get(context, voice, derive))
            return clip_prompt(torch.tensor(arrays["codes"]), persona_ids, self._lm.config)
        return preset_prompt(find_preset(self._presets, voice), persona_ids)

    async def encode(self, context: Context, pcm: Pcm) -> np.ndarray:
        """A clip's codes [F, 8]."""
        pcm = np.pad(pcm, (0, -len(pcm) % FRAME_SAMPLES))
        state = await context.step(self._mimi.encoder.new_state, 1, ENCODED_FRAMES)
        blocks = torch.from_numpy(pcm).split(ENCODED_FRAMES * FRAME_SAMPLES)
        return np.concatenate([await context.step(self._encode_block, block, state) for block in blocks])

    def _encode_block(self, pcm: torch.Tensor, state: CodecState) -> np.ndarray:
        return self._mimi.encode(pcm[None].to(state.cache.position.device), state)[0].cpu().numpy()

    async def _derive(self, context: Context, voice: Reference, raw: bool) -> Arrays:
        pcm = await context.work(resample, voice.pcm, voice.sample_rate, CALL_RATE)
        pcm = pcm if raw else await context.work(best_excerpt, pcm)
        pcm = await context.work(normalise, pcm, CALL_RATE, VOICE_LUFS)
        return {"codes": await self.encode(context, pcm)}


def find_preset(presets: dict[str, PresetState], name: str | None) -> PresetState:
    name = (name or DEFAULT).removesuffix(".pt")
    if not (preset := presets.get(name) or presets.get(name.upper())):
        raise InputError(
            f"PersonaPlex has no voice named {name!r}. Its presets: {', '.join(sorted(presets))}."
        )
    return preset


def best_excerpt(pcm: Pcm) -> Pcm:
    """The 5 to 10 s that hold the most speech, from the start of a phrase to a pause."""
    if len(pcm) <= MAX_VOICE_SECONDS * CALL_RATE:
        return pcm
    speech = speech_spans(resample(pcm, CALL_RATE, vad.SAMPLE_RATE))
    last_start = len(pcm) / CALL_RATE - MIN_VOICE_SECONDS

    def excerpt(start: float) -> Span:
        earliest, latest = start + MIN_VOICE_SECONDS, start + MAX_VOICE_SECONDS
        if ends := [span.end for span in speech if earliest <= span.end <= latest]:
            return Span(start, ends[-1])
        tail = pcm[round(earliest * CALL_RATE) : round(latest * CALL_RATE)]
        return Span(start, earliest + quietest(tail, CALL_RATE) / CALL_RATE)

    starts = [min(span.start, last_start) for span in speech] or [0.0]
    start, end = max(map(excerpt, starts), key=lambda span: seconds_within(speech, *span))
    return pcm[round(start * CALL_RATE) : round(end * CALL_RATE)]
