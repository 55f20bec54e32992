"""Turns a voice and a persona into a primed cache, and keeps the latest few."""

from pathlib import Path

import numpy as np
import torch

from speech.audio.loudness import normalise
from speech.audio.resample import resample
from speech.errors import InputError
from speech.events import Pcm
from speech.models.mimi.network import FRAME_SAMPLES, CodecState, MimiNetwork
from speech.models.options import Arrays, Reference, Voice
from speech.models.personaplex.checkpoint import load_presets
from speech.models.personaplex.memory import Draft, prime
from speech.models.personaplex.network import LanguageModel
from speech.models.personaplex.prompt import Prompt, clip_prompt, preset_prompt
from speech.models.personaplex.text import Tokenizer
from speech.models.references import VoiceCache
from speech.runtime.context import CALL_RATE, Context
from speech.runtime.lru import LruCache

DEFAULT_PRESET = "NATF2"
VOICE_LUFS = -24.0
ENCODED_FRAMES = 25  # in one step
KEPT_PROMPTS = 4  # at half a megabyte per column


class Prompts:
    def __init__(self, folder: Path, lm: LanguageModel, mimi: MimiNetwork, tokenizer: Tokenizer) -> None:
        self._lm, self._mimi, self._tokenizer = lm, mimi, tokenizer
        self._presets = load_presets(folder)
        self._clips = VoiceCache("personaplex", folder)
        self._primed: LruCache[tuple[Prompt, Draft]] = LruCache(KEPT_PROMPTS)

    async def primed(self, context: Context, voice: Voice, persona: str) -> tuple[Prompt, Draft]:
        async def make() -> tuple[Prompt, Draft]:
            prompt = await self.prompt(context, voice, persona)
            return prompt, await prime(context, self._lm, prompt)

        name = voice.fingerprint if isinstance(voice, Reference) else voice or DEFAULT_PRESET
        return await self._primed.get((name, persona), make)

    async def prompt(self, context: Context, voice: Voice, persona: str) -> Prompt:
        persona_ids = self._tokenizer.persona_ids(persona)
        if isinstance(voice, Reference):
            arrays = await self._clips.get(context, voice, lambda: self._derive(context, voice))
            return clip_prompt(torch.tensor(arrays["codes"]), persona_ids, self._lm.config)
        name = (voice or DEFAULT_PRESET).removesuffix(".pt")
        if not (preset := self._presets.get(name) or self._presets.get(name.upper())):
            raise InputError(
                f"PersonaPlex has no voice named {name!r}. Its presets: {', '.join(sorted(self._presets))}."
            )
        return preset_prompt(preset, persona_ids)

    async def encode(self, context: Context, pcm: Pcm) -> np.ndarray:
        """A clip's codes [F, 8]."""
        pcm = np.pad(pcm, (0, -len(pcm) % FRAME_SAMPLES))
        state = await context.step(self._mimi.encoder.new_state, 1, ENCODED_FRAMES)
        blocks = torch.from_numpy(pcm).split(ENCODED_FRAMES * FRAME_SAMPLES)
        return np.concatenate([await context.step(self._encode_block, block, state) for block in blocks])

    def _encode_block(self, pcm: torch.Tensor, state: CodecState) -> np.ndarray:
        return self._mimi.encode(pcm[None].to(state.cache.position.device), state)[0].cpu().numpy()

    async def _derive(self, context: Context, voice: Reference) -> Arrays:
        pcm = await context.work(resample, voice.pcm, voice.sample_rate, CALL_RATE)
        pcm = await context.work(normalise, pcm, CALL_RATE, VOICE_LUFS)
        return {"codes": await self.encode(context, pcm)}
