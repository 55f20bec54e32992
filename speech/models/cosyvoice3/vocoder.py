"""HiFT's networks: the pitch predictor, and the filter that shapes a harmonic source into speech.

B is streams and T mel frames. The two convolutions that look ahead run here as causal ones, so their
output comes a few frames late, and a stream's `first` call drops what precedes its start.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from speech.layers.conv import CausalConv, ConvState, Snake
from speech.layers.placement import Placement
from speech.layers.weights import Checkpoint, Weights, copied, fold_weight_norm, load_network
from speech.models.cosyvoice3.flow import MEL_BANDS

N_FFT, HOP = 16, 4  # of the spectra that go into the filter and come out of it
SPECTRUM = N_FFT + 2  # two numbers for each bin
PITCH_AHEAD, FILTER_AHEAD = 3, 4  # mel frames


@dataclass(frozen=True)
class VocoderConfig:
    sample_rate: int
    channels: int
    pitch_channels: int
    harmonics: int  # with the fundamental
    amplitude: float  # of each harmonic
    voiced_noise: float
    voiced_above: float  # Hz
    rates: list[int]  # this and the next three are by stage
    up_kernels: list[int]
    source_kernels: list[int]
    source_dilations: list[list[int]]
    kernels: list[int]  # these two are by residual block, of which each stage takes the mean
    dilations: list[list[int]]
    slope: float
    limit: float

    @property
    def frame_samples(self) -> int:
        return math.prod(self.rates) * HOP


class PitchPredictor(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.ahead = CausalConv(MEL_BANDS, channels, PITCH_AHEAD + 1)
        self.layers = nn.ModuleList(CausalConv(channels, channels, 3) for _ in range(4))
        self.head = nn.Linear(channels, 1)

    def forward(self, mel: Tensor, carries: ConvState, first: bool) -> Tensor:
        """Mel [B, T, bands] to Hz [B, T]."""
        x = functional.elu(self.ahead(mel, carries)[:, PITCH_AHEAD * first :])
        for layer in self.layers:
            x = functional.elu(layer(x, carries))
        return self.head(x)[..., 0].abs()


class Residual(nn.Module):
    def __init__(self, channels: int, kernel: int, dilations: list[int]) -> None:
        super().__init__()
        self.activations1 = nn.ModuleList(Snake(channels) for _ in dilations)
        self.convs1 = nn.ModuleList(CausalConv(channels, channels, kernel, dilation=gap) for gap in dilations)
        self.activations2 = nn.ModuleList(Snake(channels) for _ in dilations)
        self.convs2 = nn.ModuleList(CausalConv(channels, channels, kernel) for _ in dilations)

    def forward(self, x: Tensor, carries: ConvState, active: Tensor | None) -> Tensor:
        layers = zip(self.activations1, self.convs1, self.activations2, self.convs2, strict=True)
        for snake1, conv1, snake2, conv2 in layers:
            x = x + conv2(snake2(conv1(snake1(x), carries, active)), carries, active)
        return x


class Upsampler(nn.Module):
    """One stage: raises the rate, and mixes in the source at that rate."""

    def __init__(self, config: VocoderConfig, stage: int) -> None:
        super().__init__()
        channels = config.channels >> (stage + 1)
        self.slope, self.rate = config.slope, config.rates[stage]
        self.stride = stride = math.prod(config.rates[stage + 1 :])
        self.up = CausalConv(2 * channels, channels, config.up_kernels[stage])
        self.source_down = CausalConv(SPECTRUM, channels, 2 * stride if stride > 1 else 1, stride=stride)
        self.source_block = Residual(channels, config.source_kernels[stage], config.source_dilations[stage])
        shapes = zip(config.kernels, config.dilations, strict=True)
        self.blocks = nn.ModuleList(Residual(channels, kernel, dilations) for kernel, dilations in shapes)

    def forward(
        self, x: Tensor, source: Tensor, carries: ConvState, first: bool, active: Tensor | None
    ) -> Tensor:
        x = functional.leaky_relu(x, self.slope)[:, :, None].expand(-1, -1, self.rate, -1).flatten(1, 2)
        x = self.up(x, carries, active)
        # A stream's spectrum has one extra frame, centred on its first sample. The last stage makes a
        # position for it, and the others only read it.
        if first:
            source = functional.pad(source, (0, 0, self.stride - 1, 0))
            x = torch.cat([x[:, 1:2], x], dim=1) if self.stride == 1 else x
        source = self.source_down(source, carries, active)[:, -x.shape[1] :]
        x = x + self.source_block(source, carries, active)
        return torch.stack([block(x, carries, active) for block in self.blocks]).mean(0)


class Vocoder(nn.Module):
    def __init__(self, config: VocoderConfig) -> None:
        super().__init__()
        self.config = config
        self.pitch = PitchPredictor(config.pitch_channels)
        self.mix = nn.Linear(config.harmonics, 1)
        self.ahead = CausalConv(MEL_BANDS, config.channels, FILTER_AHEAD + 1)
        self.stages = nn.ModuleList(Upsampler(config, stage) for stage in range(len(config.rates)))
        self.out = CausalConv(config.channels >> len(config.rates), SPECTRUM, 7)

    def filter(
        self, mel: Tensor, source: Tensor, carries: ConvState, first: bool, active: Tensor | None = None
    ) -> Tensor:
        """The source's spectra, real then imaginary, to the speech's, log magnitude then raw phase."""
        x = self.ahead(mel, carries, active)[:, FILTER_AHEAD * first :]
        for stage in self.stages:
            x = stage(x, source, carries, first, active)
        return self.out(functional.leaky_relu(x), carries, active)


def load_vocoder(path: Path, config: VocoderConfig, placement: Placement) -> Vocoder:
    """Always in float32: it is small, and an error in pitch adds up in the phase."""
    checkpoint = Checkpoint.open(path).renamed(_plain_name)
    placement = placement.exact()
    return load_network(lambda: Vocoder(config), checkpoint, _weights(checkpoint, config), placement)


def _plain_name(name: str) -> str:
    """Torch has had two ways to store a weight norm, and a training checkpoint adds a prefix."""
    name = re.sub(r"parametrizations\.weight\.original0$", "weight_g", name.removeprefix("generator."))
    return re.sub(r"parametrizations\.weight\.original1$", "weight_v", name)


def _weights(checkpoint: Checkpoint, config: VocoderConfig) -> Weights:
    def normed(theirs: str, ours: str) -> Weights:
        gain, direction = checkpoint[f"{theirs}.weight_g"], checkpoint[f"{theirs}.weight_v"]
        yield f"{ours}.weight", fold_weight_norm(gain, direction)
        yield f"{ours}.bias", checkpoint[f"{theirs}.bias"]

    def residual(theirs: str, ours: str, dilations: list[int]) -> Weights:
        for layer in (f"{half}.{index}" for half in (1, 2) for index in range(len(dilations))):
            yield f"{ours}.activations{layer}.alpha", checkpoint[f"{theirs}.activations{layer}.alpha"]
            yield from normed(f"{theirs}.convs{layer}", f"{ours}.convs{layer}")

    yield from normed("f0_predictor.condnet.0", "pitch.ahead")
    for layer in range(4):
        yield from normed(f"f0_predictor.condnet.{2 * layer + 2}", f"pitch.layers.{layer}")
    yield from copied(checkpoint, "f0_predictor.classifier", "pitch.head")
    yield from copied(checkpoint, "m_source.l_linear", "mix")
    yield from normed("conv_pre", "ahead")
    for stage, source_dilations in enumerate(config.source_dilations):
        ours = f"stages.{stage}"
        yield from normed(f"ups.{stage}", f"{ours}.up")
        yield from copied(checkpoint, f"source_downs.{stage}", f"{ours}.source_down")
        yield from residual(f"source_resblocks.{stage}", f"{ours}.source_block", source_dilations)
        for block, dilations in enumerate(config.dilations):
            theirs = f"resblocks.{stage * len(config.dilations) + block}"
            yield from residual(theirs, f"{ours}.blocks.{block}", dilations)
    yield from normed("conv_post", "out")
