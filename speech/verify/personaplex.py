"""Checks that need PersonaPlex's real files. They have not yet been run on them."""

from pathlib import Path

import torch
from torch import Tensor

from speech.models.mimi import Mimi
from speech.models.mimi.checkpoint import CODEC_FILE
from speech.models.mimi.config import SINE
from speech.models.personaplex.checkpoint import saved_voices
from speech.models.personaplex.config import AGENT_ROWS, AUDIO_CARD, ROWS
from speech.models.personaplex.conversation import PersonaPlex
from speech.models.personaplex.network import LanguageModel
from speech.models.personaplex.prompt import TEXT_PADDING
from speech.runtime.context import Context
from speech.verify.checks import Check, same_file, same_ids
from speech.verify.mimi import checks as codec_checks

CODEC_SHA256 = "09b782f0629851a271227fb9d36db65c041790365f11bbe5d3d59369cf863f50"
TEXT = "<system> You are a helpful assistant."
TEXT_IDS = [607, 4831, 578, 493, 298, 272, 3850, 5019, 263]
ROUNDING = 0.02  # of a sum of 17 vectors in bfloat16, relative to its length


async def checks(context: Context, model: PersonaPlex, folder: Path) -> list[Check]:
    return [
        await context.work(same_file, folder / CODEC_FILE, CODEC_SHA256),
        same_ids("Persona tokens", model.tokenizer.pieces.encode(TEXT), TEXT_IDS),
        *await context.step(_preset_checks, model.batch.lm, *await context.work(_preset_ends, folder)),
        *await codec_checks(context, Mimi(model.batch.mimi), folder),
    ]


def _preset_ends(folder: Path) -> tuple[Tensor, Tensor]:
    """Each preset's first and last embeddings [N, 2, dim], and the column [N, 17] of the last."""
    ends, columns = [], []
    for _, embeddings, ring in saved_voices(folder):
        ends.append(embeddings[[0, -1]])
        columns.append(ring[(len(embeddings) - 1) % len(ring)])
    return torch.stack(ends), torch.stack(columns)


def _preset_checks(lm: LanguageModel, ends: Tensor, last: Tensor) -> list[Check]:
    """The publisher computed the presets' embeddings from the weights, so they test all 17 tables."""
    start = torch.tensor([lm.config.text_card] + [AUDIO_CARD] * (ROWS - 1)).expand_as(last)
    ours = lm.embed(torch.stack([start, last], dim=1).to(lm.row_offsets.device)).float().cpu()
    error = float(((ours - ends).norm(dim=-1) / ours.norm(dim=-1)).max())
    usual = int(((last[:, 0] == TEXT_PADDING) & (last[:, AGENT_ROWS:] == torch.tensor(SINE)).all(1)).sum())
    return [
        Check(
            "Presets' embeddings",
            error <= ROUNDING,
            f"{error:.1%} from the model's own (limit {ROUNDING:.0%})",
            decisive=False,
        ),
        Check(
            "Presets' last columns",
            usual == len(last),
            f"{usual} of {len(last)} hold text padding and the sine",
            decisive=False,
        ),
    ]
