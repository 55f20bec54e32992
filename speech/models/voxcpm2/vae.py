"""The AudioVAE: 16 kHz audio to latent frames, and latent frames to 48 kHz audio. Both ways are causal."""

from pathlib import Path

import torch
from torch import Tensor, nn

from speech.layers.conv import CausalConv, CausalUpsample, ConvState, Snake
from speech.layers.placement import Placement
from speech.layers.weights import Checkpoint, Weights, fold_weight_norm, load_network
from speech.models.voxcpm2.config import VaeConfig

DILATIONS = (1, 3, 9)


class Chain(nn.Sequential):
    """Layers in a row, over signals [B, T, channels]."""

    def forward(self, x: Tensor, carries: ConvState, active: Tensor | None = None) -> Tensor:  # type: ignore[override]
        for layer in self:
            x = layer(x) if isinstance(layer, Snake | RateCondition | nn.Tanh) else layer(x, carries, active)
        return x


class Unit(Chain):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__(
            Snake(channels),
            CausalConv(channels, channels, 7, dilation=dilation, groups=channels),
            Snake(channels),
            CausalConv(channels, channels, 1),
        )

    def forward(self, x: Tensor, carries: ConvState, active: Tensor | None = None) -> Tensor:  # type: ignore[override]
        return x + super().forward(x, carries, active)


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

    @classmethod
    def load(cls, folder: Path, config: VaeConfig, placement: Placement) -> "AudioVae":
        """Always in float32, as the publisher runs it."""
        checkpoint = Checkpoint.open(folder / "audiovae.pth", key="state_dict")
        weights = _weights(checkpoint, config)
        return load_network(lambda: cls(config), checkpoint, weights, placement.exact())

    def encode(self, pcm: Tensor, carries: ConvState) -> Tensor:
        """Whole frames of audio [B, samples] to latents [B, frames, D]."""
        return self.encoder(pcm[..., None], carries)

    def decode(self, latents: Tensor, carries: ConvState, active: Tensor | None = None) -> Tensor:
        """Latents [B, frames, D] to audio [B, samples]."""
        return self.decoder(latents, carries, active)[..., 0]


def _weights(checkpoint: Checkpoint, config: VaeConfig) -> Weights:
    def conv(theirs: str, ours: str) -> Weights:
        gain, direction = checkpoint[f"{theirs}.weight_g"], checkpoint[f"{theirs}.weight_v"]
        yield f"{ours}.weight", fold_weight_norm(gain, direction)
        yield f"{ours}.bias", checkpoint[f"{theirs}.bias"]

    def snake(theirs: str, ours: str) -> Weights:
        yield f"{ours}.alpha", checkpoint[f"{theirs}.alpha"].flatten()

    def unit(theirs: str, ours: str) -> Weights:
        for index, layer in enumerate((snake, conv, snake, conv)):
            yield from layer(f"{theirs}.block.{index}", f"{ours}.{index}")

    checkpoint.skip(r"encoder\.fc_logvar\..*|decoder\.sr_bin_boundaries")

    last = len(config.encoder_strides) + 1
    yield from conv("encoder.block.0", "encoder.0")
    for stage in range(1, last):
        for index, layer in enumerate((unit, unit, unit, snake, conv)):
            yield from layer(f"encoder.block.{stage}.block.{index}", f"encoder.{stage}.{index}")
    yield from conv("encoder.fc_mu", f"encoder.{last}")

    last = len(config.decoder_strides) + 2
    for index, layer in ((0, conv), (1, conv), (last, snake), (last + 1, conv)):
        yield from layer(f"decoder.model.{index}", f"decoder.{index}")
    for stage in range(2, last):
        for part in ("scale", "bias"):
            table = checkpoint[f"decoder.sr_cond_model.{stage}.{part}_embed.weight"]
            yield f"decoder.{stage}.0.{part}", table[config.rate_class]
        for index, layer in enumerate((snake, conv, unit, unit, unit)):
            yield from layer(f"decoder.model.{stage}.block.{index}", f"decoder.{stage}.{index + 1}")
