"""Mimi's sizes, and the codes of two fixed sounds."""

from dataclasses import dataclass

from speech.layers.transformer import TransformerConfig

POSITIONS_PER_FRAME = 2

# Two frames as PersonaPlex saw them in training. Encoding the same sounds gives other codes.
SILENCE = (948, 243, 1178, 546, 1736, 1030, 1978, 2008)
SINE = (430, 1268, 381, 1611, 1095, 1495, 56, 472)
SINE_HZ = 440


@dataclass(frozen=True)
class MimiConfig:
    """The defaults are the published sizes."""

    dim: int = 512
    n_filters: int = 64
    num_heads: int = 8
    num_layers: int = 8
    ffn_dim: int = 2048
    context: int = 250
    codebook_dim: int = 256
    codebook_size: int = 2048

    @property
    def transformer(self) -> TransformerConfig:
        return TransformerConfig(
            dim=self.dim,
            layers=self.num_layers,
            heads=self.num_heads,
            kv_heads=self.num_heads,
            head_dim=self.dim // self.num_heads,
            ffn_dim=self.ffn_dim,
            eps=1e-5,
            norm="layer",
            ffn="gelu",
            rope_base=10_000,
            # NVIDIA's ring takes both of a frame's positions, and then hides its oldest entry.
            window=self.context - 1,
            frame=POSITIONS_PER_FRAME,
            final_norm=False,
            step=POSITIONS_PER_FRAME,
        )
