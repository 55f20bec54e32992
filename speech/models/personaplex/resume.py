"""Continues a call from the columns that its steps ran.

All but the last are prefilled behind the prompt. The last is run again as the new call's first step, so its
logits are those of the unbroken call. Mimi's encoder and decoder start afresh.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from speech.errors import InputError
from speech.models.personaplex.batch import CallBatch, CallSlot
from speech.models.personaplex.config import AGENT_ROWS, AUDIO_CARD, ROWS
from speech.models.personaplex.prompt import PREFILL_BLOCK
from speech.runtime.context import Context


async def resume(context: Context, batch: CallBatch, call: CallSlot, tokens: NDArray[np.integer]) -> None:
    """`call` has just begun. Of the columns [F, 17], it gets the latest that fit in its window."""
    room = max(batch.state.temporal.capacity - call.position, 1)
    columns = torch.tensor(tokens[-room:].astype(np.int64))
    largest = torch.tensor([batch.lm.config.text_card] + [AUDIO_CARD] * (ROWS - 1))
    if columns.shape[1:] != (ROWS,) or ((columns < 0) | (columns > largest)).any():
        raise InputError("This call cannot be continued: its tokens are damaged, or are another model's.")
    for start in range(0, len(columns) - 1, PREFILL_BLOCK):
        await context.step(_prefill, batch, call, columns[:-1][start : start + PREFILL_BLOCK])
    await context.step(_set_next_column, batch, call, columns[-1])


def _prefill(batch: CallBatch, call: CallSlot, columns: Tensor) -> None:
    """Straight into the slot: no position wraps round, so its ring needs no room for a block."""
    call.position += len(columns)
    embedded = batch.lm.embed(columns.to(batch.device))[None]
    batch.lm.temporal(embedded, batch.state.row(call.slot).temporal, kv_len=call.position)


def _set_next_column(batch: CallBatch, call: CallSlot, column: Tensor) -> None:
    state = batch.state.row(call.slot)
    state.chosen.copy_(column[:AGENT_ROWS])
    state.heard.copy_(column[AGENT_ROWS:])
