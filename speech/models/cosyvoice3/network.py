"""The talker: a Qwen2 that continues text with speech tokens, 25 to the second. B is slots, T positions."""

import torch
from torch import Tensor, nn

from speech.layers.sampling import draw
from speech.layers.transformer import Transformer
from speech.models.cosyvoice3.config import FIRST_TEXT, TalkerConfig


class Talker(nn.Module):
    def __init__(self, config: TalkerConfig) -> None:
        super().__init__()
        self.config = config
        self.text_embedding = nn.Embedding(config.text_tokens, config.stack.dim)
        self.speech_embedding = nn.Embedding(FIRST_TEXT, config.stack.dim)
        self.stack = Transformer(config.stack)
        self.head = nn.Linear(config.stack.dim, FIRST_TEXT, bias=False)

    def embed(self, ids: Tensor) -> Tensor:
        text = self.text_embedding((ids - FIRST_TEXT).clamp(min=0))
        speech = self.speech_embedding(ids.clamp(max=FIRST_TEXT - 1))
        return torch.where((ids >= FIRST_TEXT)[..., None], text, speech)

    def sample(self, logits: Tensor, recent: Tensor, uniform: Tensor) -> Tensor:
        """Repetition-aware sampling: a token [B], drawn again if it is common in `recent` [B, window]."""
        first = draw(self.nucleus(logits), uniform[:, 0])
        second = draw(self.without(logits, first), uniform[:, 1])
        return torch.where((recent == first[:, None]).sum(-1) >= self.config.repeats, second, first)

    def nucleus(self, logits: Tensor) -> Tensor:
        """The weights [B, N] of the first draw."""
        probabilities = logits.softmax(-1)
        best, tokens = probabilities.topk(self.config.top_k)
        taken_before = best.cumsum(-1) - best
        return torch.zeros_like(probabilities).scatter_(1, tokens, best * (taken_before < self.config.top_p))

    @staticmethod
    def without(logits: Tensor, token: Tensor) -> Tensor:
        """The weights [B, N] of the second draw: the whole distribution, less `token` [B]."""
        return logits.scatter(1, token[:, None], -torch.inf).softmax(-1)
