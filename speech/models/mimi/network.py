"""Mimi's network. B is slots and F frames; a frame is 1920 samples, two positions, or 8 codes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from speech.layers.attention import RingCache
from speech.layers.conv import CausalConv, CausalUpsample, ConvState
from speech.layers.linear import Linear, product
from speech.layers.state import SlotState
from speech.layers.transformer import Transformer
from speech.models.mimi.config import POSITIONS_PER_FRAME, MimiConfig

STRIDES = (4, 5, 6, 8)
FRAME_SAMPLES = 1920
CODEBOOKS = 8  # of the 32 that are published; PersonaPlex uses no more


@dataclass
class CodecState(SlotState):
    """Of one direction: encoding and decoding share nothing."""

    conv_state: ConvState
    cache: RingCache


class _Direction(nn.Module):
    transformer: Transformer

    def new_state(self, slots: int, frames: int = 1) -> CodecState:
        """For calls of up to `frames` frames."""
        cache = self.transformer.new_cache(slots, block=frames * POSITIONS_PER_FRAME)
        return CodecState(ConvState.of(self, slots), cache)


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = CausalConv(channels, channels // 2, 3)
        self.widen = CausalConv(channels // 2, channels, 1)

    def forward(self, x: Tensor, conv_state: ConvState, active: Tensor | None) -> Tensor:
        return x + self.widen(elu(self.narrow(elu(x), conv_state, active)), conv_state, active)


class Encoder(_Direction):
    def __init__(self, config: MimiConfig) -> None:
        super().__init__()
        widths = [config.n_filters << stage for stage in range(len(STRIDES))]
        self.first = CausalConv(1, config.n_filters, 7)
        self.residuals = nn.ModuleList(Residual(width) for width in widths)
        self.resamplers = nn.ModuleList(
            CausalConv(width, 2 * width, 2 * stride, stride=stride)
            for width, stride in zip(widths, STRIDES, strict=True)
        )
        self.last = CausalConv(2 * widths[-1], config.dim, 3)
        self.transformer = Transformer(config.transformer)
        self.downsample = CausalConv(config.dim, config.dim, 4, stride=POSITIONS_PER_FRAME, bias=False)

    def forward(self, pcm: Tensor, state: CodecState, active: Tensor | None = None) -> Tensor:
        """Samples [B, F * 1920] to the latent [B, F, dim]."""
        conv_state = state.conv_state
        x = self.first(pcm[..., None], conv_state, active)
        for residual, resampler in zip(self.residuals, self.resamplers, strict=True):
            x = resampler(elu(residual(x, conv_state, active)), conv_state, active)
        fresh = state.cache.position == 0
        x = self.transformer(self.last(elu(x), conv_state, active), state.cache, active=active)
        # This one convolution pads with copies of the stream's first position, not with zeros.
        padding = conv_state.by_layer[self.downsample]
        torch.where(fresh[:, None, None], x[:, :1], padding, out=padding)
        return self.downsample(x, conv_state, active)


class Decoder(_Direction):
    def __init__(self, config: MimiConfig) -> None:
        super().__init__()
        widths = [config.n_filters << stage for stage in reversed(range(len(STRIDES)))]
        self.upsample = CausalUpsample(
            config.dim, config.dim, POSITIONS_PER_FRAME, depthwise=True, bias=False
        )
        self.transformer = Transformer(config.transformer)
        self.first = CausalConv(config.dim, 2 * widths[0], 7)
        self.resamplers = nn.ModuleList(
            CausalUpsample(2 * width, width, stride)
            for width, stride in zip(widths, reversed(STRIDES), strict=True)
        )
        self.residuals = nn.ModuleList(Residual(width) for width in widths)
        self.last = CausalConv(config.n_filters, 1, 3)

    def forward(self, latent: Tensor, state: CodecState, active: Tensor | None = None) -> Tensor:
        """The latent [B, F, dim] to samples [B, F * 1920]."""
        conv_state = state.conv_state
        x = self.transformer(self.upsample(latent, conv_state, active), state.cache, active=active)
        x = self.first(x, conv_state, active)
        for resampler, residual in zip(self.resamplers, self.residuals, strict=True):
            x = residual(resampler(elu(x), conv_state, active), conv_state, active)
        return self.last(elu(x), conv_state, active)[..., 0]


class Quantizer(nn.Module):
    """Code 0 is semantic. Codes 1 to 7 quantize another projection of the same latent, residually."""

    def __init__(self, config: MimiConfig) -> None:
        super().__init__()
        self.project_in = Linear(config.dim, 2 * config.codebook_dim, bias=False)
        self.project_out = Linear(2 * config.codebook_dim, config.dim, bias=False)
        self.codebooks = nn.Parameter(torch.empty(CODEBOOKS, config.codebook_size, config.codebook_dim))
        # With minus half of each entry's squared norm as the bias, the nearest entry scores highest.
        self.offsets = nn.Parameter(torch.empty(CODEBOOKS, config.codebook_size))

    def encode(self, latent: Tensor) -> Tensor:
        """[B, F, dim] to codes [B, F, 8]."""
        semantic, residual = self.project_in(latent).chunk(2, dim=-1)
        codes = [self._nearest(0, semantic), self._nearest(1, residual)]
        for book in range(2, CODEBOOKS):
            residual = residual - self.codebooks[book - 1][codes[-1]]
            codes.append(self._nearest(book, residual))
        return torch.stack(codes, dim=-1)

    def decode(self, codes: Tensor) -> Tensor:
        """Codes [B, F, 8] to [B, F, dim]."""
        entries = self.codebooks[torch.arange(CODEBOOKS, device=codes.device), codes]
        return self.project_out(torch.cat([entries[:, :, 0], entries[:, :, 1:].sum(2)], dim=-1))

    def _nearest(self, book: int, x: Tensor) -> Tensor:
        return product(x, self.codebooks[book], self.offsets[book]).argmax(-1)


class MimiNetwork(nn.Module):
    def __init__(self, config: MimiConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        self.quantizer = Quantizer(config)
        self.decoder = Decoder(config)

    def encode(self, pcm: Tensor, state: CodecState, active: Tensor | None = None) -> Tensor:
        return self.quantizer.encode(self.encoder(pcm, state, active))

    def decode(self, codes: Tensor, state: CodecState, active: Tensor | None = None) -> Tensor:
        return self.decoder(self.quantizer.decode(codes), state, active)
