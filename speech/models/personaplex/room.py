"""How much of the window's pinned part a voice and a persona take. It needs no weights."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import torch

from speech.audio.resample import resample
from speech.layers.attention import MAX_PINNED
from speech.layers.weights import read_config
from speech.models.mimi.network import CODEBOOKS, FRAME_SAMPLES
from speech.models.options import Reference, TalkOptions
from speech.models.personaplex.checkpoint import load_presets
from speech.models.personaplex.config import LmConfig
from speech.models.personaplex.prompt import clip_prompt, preset_prompt
from speech.models.personaplex.tokenizer import Tokenizer
from speech.models.personaplex.voices import best_excerpt, find_preset
from speech.runtime.context import CALL_RATE


class PromptRoom:
    """Counts in frames of the window. Everything here blocks. Get one with `prompt_room`."""

    def __init__(self, folder: Path, window: int | None) -> None:
        self._tokenizer, self._presets = Tokenizer(folder), load_presets(folder)
        self._config = LmConfig(**read_config(folder / "config.json").get("lm", {}))
        self.size = min(MAX_PINNED, min(window or self._config.window, self._config.window) * 3 // 4)

    def used(self, options: TalkOptions) -> int:
        return self._voice_frames(options) + len(self._tokenizer.persona_ids(options.persona))

    def fitting(self, options: TalkOptions, passages: Sequence[str]) -> int:
        """How many of the passages fit after the persona, each on a line of its own."""
        left = self.size - self.used(replace(options, persona=""))

        def tokens(count: int) -> int:
            return len(self._tokenizer.persona_ids("\n".join([options.persona, *passages[:count]])))

        return bisect_right(range(1, min(len(passages), self.size) + 1), left, key=tokens)

    def _voice_frames(self, options: TalkOptions) -> int:
        if not isinstance(voice := options.voice, Reference):
            return preset_prompt(find_preset(self._presets, voice), []).length
        pcm = resample(voice.pcm, voice.sample_rate, CALL_RATE)
        frames = math.ceil(len(pcm if options.raw_voice else best_excerpt(pcm)) / FRAME_SAMPLES)
        return clip_prompt(torch.zeros(frames, CODEBOOKS, dtype=torch.int64), [], self._config).length


@lru_cache(maxsize=1)
def prompt_room(folder: Path, window: int | None = None) -> PromptRoom:
    """Of the checkpoint in a folder. `window` is the owner's setting."""
    return PromptRoom(folder, window)
