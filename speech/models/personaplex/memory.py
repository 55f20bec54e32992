"""Puts a call's prompt into its cache, and back again before it slides out of the window."""

import numpy as np
import torch
from torch import Tensor

from speech.layers.attention import RingCache
from speech.models.personaplex.batch import CallBatch, Line
from speech.models.personaplex.network import LanguageModel
from speech.models.personaplex.prompt import Prompt
from speech.runtime.context import Context

BLOCK = 256  # columns in one pass: a usual prompt in one, and short enough to fit between live frames
RECENT_FRAMES = 375  # 30 s of the call follow the restored prompt
SPARE_FRAMES = 125  # that the call may move on while that is computed
MIN_ROOM = 16  # frames of the window that the prompt must leave, for restoring to be of use
# Shares of that room. With a usual prompt the first is near 2048 frames, the reported training length.
RESTORE_AT_A_PAUSE = 0.65
RESTORE_AT_ONCE = 0.85


class Draft:
    """A one-slot cache that is filled on the side, and then handed to a call."""

    def __init__(self, lm: LanguageModel, limit: int, start: "Draft | None" = None) -> None:
        self._lm = lm
        self.limit = limit
        self.cache: RingCache = lm.temporal.new_cache(1, block=BLOCK, length=limit)
        self.length: int = start.length if start else 0
        if start:
            self.cache.adopt(start.cache, start.length)

    def run(self, columns: Tensor, embeddings: Tensor | None = None) -> Tensor:
        """Append `embeddings` [E, dim] and `columns` [N, 17], at most a block in all. Gives their outputs."""
        x = self._lm.embed(columns.to(self.cache.position.device))
        if embeddings is not None:
            x = torch.cat([embeddings.to(x), x])
        self.length += len(x)
        return self._lm.temporal(x[None], self.cache, kv_len=self.length)[0]

    def run_prompt_block(self, prompt: Prompt) -> Tensor:
        start, stop, given = self.length, min(self.length + BLOCK, prompt.length), len(prompt.embeddings)
        return self.run(
            prompt.columns[max(start - given, 0) : max(stop - given, 0)], prompt.embeddings[start:stop]
        )


async def prime(context: Context, lm: LanguageModel, prompt: Prompt) -> Draft:
    draft = await context.step(Draft, lm, prompt.length)
    while draft.length < prompt.length:
        await context.step(draft.run_prompt_block, prompt)
    return draft


class Restorer:
    """Replaces a call's cache with that of a new call: the prompt, then the latest columns."""

    def __init__(self, batch: CallBatch, line: Line, primed: Draft) -> None:
        self._batch, self._line, self._primed = batch, line, primed
        self._room = batch.lm.config.window - primed.length
        self._next_frame = 0

    @property
    def possible(self) -> bool:
        return self._room >= MIN_ROOM

    def due(self, paused: bool) -> bool:
        share = RESTORE_AT_A_PAUSE if paused else RESTORE_AT_ONCE
        return self.possible and self._line.position - self._primed.length >= share * self._room

    async def restore(self, context: Context) -> bool:
        """Runs in the gaps while the call goes on. False if the call outran it."""
        recent, spare = min(RECENT_FRAMES, self._room // 3), min(SPARE_FRAMES, self._room // 4)
        draft = await context.step(Draft, self._batch.lm, self._primed.length + recent + spare, self._primed)
        self._next_frame = self._line.frames - recent
        while (outcome := await context.step(self._catch_up, draft)) is None:
            pass
        return outcome

    def _catch_up(self, draft: Draft) -> bool | None:
        """One block. The last one also swaps the cache, so that no frame can come between."""
        line = self._line
        behind = line.frames - self._next_frame
        if draft.length + behind > draft.limit:
            return False
        draft.run(torch.from_numpy(np.stack(list(line.columns)[-behind:][:BLOCK])))
        if behind > BLOCK:
            self._next_frame += BLOCK
            return None
        self._batch.state.temporal.row(line.slot).adopt(draft.cache, draft.length)
        line.position = draft.length
        return True
