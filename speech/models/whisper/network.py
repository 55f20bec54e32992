"""Whisper's log-mel spectrogram and its calls into CTranslate2. Each blocks, and any thread may make them."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import ctranslate2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speech.audio.vad import SAMPLE_RATE
from speech.errors import InputError, ModelError
from speech.events import Pcm
from speech.layers.mel import mel_filters
from speech.models.whisper.checkpoint import for_ctranslate2
from speech.models.whisper.tokenizer import WhisperTokenizer

Encoded: TypeAlias = ctranslate2.StorageView

N_FFT = 400
HOP = 160  # samples per frame
FRAMES_PER_SECOND = SAMPLE_RATE // HOP
DYNAMIC_RANGE = 8.0  # in decades of power
MAX_TOKENS = 224
POSITION_SECONDS = 2 / FRAMES_PER_SECOND  # of the encoder's output
CORES_PER_CALL = 4  # CTranslate2's own default

_HANN = np.hanning(N_FFT + 1)[:-1].astype(np.float32)
_filters = cache(mel_filters)


class Alignment(NamedTuple):
    times: list[float]  # at which each token starts, and last at which the text ends
    probabilities: list[float]  # the probability of each token


class Network:
    def __init__(self, folder: Path) -> None:
        weights = for_ctranslate2(folder)
        parallel_calls = min(max((os.cpu_count() or 1) // (2 * CORES_PER_CALL), 1), 4)
        try:
            self._model = ctranslate2.models.Whisper(
                str(weights), compute_type="int8", inter_threads=parallel_calls
            )
        except (RuntimeError, ValueError, MemoryError) as error:
            raise ModelError(f"{weights} does not hold a usable Whisper model: {error}") from error
        path = folder / "tokenizer.json"
        try:
            self.tokenizer = WhisperTokenizer(path, multilingual=self._model.is_multilingual)
        except Exception as error:  # the tokenizers library raises nothing narrower
            raise ModelError(f"{path} is missing or is not Whisper's tokenizer.") from error

    def encode(self, pcm: Pcm, window_seconds: int) -> Encoded:
        features = log_mel(pcm, self._model.n_mels, window_seconds * FRAMES_PER_SECOND)
        return self._model.encode(ctranslate2.StorageView.from_array(features[None]))

    def languages(self, encoded: Encoded) -> dict[str, float]:
        """Return the probability of each language."""
        (probabilities,) = self._model.detect_language(encoded)
        if not probabilities:  # its generation_config.json lists no languages
            raise InputError("This Whisper checkpoint cannot detect the language. Choose one.")
        return {token.strip("<|>"): probability for token, probability in probabilities}

    def decode(
        self, encoded: Encoded, language: str, forced: Sequence[int], limit: int, beams: int
    ) -> list[int]:
        """Return the `forced` tokens and their continuation, at most `limit` in all."""
        prompt = [*self.tokenizer.task(language), self.tokenizer.no_timestamps, *forced]
        # CTranslate2 keeps half of `max_length` for the prompt.
        (result,) = self._model.generate(encoded, [prompt], beam_size=beams, max_length=2 * limit)
        return [token for token in result.sequences_ids[0] if token < self.tokenizer.end_of_text]

    def align(self, encoded: Encoded, language: str, tokens: Sequence[int], samples: int) -> Alignment:
        (result,) = self._model.align(encoded, self.tokenizer.task(language), [tokens], samples // HOP)
        token_at, position_at = np.array(result.alignments).T
        firsts = np.searchsorted(token_at, np.arange(len(tokens) + 1)).clip(max=len(token_at) - 1)
        return Alignment((position_at[firsts] * POSITION_SECONDS).tolist(), result.text_token_probs)


def log_mel(pcm: Pcm, bands: int, frames: int) -> NDArray[np.float32]:
    """Return [bands, frames]: the spectrogram of the audio, followed by that of silence."""
    padded = np.pad(pcm, (0, N_FFT))[: frames * HOP]
    windows = sliding_window_view(np.pad(padded, N_FFT // 2, mode="reflect"), N_FFT)[::HOP][:frames]
    power = np.square(np.abs(np.fft.rfft(windows * _HANN)))
    mel = np.zeros((bands, frames), np.float32)
    # A matrix product would wake BLAS threads, which then spin on the cores that the encoder needs.
    mel[:, : len(power)] = np.einsum("bk,tk->bt", _filters(SAMPLE_RATE, N_FFT, bands), power)
    decades = np.log10(mel.clip(min=1e-10))
    return (decades.clip(min=decades.max() - DYNAMIC_RANGE) + 4) / 4
