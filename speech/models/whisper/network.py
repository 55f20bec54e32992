"""Whisper's log-mel spectrogram and its calls into CTranslate2. Each blocks, and any thread may make them."""

import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import ctranslate2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speech.audio.spans import Span
from speech.audio.vad import SAMPLE_RATE
from speech.errors import InputError, ModelError
from speech.events import Pcm
from speech.layers.mel import mel_filters
from speech.models.whisper.checkpoint import for_ctranslate2
from speech.models.whisper.tokenizer import WhisperTokenizer
from speech.runtime.machine import cores

Encoded: TypeAlias = ctranslate2.StorageView

N_FFT = 400
HOP = 160  # samples per frame
FRAMES_PER_SECOND = SAMPLE_RATE // HOP
DYNAMIC_RANGE = 8.0  # in decades of power
MAX_TOKENS = 224
MAX_PROMPT_TOKENS = 219  # with the text and five control tokens, that fills the decoder's 448 positions
POSITION_SECONDS = 2 / FRAMES_PER_SECOND  # of the encoder's output
PADDING_POSITIONS = 40  # at the window's end; without them a part of it has no recognisable language
# The shortest window, in seconds, that is known to work for tiny, base, small and turbo, by their width and
# decoder layers. In 8 s, tiny and turbo say things twice.
MIN_WINDOWS = {(384, 4): 15, (512, 6): 8, (768, 12): 15, (1280, 4): 15}
FULL_WINDOW = 30
CORES_PER_CALL = 4  # CTranslate2's own default

_HANN = np.hanning(N_FFT + 1)[:-1].astype(np.float32)
_filters = cache(mel_filters)


class Alignment(NamedTuple):
    times: list[float]  # at which each token starts, and last at which the text ends
    probabilities: list[float]  # the probability of each token


class Task(NamedTuple):
    language: str
    translate: bool = False
    prompt: Sequence[int] = ()  # text that the decoder takes to have come before, at most MAX_PROMPT_TOKENS


class Network:
    def __init__(self, folder: Path) -> None:
        weights = for_ctranslate2(folder)
        parallel_calls = min(max(cores() // (2 * CORES_PER_CALL), 1), 4)
        threads = 0 if os.environ.get("OMP_NUM_THREADS") else min(cores(), CORES_PER_CALL)  # 0 heeds it
        try:
            self._model = ctranslate2.models.Whisper(
                str(weights), compute_type="int8", inter_threads=parallel_calls, intra_threads=threads
            )
        except (RuntimeError, ValueError, MemoryError) as error:
            raise ModelError(f"{weights} does not hold a usable Whisper model: {error}") from error
        if not json.loads((weights / "config.json").read_bytes()).get("alignment_heads"):
            raise ModelError(f"{weights} was converted without alignment heads. Use the original checkpoint.")
        config = json.loads((folder / "config.json").read_bytes())
        self.min_window = MIN_WINDOWS.get((config.get("d_model"), config.get("decoder_layers")), FULL_WINDOW)
        path = folder / "tokenizer.json"
        if not path.is_file() and (weights / path.name).is_file():  # the converter made it from older files
            path = weights / path.name
        try:
            self.tokenizer = WhisperTokenizer(path, multilingual=self._model.is_multilingual)
        except Exception as error:  # the tokenizers library raises nothing narrower
            raise ModelError(f"{path} is missing or is not Whisper's tokenizer.") from error

    def encode(self, pcm: Pcm, window_seconds: int) -> Encoded:
        features = log_mel(pcm, self._model.n_mels, window_seconds * FRAMES_PER_SECOND)
        return self._model.encode(ctranslate2.StorageView.from_array(features[None]))

    def languages(self, encoded: Encoded, part: Span | None = None) -> dict[str, float]:
        """Return the probability of each language, in all the audio or in a part of it."""
        if part:
            positions = np.asarray(encoded)  # [1, positions, width]
            first, last = (round(time / POSITION_SECONDS) for time in part)
            kept = np.concatenate([positions[:, first:last], positions[:, -PADDING_POSITIONS:]], axis=1)
            encoded = ctranslate2.StorageView.from_array(kept)
        (probabilities,) = self._model.detect_language(encoded)
        if not probabilities:  # its generation_config.json lists no languages
            raise InputError("This Whisper checkpoint cannot detect the language. Choose one.")
        return {token.strip("<|>"): probability for token, probability in probabilities}

    def opening(self, encoded: Encoded, language: str, limit: int) -> tuple[list[int], float]:
        """Return the first tokens of a transcript in this language, and their mean log probability."""
        result = self._generate(encoded, Task(language), (), limit, beam_size=1, return_scores=True)
        return result.sequences_ids[0], result.scores[0]

    def decode(
        self, encoded: Encoded, task: Task, forced: Sequence[int], limit: int, beams: int
    ) -> list[int]:
        """Return the `forced` tokens and their continuation, at most `limit` in all."""
        result = self._generate(encoded, task, forced, limit, beam_size=beams)
        return [token for token in result.sequences_ids[0][:limit] if token < self.tokenizer.end_of_text]

    def _generate(self, encoded: Encoded, task: Task, forced: Sequence[int], limit: int, **how: Any) -> Any:
        tokenizer = self.tokenizer
        prompt = [tokenizer.start_of_prompt, *task.prompt] if task.prompt else []
        start = [*prompt, *tokenizer.task(task.language, translate=task.translate), tokenizer.no_timestamps]
        length = limit + max(limit, len(start) - 1)  # CTranslate2 keeps at least half of it for the start
        return self._model.generate(encoded, [[*start, *forced]], max_length=length, **how)[0]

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
