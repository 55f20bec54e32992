"""The language models that read text and patches, and plan the next patch.

B is slots, T positions, H the language models' width and W the DiT's. A patch is [F, D].
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from speech.layers.attention import RingCache
from speech.layers.state import SlotState
from speech.layers.transformer import Transformer
from speech.models.voxcpm2.config import Config
from speech.models.voxcpm2.flow import Flow


@dataclass
class Caches(SlotState):
    """The key-value caches of the two language models."""

    base: RingCache
    residual: RingCache

    def adopt(self, source: "Caches", length: int) -> None:
        self.base.adopt(source.base, length)
        self.residual.adopt(source.residual, length)


class PatchEncoder(nn.Module):
    """LocEnc: sums up a patch as one position of the language models."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.patch_encoder.dim
        self.frames_in = nn.Linear(config.vae.latent_dim, width)
        self.summary = nn.Parameter(torch.empty(width))
        self.transformer = Transformer(config.patch_encoder)
        self.out = nn.Linear(width, config.base.dim)

    def forward(self, patches: Tensor) -> Tensor:
        """[N, F, D] to [N, H]."""
        frames = self.frames_in(patches.to(self.summary.dtype))
        tokens = torch.cat([self.summary.expand(len(patches), 1, -1), frames], dim=1)
        return self.out(self.transformer(tokens)[:, 0])


class Fsq(nn.Module):
    """Finite scalar quantisation: a bottleneck of a few levels per channel."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.scale = config.fsq_scale
        self.down = nn.Linear(config.base.dim, config.fsq_dim)
        self.up = nn.Linear(config.fsq_dim, config.base.dim)

    def levels(self, x: Tensor) -> Tensor:
        """The codes before they are rounded."""
        return self.down(x).float().tanh() * self.scale

    def forward(self, x: Tensor) -> Tensor:
        return self.up((self.levels(x).round() / self.scale).to(x.dtype))


class Network(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        dim = config.base.dim
        self.embedding = nn.Embedding(config.vocabulary, dim)
        self.patch_encoder = PatchEncoder(config)
        self.base = Transformer(config.base)
        self.fsq = Fsq(config)
        self.fusion = nn.Linear(2 * dim, dim)
        self.residual = Transformer(config.residual)
        self.base_to_dit = nn.Linear(dim, config.dit.dim)
        self.residual_to_dit = nn.Linear(dim, config.dit.dim)
        self.stop = nn.Sequential(nn.Linear(dim, dim), nn.SiLU(), nn.Linear(dim, 2, bias=False))
        self.flow = Flow(config)

    def new_caches(self, slots: int, length: int) -> Caches:
        return Caches(
            self.base.new_cache(slots, length=length), self.residual.new_cache(slots, length=length)
        )

    def read(
        self, embeds: Tensor, is_audio: Tensor, caches: Caches, kv_len: int, active: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Continue with `embeds` [B, T, H], which are patches where `is_audio` [B, T] and text elsewhere.

        Gives the plan [B, 2, W] of the patch that comes next, and whether it should be the last [B].
        """
        is_audio = is_audio[..., None]
        hidden = self.base(embeds, caches.base, active=active, kv_len=kv_len)
        hidden = torch.where(is_audio, self.fsq(hidden), hidden)
        fused = self.fusion(torch.cat([hidden, embeds * is_audio], dim=-1))
        detail = self.residual(fused, caches.residual, active=active, kv_len=kv_len)
        hidden, detail = hidden[:, -1], detail[:, -1]
        plan = torch.stack([self.base_to_dit(hidden), self.residual_to_dit(detail)], dim=1)
        go_on, stop = self.stop(hidden).unbind(-1)
        return plan, stop > go_on
