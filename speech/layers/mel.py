"""The mel filter banks that the audio front ends share."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# Slaney's scale is linear up to the knee and logarithmic above it.
KNEE_HZ = 1000.0
KNEE_MEL = 15.0
LOG_HZ_PER_MEL = np.log(6.4) / 27


def mel_filters(sample_rate: int, n_fft: int, bands: int, high: float | None = None) -> NDArray[np.float32]:
    """Return triangles of equal area on Slaney's scale, shaped [bands, n_fft // 2 + 1].

    They cover 0 Hz to `high`, which is half the sample rate by default.
    """
    top = _to_mel(sample_rate / 2 if high is None else high)
    corners = _to_hertz(np.linspace(0, top, bands + 2))[:, None]
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    bins = np.fft.rfftfreq(n_fft, 1 / sample_rate)
    triangles = np.minimum((bins - left) / (centre - left), (right - bins) / (right - centre))
    return np.asarray(triangles.clip(min=0) * 2 / (right - left), dtype=np.float32)


def speaker_fbank(pcm: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return Kaldi's 80 bands of 16 kHz audio, less their mean over time, shaped [frames, 80]."""
    frames = sliding_window_view(pcm.astype(np.float64), 400)[::160]
    frames = frames - frames.mean(axis=1, keepdims=True)
    emphasised = frames - 0.97 * np.pad(frames[:, :-1], ((0, 0), (1, 0)), "edge")
    power = np.abs(np.fft.rfft(emphasised * np.hanning(400) ** 0.85, 512)) ** 2
    # A matrix product would wake BLAS threads, which then spin on the cores that the transcriber needs.
    bands = np.log(np.vecdot(power[:, None], _kaldi_filters(16_000, 512, 80)).clip(min=2.0**-23))
    return (bands - bands.mean(axis=0)).astype(np.float32)


@cache
def _kaldi_filters(sample_rate: int, n_fft: int, bands: int) -> NDArray[np.float64]:
    """Triangles of equal height from 20 Hz up, with sides that are straight on the mel scale."""
    bins = np.log1p(np.fft.rfftfreq(n_fft, 1 / sample_rate) / 700)
    corners, width = np.linspace(np.log1p(20 / 700), bins[-1], bands + 2, retstep=True)
    return (1 - np.abs(bins - corners[1:-1, None]) / width).clip(min=0)


def _to_mel(hertz: float) -> float:
    if hertz < KNEE_HZ:
        return hertz / KNEE_HZ * KNEE_MEL
    return float(KNEE_MEL + np.log(hertz / KNEE_HZ) / LOG_HZ_PER_MEL)


def _to_hertz(mels: NDArray[np.float64]) -> NDArray[np.float64]:
    above_knee = KNEE_HZ * np.exp((mels - KNEE_MEL) * LOG_HZ_PER_MEL)
    return np.where(mels < KNEE_MEL, mels / KNEE_MEL * KNEE_HZ, above_knee)
