"""Turns a stream of mel frames into samples, which equal those of one pass over the whole mel."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from speech.errors import NonFiniteError
from speech.events import Pcm
from speech.layers.conv import ConvState
from speech.layers.graphs import GraphedStep
from speech.models.cosyvoice3.flow import MEL_BANDS
from speech.models.cosyvoice3.vocoder import FILTER_AHEAD, HOP, N_FFT, PITCH_AHEAD, SPECTRUM, Vocoder

MAX_MAGNITUDE = 100
# The publisher's noise continues a generator seeded with 0, after it has initialised the pitch predictor
# and this many other weights.
DRAWS_BEFORE_NOISE = 1_740_329


class VocoderSlots:
    """The vocoder with carries for each slot, and a graph for a steady hop of `hop_frames`."""

    def __init__(self, vocoder: Vocoder, slots: int, hop_frames: int) -> None:
        self.vocoder, self._hop_frames = vocoder, hop_frames
        self.device = vocoder.mix.weight.device
        self.carries = ConvState.of(vocoder, slots)
        self._slots = slots
        self._graphs: GraphedStep[tuple[int, int, bool]] = GraphedStep(self.step, self.device)
        generator = torch.Generator().manual_seed(0)
        draws = DRAWS_BEFORE_NOISE + sum(weight.numel() for weight in vocoder.pitch.parameters())
        torch.rand(draws, generator=generator)
        self.noise_state = generator.get_state()

    def captures(self) -> Iterator[Callable[[], None]]:
        frames = self._hop_frames
        source = torch.zeros(1, frames * self.vocoder.config.frame_samples // HOP, SPECTRUM)
        idle = (torch.zeros(1, frames, MEL_BANDS), source, torch.tensor([False]))
        for slot in range(self._slots) if self._graphs.enabled else ():
            yield partial(self._graphs.capture, (slot, frames, False), *idle)

    def filter(self, slot: int, mel: Tensor, source: Tensor, first: bool) -> Tensor:
        return self._graphs((slot, len(mel), first), mel[None], source[None], torch.tensor([True]))[0]

    def step(self, shape: tuple[int, int, bool], mel: Tensor, source: Tensor, active: Tensor) -> Tensor:
        slot, _, first = shape
        return self.vocoder.filter(mel, source, self.carries.row(slot), first, active)


class Source:
    """Harmonics and noise at a given pitch. It is made on the host, which has float64 for the phase."""

    def __init__(self, slots: VocoderSlots) -> None:
        self._config = slots.vocoder.config
        self._mix = [weight.cpu() for weight in slots.vocoder.mix.parameters()]
        self._noise = torch.Generator().set_state(slots.noise_state)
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

    def __init__(self, slots: VocoderSlots, slot: int) -> None:
        self._slots, self._slot, self._vocoder = slots, slot, slots.vocoder
        self._carries = slots.carries.row(slot)
        self._carries.reset()
        self._source = Source(slots)
        self._window = torch.hann_window(N_FFT)
        self._first = True
        self._samples = torch.zeros(0)  # of the source, from the start of its next spectrum
        self._overlap = torch.zeros(N_FFT // 2 + 1, 0, dtype=torch.complex64)  # the speech's latest spectra

    def __call__(self, mel: Tensor, *, last: bool) -> Pcm:
        """Continue with mel [T, bands]. Audio lags by `FILTER_AHEAD` frames: a first call needs more."""
        first, self._first = self._first, False
        if last:
            mel = functional.pad(mel, (0, 0, 0, FILTER_AHEAD))
        pitch = self._vocoder.pitch(mel[None], self._carries, first)[0].cpu()
        source = self._source(pitch[: PITCH_AHEAD - FILTER_AHEAD] if last else pitch)
        samples = (len(mel) - FILTER_AHEAD * first) * self._vocoder.config.frame_samples
        spectra = self._analyse(source, samples // HOP + first, first, last)
        speech = self._synthesise(self._slots.filter(self._slot, mel, spectra, first).cpu(), first, last)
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
