"""The approximate voice match: it moves a Piper voice's pitch and timbre toward a reference.

Accent and rhythm stay Piper's. Speech is taken apart and put together by the WORLD vocoder.
docs/models/piper.md gives the recipe. Every call blocks.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pyworld
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speech.audio.resample import Resampler, resample
from speech.errors import InputError
from speech.events import Pcm

Array: TypeAlias = NDArray[np.float64]

RATE = 16_000
FRAME_MS = 10
HOP = RATE * FRAME_MS // 1000
FFT_SIZE = 1024
CEPSTRA = 40
LOW_VOICE_HZ = 155
SPEECH_RANGE_DB = 35  # frames further than this below the loud ones are pauses
MIN_VOICED_FRAMES = 50
PITCH_RANGE_RATIOS = (0.6, 1.4)
WARPS = np.linspace(0.84, 1.18, 18)
WARP_FRAMES = 400  # enough to choose the warp by
PRIOR_FRAMES = 80  # a short reference's covariance leans on Piper's, as if by this many frames
ENERGY_RESTORED = 0.6
EQUALISER_SIZE = 512
EQUALISER_STRENGTH = 0.5  # the two mean spectra also differ by what was said
EQUALISER_GAINS = (0.5, 2)  # 6 dB either way
MARGIN = 5 * HOP  # analysed on each side of a stretch that is converted
CROSSFADE = HOP // 2

CALIBRATION_TEXT = (
    "Each morning the old baker would open his shop, sweep the yellow porch, and watch the boats go by. "
    "A few children usually joined him, asking for thick slices of warm bread. "
    "Why should anyone hurry through such a pleasure? The noise of the village could wait an hour."
)


@dataclass(frozen=True)
class Analysis:
    """A recording at `RATE`, and those of its frames that hold speech."""

    samples: Array
    f0: Array  # [frames], in Hz; 0 where unvoiced
    envelope: Array  # [frames, bins], power

    @classmethod
    def of(cls, pcm: Pcm, sample_rate: int, *, careful: bool) -> Analysis:
        """`careful` tracks the pitch by the slower method that a real recording needs."""
        samples = resample(pcm, sample_rate, RATE).astype(np.float64)
        if len(samples) >= MIN_VOICED_FRAMES * HOP:
            f0, times = pyworld.harvest(samples, RATE, frame_period=FRAME_MS) if careful else _pitch(samples)
            envelope = pyworld.cheaptrick(samples, f0, times, RATE, fft_size=FFT_SIZE)
            speech = _is_speech(envelope)
            if np.count_nonzero(f0[speech]) >= MIN_VOICED_FRAMES:
                return cls(samples, f0[speech], envelope[speech])
        raise InputError("The reference has too little voiced speech for a voice match.")

    @property
    def voiced(self) -> NDArray[np.bool_]:
        return self.f0 > 0

    @property
    def low(self) -> bool:
        return bool(np.median(self.f0[self.voiced]) < LOW_VOICE_HZ)


@dataclass(frozen=True)
class Match:
    """Every field is an array, so that it can be cached."""

    low: NDArray[np.bool_]  # which of the two voices it starts from
    pitch: Array  # the slope and offset of log F0
    warp: Array
    voiced_map: Array  # [CEPSTRA, CEPSTRA - 1]: a matrix, then a row of offsets
    speech_map: Array
    equaliser: Array  # the taps of a filter

    @classmethod
    def fit(cls, piper: Analysis, reference: Analysis) -> Match:
        target = _cepstra(reference.envelope)[:, 1:]
        warp = _best_warp(piper.envelope[piper.voiced], target[reference.voiced])
        source = _cepstra(_warped(piper.envelope, warp))[:, 1:]
        match = cls(
            low=np.array(reference.low),
            pitch=_pitch_map(piper.f0[piper.voiced], reference.f0[reference.voiced]),
            warp=np.array(warp),
            voiced_map=_gaussian_map(source[piper.voiced], target[reference.voiced]),
            speech_map=_gaussian_map(source, target),
            equaliser=np.ones(1),
        )
        trial = match._convert(piper.samples)
        taps = _equaliser(trial, reference.samples)
        as_loud_as_piper = piper.samples.std() / np.convolve(trial, taps).std()
        return replace(match, equaliser=taps * as_loud_as_piper)

    def stream(self, chunks: Iterable[Pcm], sample_rate: int) -> Iterator[Pcm]:
        """Convert speech as it comes. WORLD cannot resume, so stretches are joined at quiet frames."""
        down, up = Resampler(sample_rate, RATE), Resampler(RATE, sample_rate)
        fade = np.linspace(0, 1, CROSSFADE, dtype=np.float32)
        held: Pcm = np.zeros(MARGIN, np.float32)  # starts with the margin that has already been given out
        overlap = held[:CROSSFADE]

        def converted(pcm: Pcm) -> Pcm:
            moved = self._convert(pcm.astype(np.float64))[MARGIN:]
            result = np.tanh(moved, dtype=np.float32)  # WORLD's pulses are peakier than speech
            result[:CROSSFADE] = result[:CROSSFADE] * fade + overlap * fade[::-1]
            return result

        for chunk in chunks:
            held = np.concatenate([held, down(chunk)])
            if len(held) > 6 * MARGIN:
                cut = _quietest_frame(held[:-MARGIN])
                result = converted(held[: cut + MARGIN])
                overlap, held = result[-MARGIN:][:CROSSFADE], held[cut - MARGIN :]
                yield up(result[:-MARGIN])
        held = np.concatenate([held, down.flush(), np.zeros(MARGIN, np.float32)])
        yield np.concatenate([up(converted(held)[:-MARGIN]), up.flush()])

    def _convert(self, samples: Array) -> Array:
        """At `RATE`, and to the same length."""
        f0, times = _pitch(samples)
        envelope = self._timbre(f0, pyworld.cheaptrick(samples, f0, times, RATE, fft_size=FFT_SIZE))
        aperiodicity = pyworld.d4c(samples, f0, times, RATE, fft_size=FFT_SIZE)
        f0[f0 > 0] = np.exp(np.polyval(self.pitch, np.log(f0[f0 > 0])))
        moved = pyworld.synthesize(f0, envelope, aperiodicity, RATE, FRAME_MS)[: len(samples)]
        return np.convolve(moved, self.equaliser, "same")

    def _timbre(self, f0: Array, envelope: Array) -> Array:
        cepstra = _cepstra(_warped(envelope, float(self.warp)))
        for frames, affine in ((f0 > 0, self.voiced_map), (f0 == 0, self.speech_map)):
            cepstra[frames, 1:] = cepstra[frames, 1:] @ affine[:-1] + affine[-1]
        moved = pyworld.decode_spectral_envelope(cepstra, RATE, FFT_SIZE)
        lost = envelope.sum(axis=1, keepdims=True) / moved.sum(axis=1, keepdims=True)
        return moved * lost**ENERGY_RESTORED


def median_pitch(pcm: Pcm, sample_rate: int) -> float:
    """In Hz, or 0 if nothing is voiced."""
    f0, _ = _pitch(resample(pcm, sample_rate, RATE).astype(np.float64))
    return float(np.median(f0[f0 > 0])) if f0.any() else 0.0


def _pitch(samples: Array) -> tuple[Array, Array]:
    f0, times = pyworld.dio(samples, RATE, frame_period=FRAME_MS)
    return pyworld.stonemask(samples, f0, times, RATE), times


def _is_speech(power: Array) -> NDArray[np.bool_]:
    energy = power.sum(axis=1)
    return energy > np.percentile(energy, 95) * 10 ** (-SPEECH_RANGE_DB / 10)


def _equaliser(source: Array, target: Array) -> Array:
    """Corrects what an envelope is too smooth to hold, such as the strength of the lowest harmonics."""
    window = np.hanning(EQUALISER_SIZE + 1)[:-1]

    def mean_spectrum(samples: Array) -> Array:
        frames = sliding_window_view(samples, EQUALISER_SIZE)[:: EQUALISER_SIZE // 2]
        magnitudes = np.abs(np.fft.rfft(frames * window))
        return magnitudes[_is_speech(magnitudes**2)].mean(axis=0)

    gains = (mean_spectrum(target) / mean_spectrum(source)) ** EQUALISER_STRENGTH
    response = np.fft.irfft(np.clip(gains / np.median(gains), *EQUALISER_GAINS))
    return (np.fft.fftshift(response) * window)[1:]


def _quietest_frame(pcm: Pcm) -> int:
    """Where it starts, in the second half of the audio or its last second, whichever is shorter."""
    energy = np.square(pcm[: len(pcm) // HOP * HOP]).reshape(-1, HOP).sum(axis=1)
    first = max(len(energy) // 2, len(energy) - RATE // HOP)
    return (first + int(energy[first:].argmin())) * HOP


def _cepstra(envelope: Array) -> Array:
    return pyworld.code_spectral_envelope(np.ascontiguousarray(envelope), RATE, CEPSTRA)


def _warped(envelope: Array, warp: float) -> Array:
    """With every formant at `warp` times its frequency."""
    bins = np.arange(envelope.shape[1])
    return np.array([np.interp(bins / warp, bins, frame) for frame in envelope])


def _best_warp(envelope: Array, target: Array) -> float:
    """The one that brings Piper's frames closest to their nearest frames of the reference."""

    def directions(cepstra: Array) -> Array:
        centred = cepstra - cepstra.mean(axis=0)
        return centred / np.linalg.norm(centred, axis=1, keepdims=True)

    def similarity(warp: float) -> float:
        return float((directions(_cepstra(_warped(some, warp))[:, 1:]) @ wanted).max(axis=1).mean())

    some = envelope[:: max(1, len(envelope) // WARP_FRAMES)]
    wanted = directions(target).T
    return float(max(WARPS, key=similarity))


def _pitch_map(source: Array, target: Array) -> Array:
    (low, middle, high), (new_low, new_middle, new_high) = (
        np.percentile(np.log(f0), [25, 50, 75]) for f0 in (source, target)
    )
    slope = np.clip((new_high - new_low) / (high - low), *PITCH_RANGE_RATIOS)
    return np.array([slope, new_middle - slope * middle])


def _gaussian_map(source: Array, target: Array) -> Array:
    """The affine map that gives `source` the mean and covariance of `target` and moves it least."""
    spread = np.cov(source.T)
    wanted = (np.cov(target.T) * len(target) + spread * PRIOR_FRAMES) / (len(target) + PRIOR_FRAMES)
    root, inverse_root = _power(spread, 0.5), _power(spread, -0.5)
    matrix = inverse_root @ _power(root @ wanted @ root, 0.5) @ inverse_root
    return np.vstack([matrix, target.mean(axis=0) - source.mean(axis=0) @ matrix])


def _power(symmetric: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(symmetric)
    return vectors * np.maximum(values, 1e-12) ** exponent @ vectors.T
