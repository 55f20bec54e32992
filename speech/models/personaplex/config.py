"""PersonaPlex's sizes. A column is one frame's tokens: the text, the agent's 8 codes and the user's 8."""

from dataclasses import dataclass

from speech.layers.transformer import TransformerConfig
from speech.models.mimi.network import CODEBOOKS

AUDIO_CARD = 2048  # also the audio rows' start token
AGENT_ROWS = 1 + CODEBOOKS  # with the text
ROWS = AGENT_ROWS + CODEBOOKS


@dataclass(frozen=True)
class LmConfig:
    """The defaults are the published sizes, which its own config does not give."""

    dim: int = 4096
    num_heads: int = 32
    num_layers: int = 32
    ffn_hidden: int = 11264
    context: int = 3000
    text_card: int = 32000  # also the text row's start token
    depformer_dim: int = 1024
    depformer_num_heads: int = 16
    depformer_num_layers: int = 6
    depformer_ffn_hidden: int = 2816

    @property
    def window(self) -> int:
        return self.context - 1  # the publisher's ring hides its oldest entry

    @property
    def temporal(self) -> TransformerConfig:
        heads = self.num_heads
        sizes = (self.dim, self.num_layers, heads, heads, self.dim // heads, self.ffn_hidden)
        return TransformerConfig(*sizes, eps=1e-8, rope_base=10_000, window=self.window, pins_prompt=True)

    @property
    def depth(self) -> TransformerConfig:
        dim, heads = self.depformer_dim, self.depformer_num_heads
        sizes = (dim, self.depformer_num_layers, heads, heads, dim // heads, self.depformer_ffn_hidden)
        return TransformerConfig(*sizes, eps=1e-8, final_norm=False)
