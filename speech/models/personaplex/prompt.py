"""Lays a voice and a persona out as columns, and prefills a cache with them.

Column t holds frame t's text and each side's first code, and frame t - 1's other codes. The user's side
is a sine throughout.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from speech.layers.attention import RingCache
from speech.models.mimi.config import SILENCE, SINE
from speech.models.mimi.network import CODEBOOKS
from speech.models.personaplex.checkpoint import PresetState
from speech.models.personaplex.config import AUDIO_CARD, ROWS, LmConfig
from speech.models.personaplex.network import LanguageModel

TEXT_PADDING = 3
GAP_FRAMES = 6  # of silence on each side of the persona
PREFILL_BLOCK = 256  # columns in one pass: a usual prompt in one, and short enough to fit between live frames

_DELAYED = torch.tensor([False] + 2 * ([False] + [True] * (CODEBOOKS - 1)))


@dataclass(frozen=True)
class Prompt:
    embeddings: Tensor  # [E, dim], which a preset gives in place of the first columns
    columns: Tensor  # [N, 17]; the call's first step runs the last of them

    @property
    def length(self) -> int:
        """The columns that are in the cache when the call begins."""
        return len(self.embeddings) + len(self.columns) - 1


def prefill(lm: LanguageModel, prompt: Prompt, cache: RingCache, start: int) -> Tensor:
    """Run the block of the prompt that begins at column `start`. Gives its hidden states [T, dim]."""
    stop, given = min(start + PREFILL_BLOCK, prompt.length), len(prompt.embeddings)
    x = lm.embed(prompt.columns[max(start - given, 0) : max(stop - given, 0)].to(cache.position.device))
    return lm.temporal(torch.cat([prompt.embeddings[start:stop].to(x), x])[None], cache, kv_len=stop)[0]


def preset_prompt(preset: PresetState, persona_ids: list[int]) -> Prompt:
    first, following = preset.columns
    return Prompt(
        preset.embeddings, _columns(first, torch.cat([following[None], _persona_frames(persona_ids)]))
    )


def clip_prompt(codes: Tensor, persona_ids: list[int], config: LmConfig) -> Prompt:
    """From a voice's Mimi codes [F, 8]."""
    frames = torch.cat([_frames([TEXT_PADDING] * len(codes), codes), _persona_frames(persona_ids)])
    frames[0] = torch.tensor([config.text_card] + [AUDIO_CARD] * (ROWS - 1))  # the start column replaces it
    return Prompt(torch.empty(0, config.dim), _columns(frames[0], frames))


def _persona_frames(persona_ids: list[int]) -> Tensor:
    text = [TEXT_PADDING] * GAP_FRAMES + persona_ids + [TEXT_PADDING] * GAP_FRAMES
    return _frames(text, torch.tensor(SILENCE).expand(len(text), -1))


def _frames(text: list[int], agent: Tensor) -> Tensor:
    return torch.cat([torch.tensor(text)[:, None], agent, torch.tensor(SINE).expand(len(text), -1)], dim=1)


def _columns(first: Tensor, frames: Tensor) -> Tensor:
    return torch.cat([first[None], torch.where(_DELAYED, frames[:-1], frames[1:])])
