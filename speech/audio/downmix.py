"""Several channels to one, without the cancellation that a plain average risks, and when not to mix."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speech.events import Pcm

FADE_SECONDS = 0.01
RELATED = 0.5  # the correlation from which two channels count as the same sound
AUDIBLE = 1e-3  # a channel with less than this share of the strongest one's energy is unused

SILENT_PEAK = 10 ** (-70 / 20)  # raised to a speaking level, such dither makes a model invent words
STRETCH_SECONDS = 2.0  # of stereo that is compared at once
WINDOW_SECONDS = 0.064  # of a spectrum. One channel may lag by most of this
BAND_EDGES = np.geomspace(150, 3800, 17)  # in Hz
SPEECH_SWING = 15.0  # syllables and their pauses differ by more than this ratio of powers
SAME_ONSETS = 0.35  # the correlation from which two channels' bands rise and fall together
MAX_SHARED = 0.1  # the share of such stretches that two separate recordings may have
ENOUGH_STRETCHES = 60


class Downmix:
    """Averages the channels in use, turning over those that are inverted. For one stream."""

    def __init__(self, channels: int, sample_rate: int) -> None:
        self._fade = round(FADE_SECONDS * sample_rate)
        self._signs = np.ones(channels)
        self._energy = np.zeros(channels)
        self._weights: NDArray[np.float64] | None = None

    def __call__(self, block: NDArray[np.float32]) -> Pcm:
        """Mix `[samples, channels]`. A block should be long enough to hold a syllable."""
        if block.shape[1] == 1:
            return block[:, 0]
        samples = block.astype(np.float64)
        weights = self._weigh(samples.T @ samples)
        mono = samples @ weights
        if self._weights is not None:
            head = samples[: self._fade]
            mono[: len(head)] += np.linspace(1, 0, len(head)) * (head @ (self._weights - weights))
        self._weights = weights
        return mono.astype(np.float32)

    def _weigh(self, products: NDArray[np.float64]) -> NDArray[np.float64]:
        energy = products.diagonal()
        lead = np.argmax(energy >= energy.max() / 2)  # the first strong channel keeps its sign
        related = np.abs(products[lead]) > RELATED * np.sqrt(energy * energy[lead])
        self._signs = np.where(related, np.sign(products[lead]) * self._signs[lead], self._signs)
        self._energy += energy
        return self._signs / np.count_nonzero(self._energy >= AUDIBLE * self._energy.max())


def gated(block: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each channel that is all but silent in this block becomes silent."""
    return block * (np.abs(block).max(axis=0, initial=0) >= SILENT_PEAK)


class StereoSurvey:
    """Tells two recordings side by side, such as the ends of a phone call, from one sound in stereo.

    It compares when each band rises and falls, which neither delay, polarity, level nor a room changes.
    Two microphones that hear each other's speaker count as one sound, or every word would come twice.
    """

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._spoken = np.zeros(2, int)  # stretches with speech-like sound, by channel
        self._heard = self._shared = 0  # stretches with it on either channel, and with the same on both

    @property
    def separate(self) -> bool:
        return bool(self._spoken.all()) and self._shared <= MAX_SHARED * self._heard

    def read(self, blocks: Iterable[NDArray[np.float32]]) -> Iterator[float]:
        """Takes `[samples, 2]` until the answer is clear, and yields the seconds read."""
        stretch: list[NDArray[np.float32]] = []
        seconds = 0.0
        for block in blocks:
            stretch.append(block)
            if sum(map(len, stretch)) >= STRETCH_SECONDS * self._rate:
                seconds += self._compare(np.concatenate(stretch))
                stretch.clear()
                yield seconds
                if self._heard >= ENOUGH_STRETCHES and (self.separate or self._shared > self._heard / 2):
                    return
        if sum(map(len, stretch)) >= STRETCH_SECONDS / 2 * self._rate:
            self._compare(np.concatenate(stretch))

    def _compare(self, stretch: NDArray[np.float32]) -> float:
        size = round(WINDOW_SECONDS * self._rate)
        windows = sliding_window_view(gated(stretch).T, size, axis=1)[:, :: size // 2]
        spectra = np.abs(np.fft.rfft(windows * np.hanning(size).astype(np.float32))) ** 2
        edges = np.minimum(BAND_EDGES * WINDOW_SECONDS, size // 2).astype(int)
        power = np.add.reduceat(spectra, edges, axis=2)[..., :-1] + 1e-12  # [channel, window, band]
        quiet, loud = np.percentile(power.sum(axis=2), [5, 95], axis=1)
        spoken = loud > SPEECH_SWING * quiet
        if spoken.any():
            floor = power.max(axis=(1, 2), keepdims=True) / 1000  # below it is each channel's own noise
            left, right = np.diff(np.log(power + floor), axis=1)
            alike = max(np.vdot(np.roll(left, delay, axis=0), right) for delay in (-1, 0, 1))
            self._spoken += spoken
            self._heard += 1
            self._shared += bool(alike > SAME_ONSETS * np.linalg.norm(left) * np.linalg.norm(right))
        return len(stretch) / self._rate
