"""The AudioVAE: 16 kHz audio to latent frames, and latent frames to 48 kHz audio. Both ways are causal."""

import torch
from torch import Tensor, nn

from speech.layers.conv import CausalConv, CausalUpsample, ConvState, Snake
from speech.models.voxcpm2.config import VaeConfig

DILATIONS = (1, 3, 9)


class Chain(nn.Sequential):
    """Layers in a row, over signals [B, T, channels]."""

    def forward(self, x: Tensor, conv_state: ConvState, active: Tensor | None = None) -> Tensor:  # type: ignore[override]
        for layer in self:
            x = (
                layer(x)
                if isinstance(layer, Snake | RateCondition | nn.Tanh)
                else layer(x, conv_state, active)
            )
        return x


class Unit(Chain):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__(
            Snake(channels),
            CausalConv(channels, channels, 7, dilation=dilation, groups=channels),
            Snake(channels),
            CausalConv(channels, channels, 1),
        )

    def forward(self, x: Tensor, conv_state: ConvState, active: Tensor | None = None) -> Tensor:  # type: ignore[override]
        return x + super().forward(x, conv_state, active)


class RateCondition(nn.Module):
    """Tells the decoder which sample rate to fill."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.empty(channels))
        self.bias = nn.Parameter(torch.empty(channels))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.bias, x, self.scale)


def _units(channels: int) -> list[Unit]:
    return [Unit(channels, dilation) for dilation in DILATIONS]


def _encoder(config: VaeConfig) -> Chain:
    channels = config.encoder_dim
    chain = Chain(CausalConv(1, channels, 7))
    for stride in config.encoder_strides:
        downsample = CausalConv(channels, 2 * channels, 2 * stride, stride=stride)
        chain.append(Chain(*_units(channels), Snake(channels), downsample))
        channels *= 2
    chain.append(CausalConv(channels, config.latent_dim, 3))
    return chain


def _decoder(config: VaeConfig) -> Chain:
    latent, channels = config.latent_dim, config.decoder_dim
    chain = Chain(CausalConv(latent, latent, 7, groups=latent), CausalConv(latent, channels, 1))
    for stride in config.decoder_strides:
        upsample = CausalUpsample(channels, channels // 2, stride)
        chain.append(Chain(RateCondition(channels), Snake(channels), upsample, *_units(channels // 2)))
        channels //= 2
    chain.extend([Snake(channels), CausalConv(channels, 1, 7), nn.Tanh()])
    return chain


class AudioVae(nn.Module):
    def __init__(self, config: VaeConfig) -> None:
        super().__init__()
        self.encoder = _encoder(config)
        self.decoder = _decoder(config)

    def encode(self, pcm: Tensor, conv_state: ConvState) -> Tensor:
        """Whole frames of audio [B, samples] to latents [B, frames, D]."""
        return self.encoder(pcm[..., None], conv_state)

    def decode(self, latents: Tensor, conv_state: ConvState, active: Tensor | None = None) -> Tensor:
        """Latents [B, frames, D] to audio [B, samples]."""
        return self.decoder(latents, conv_state, active)[..., 0]
