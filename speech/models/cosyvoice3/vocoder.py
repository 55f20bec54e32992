"""HiFT: a pitch predictor, a harmonic source, and the filter that shapes it into speech.

B is streams and T mel frames. The two convolutions that look ahead run here as causal ones, so their
output comes a few frames late, and a stream's `first` call drops what precedes its start. The samples
of a stream equal those of one pass over the whole mel.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from speech.errors import NonFiniteError
from speech.events import Pcm
from speech.layers.conv import CausalConv, ConvState, Snake
from speech.models.cosyvoice3.config import HOP, MEL_BANDS, N_FFT, VocoderConfig
from speech.runtime.batch import BatchRunner, Shape

SPECTRUM = N_FFT + 2  # two numbers for each bin
PITCH_AHEAD, FILTER_AHEAD = 3, 4  # mel frames
MAX_MAGNITUDE = 100
# The publisher's noise continues a generator seeded with 0, after it has initialised the pitch predictor
# and this many other weights.
DRAWS_BEFORE_NOISE = 1_740_329


class PitchPredictor(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.ahead = CausalConv(MEL_BANDS, channels, PITCH_AHEAD + 1)
        self.layers = nn.ModuleList(CausalConv(channels, channels, 3) for _ in range(4))
        self.head = nn.Linear(channels, 1)

    def forward(self, mel: Tensor, conv_state: ConvState, first: bool) -> Tensor:
        """Mel [B, T, bands] to Hz [B, T]."""
        x = functional.elu(self.ahead(mel, conv_state)[:, PITCH_AHEAD * first :])
        for layer in self.layers:
            x = functional.elu(layer(x, conv_state))
        return self.head(x)[..., 0].abs()


class Residual(nn.Module):
    def __init__(self, channels: int, kernel: int, dilations: list[int]) -> None:
        super().__init__()
        self.activations1 = nn.ModuleList(Snake(channels) for _ in dilations)
        self.convs1 = nn.ModuleList(CausalConv(channels, channels, kernel, dilation=gap) for gap in dilations)
        self.activations2 = nn.ModuleList(Snake(channels) for _ in dilations)
        self.convs2 = nn.ModuleList(CausalConv(channels, channels, kernel) for _ in dilations)

    def forward(self, x: Tensor, conv_state: ConvState, active: Tensor | None) -> Tensor:
        layers = zip(self.activations1, self.convs1, self.activations2, self.convs2, strict=True)
        for snake1, conv1, snake2, conv2 in layers:
            x = x + conv2(snake2(conv1(snake1(x), conv_state, active)), conv_state, active)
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
        self, x: Tensor, source: Tensor, conv_state: ConvState, first: bool, active: Tensor | None
    ) -> Tensor:
        x = functional.leaky_relu(x, self.slope)[:, :, None].expand(-1, -1, self.rate, -1).flatten(1, 2)
        x = self.up(x, conv_state, active)
        # A stream's spectrum has one extra frame, centred on its first sample. The last stage makes a
        # position for it, and the others only read it.
        if first:
            source = functional.pad(source, (0, 0, self.stride - 1, 0))
            x = torch.cat([x[:, 1:2], x], dim=1) if self.stride == 1 else x
        source = self.source_down(source, conv_state, active)[:, -x.shape[1] :]
        x = x + self.source_block(source, conv_state, active)
        return torch.stack([block(x, conv_state, active) for block in self.blocks]).mean(0)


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
        self, mel: Tensor, source: Tensor, conv_state: ConvState, first: bool, active: Tensor | None = None
    ) -> Tensor:
        """The source's spectra, real then imaginary, to the speech's, log magnitude then raw phase."""
        x = self.ahead(mel, conv_state, active)[:, FILTER_AHEAD * first :]
        for stage in self.stages:
            x = stage(x, source, conv_state, first, active)
        return self.out(functional.leaky_relu(x), conv_state, active)


class VocoderBatch(BatchRunner[ConvState]):
    """The filter, for one slot at a time. A shape's variant is (frames, first); a steady hop has graphs."""

    def __init__(self, vocoder: Vocoder, slots: int, hop_frames: int) -> None:
        self.vocoder = vocoder
        sizes = (hop_frames, MEL_BANDS), (hop_frames * vocoder.config.frame_samples // HOP, SPECTRUM)
        example = [np.ones(size, np.float32) for size in sizes]
        super().__init__(ConvState.of(vocoder, slots), example, {(hop_frames, False): [0]}, batched=False)
        generator = torch.Generator().manual_seed(0)
        draws = DRAWS_BEFORE_NOISE + sum(weight.numel() for weight in vocoder.pitch.parameters())
        torch.rand(draws, generator=generator)
        self.noise_state = generator.get_state()

    def step(self, state: ConvState, shape: Shape, active: Tensor, mel: Tensor, source: Tensor) -> Tensor:
        return self.vocoder.filter(mel, source, state, shape.variant[1], active)


class Source:
    """Harmonics and noise at a given pitch. It is made on the host, which has float64 for the phase."""

    def __init__(self, batch: VocoderBatch) -> None:
        self._config = batch.vocoder.config
        self._mix = [weight.cpu() for weight in batch.vocoder.mix.parameters()]
        self._noise = torch.Generator().set_state(batch.noise_state)
        self._turns = torch.zeros(1, dtype=torch.float64)  # of the fundamental

    def noise(self, frames: int) -> Tensor:
        return torch.rand(frames, self._config.frame_samples, self._config.harmonics, generator=self._noise)

    def __call__(self, pitch: Tensor) -> Tensor:
        """Hz [T] to samples. The phase stands still within a frame, as it did in training."""
        config = self._config
        turns = self._turns + (pitch.double() * config.frame_samples / config.sample_rate).cumsum(0)
        self._turns = turns[-1:] % 1
        sines = (math.tau * turns[:, None, None] * torch.arange(1, config.harmonics + 1)).sin().float()
        noise = self.noise(len(pitch))
        waves = torch.where(
            (pitch > config.voiced_above)[:, None, None],
            config.amplitude * sines + config.voiced_noise * noise,
            config.amplitude / 3 * noise,
        )
        return functional.linear(waves, *self._mix).tanh().flatten()


class Waveform:
    """One request's pass through the vocoder. Making it and calling it are engine steps."""

    def __init__(self, batch: VocoderBatch, slot: int) -> None:
        self._batch, self._slot, self._vocoder = batch, slot, batch.vocoder
        self._conv_state = batch.state.row(slot)
        self._conv_state.reset()
        self._source = Source(batch)
        self._window = torch.hann_window(N_FFT)
        self._first = True
        self._samples = torch.zeros(0)  # of the source, from the start of its next spectrum
        self._overlap = torch.zeros(N_FFT // 2 + 1, 0, dtype=torch.complex64)  # the speech's latest spectra

    def __call__(self, mel: Tensor, *, last: bool) -> Pcm:
        """Continue with mel [T, bands]. Audio lags by `FILTER_AHEAD` frames: a first call needs more."""
        first, self._first = self._first, False
        if last:
            mel = functional.pad(mel, (0, 0, 0, FILTER_AHEAD))
        pitch = self._vocoder.pitch(mel[None], self._conv_state, first)[0].cpu()
        source = self._source(pitch[: PITCH_AHEAD - FILTER_AHEAD] if last else pitch)
        samples = (len(mel) - FILTER_AHEAD * first) * self._vocoder.config.frame_samples
        spectra = self._analyse(source, samples // HOP + first, first, last)
        output = self._batch.run({self._slot: (mel.cpu().numpy(), spectra.numpy())}, 0, (len(mel), first))
        speech = self._synthesise(torch.from_numpy(output[0]), first, last)
        if not speech.isfinite().all():
            raise NonFiniteError("CosyVoice3")
        return speech.clamp(-self._vocoder.config.limit, self._vocoder.config.limit).numpy()

    def _analyse(self, source: Tensor, count: int, first: bool, last: bool) -> Tensor:
        """The next `count` spectra of the source: [count, SPECTRUM]."""
        edges = (N_FFT // 2 * first, N_FFT // 2 * last)
        samples = functional.pad(torch.cat([self._samples, source])[None], edges, "reflect")[0]
        self._samples = samples[count * HOP :]
        spectra = torch.fft.rfft(samples.unfold(0, N_FFT, HOP)[:count] * self._window)
        return torch.cat([spectra.real, spectra.imag], dim=1)

    def _synthesise(self, output: Tensor, first: bool, last: bool) -> Tensor:
        """Overlap and add. One hop at each inner edge is left to the call that has all of its spectra."""
        magnitude, phase = output.T.chunk(2)
        spectra = torch.cat(
            [self._overlap, torch.polar(magnitude.exp().clamp(max=MAX_MAGNITUDE), phase.sin())], 1
        )
        self._overlap = spectra[:, 1 - N_FFT // HOP :]
        speech = torch.istft(spectra, N_FFT, HOP, window=self._window)
        return speech[0 if first else HOP : None if last else -HOP]
