"""PersonaPlex's language model.

The temporal transformer runs across columns. The depformer then chooses the agent's next codes one by one.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from speech.layers.attention import RingCache
from speech.layers.linear import Linear
from speech.layers.sampling import TopKSampler
from speech.layers.transformer import Transformer
from speech.models.mimi.network import CODEBOOKS
from speech.models.options import MAX_TOP_K
from speech.models.personaplex.config import AUDIO_CARD, ROWS, LmConfig


class DepthStep(nn.Module):
    """The depformer has weights of its own for each code."""

    def __init__(self, config: LmConfig, previous_card: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(previous_card + 1, config.depformer_dim)
        self.transformer = Transformer(config.depth)
        self.head = Linear(config.depformer_dim, AUDIO_CARD, bias=False)

    def forward(self, context: Tensor, previous: Tensor, cache: RingCache) -> Tensor:
        """The logits [B, 2048] of the code that follows the token `previous` [B]."""
        return self.head(self.transformer((context + self.embedding(previous))[:, None], cache)[:, 0])


class LanguageModel(nn.Module):
    row_offsets: Tensor

    def __init__(self, config: LmConfig) -> None:
        super().__init__()
        self.config = config
        # One table for all 17 rows, so that a column is one lookup.
        sizes = torch.tensor([config.text_card + 1] + [AUDIO_CARD + 1] * (ROWS - 1), device="cpu")
        self.embedding = nn.Embedding(int(sizes.sum()), config.dim)
        self.register_buffer("row_offsets", sizes.cumsum(0) - sizes)
        self.temporal = Transformer(config.temporal)
        self.text_head = Linear(config.dim, config.text_card, bias=False)
        self.to_depth = Linear(config.dim, CODEBOOKS * config.depformer_dim, bias=False)
        # The published steps 8 to 15 predict the user's codes, which nothing uses.
        cards = [config.text_card] + [AUDIO_CARD] * (CODEBOOKS - 1)
        self.depth = nn.ModuleList(DepthStep(config, card) for card in cards)
        self.sampler = TopKSampler(MAX_TOP_K)

    def new_depth_cache(self, slots: int) -> RingCache:
        first = self.depth[0]
        assert isinstance(first, DepthStep)
        return first.transformer.new_cache(slots, length=CODEBOOKS)

    def embed(self, columns: Tensor) -> Tensor:
        """Columns [..., 17] to the temporal transformer's inputs [..., dim]."""
        return self.embedding(columns + self.row_offsets).sum(-2)

    def choose(self, hidden: Tensor, cache: RingCache, pick: Callable[[int, Tensor], Tensor]) -> Tensor:
        """The next column's text and agent codes [B, 9]. `pick(row, logits)` gives each token [B]."""
        cache.position.zero_()
        tokens = [pick(0, self.text_head(hidden))]
        for step, context in zip(self.depth, self.to_depth(hidden).chunk(CODEBOOKS, dim=-1), strict=True):
            tokens.append(pick(len(tokens), step(context, tokens[-1], cache)))
        return torch.stack(tokens, dim=1)
