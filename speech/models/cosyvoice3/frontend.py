"""A reference clip to speech tokens, mel frames and a speaker vector. It blocks, and runs on the CPU."""

import math
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speech.errors import InputError, ModelError
from speech.events import Pcm
from speech.layers.mel import mel_filters, speaker_fbank
from speech.models.cosyvoice3.config import FRAMES_PER_TOKEN
from speech.models.options import Arrays
from speech.runtime.onnx import open_session

Features: TypeAlias = NDArray[np.float32]  # [frames, bands]

TOKENIZER_RATE = 16_000  # of the tokenizer and the speaker encoder
FLOW_RATE = 24_000
MIN_SECONDS, MAX_SECONDS = 0.5, 30  # of a clip


class Frontend:
    """The two ONNX models. They take a gigabyte, so they are opened only when a voice is new."""

    def __init__(self, folder: Path) -> None:
        self.files = (folder / "speech_tokenizer_v3.onnx", folder / "campplus.onnx")
        for path in self.files:
            if not path.is_file():
                raise ModelError(f"{path} is missing.")

    @cached_property
    def _sessions(self) -> list[onnxruntime.InferenceSession]:
        return [_open(path) for path in self.files]

    def extract(self, pcm: Pcm, sample_rate: int) -> Arrays:
        """The clip's speech `tokens`, its `mel` with two frames for each, and its `speaker` vector."""
        _check(pcm, sample_rate)
        tokenizer, speaker_encoder = self._sessions
        narrow = resample_as_trained(pcm, sample_rate, TOKENIZER_RATE)
        heard = tokenizer_mel(narrow)
        tokens = _run(tokenizer, heard.T[None], np.array([len(heard)], np.int32)).astype(np.int32)
        speaker = _run(speaker_encoder, speaker_fbank(narrow)[None])
        mel = flow_mel(resample_as_trained(pcm, sample_rate, FLOW_RATE))
        count = min(len(tokens), len(mel) // FRAMES_PER_TOKEN)
        return {"tokens": tokens[:count], "mel": mel[: count * FRAMES_PER_TOKEN], "speaker": speaker}


def _check(pcm: Pcm, sample_rate: int) -> None:
    seconds = len(pcm) / sample_rate
    if not MIN_SECONDS <= seconds <= MAX_SECONDS:
        limits = f"{MIN_SECONDS} to {MAX_SECONDS} s"
        raise InputError(f"The reference lasts {seconds:.2f} s. CosyVoice3 takes {limits}.")
    if not np.isfinite(pcm).all():
        raise InputError("The reference holds samples that are not numbers.")


def _open(path: Path) -> onnxruntime.InferenceSession:
    try:
        return open_session(path)
    except Exception as error:  # the library's errors share no narrower base
        raise ModelError(f"{path} is damaged or cut short. Download it again.") from error


def _run(session: onnxruntime.InferenceSession, *inputs: np.ndarray) -> np.ndarray:
    feed = {port.name: np.ascontiguousarray(x) for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return session.run(None, feed)[0].ravel()


def resample_as_trained(pcm: Pcm, source_rate: int, target_rate: int) -> Pcm:
    """The short windowed sinc that the model was trained with. A sharper filter gives other tokens."""
    if source_rate == target_rate:
        return pcm
    crossings, cutoff = 6, 0.99 * min(1, target_rate / source_rate)
    reach, phases = math.ceil(crossings / cutoff), target_rate // math.gcd(source_rate, target_rate)
    outputs = np.arange(-(-len(pcm) * target_rate // source_rate))
    nearest, phase = np.divmod(outputs * source_rate * phases // target_rate, phases)
    padded = np.pad(pcm, reach + 1)
    resampled = np.zeros(len(outputs))
    for tap in range(-reach, reach + 2):
        distance = ((tap - np.arange(phases) / phases) * cutoff).clip(-crossings, crossings)
        weights = cutoff * np.sinc(distance) * np.cos(distance * np.pi / crossings / 2) ** 2
        resampled += weights[phase] * padded[nearest + tap + reach + 1]
    return resampled.astype(np.float32)


def tokenizer_mel(pcm: Pcm) -> Features:
    """Whisper's 128 bands, from 16 kHz, without the padding to 30 s."""
    power = _power(_frames(np.pad(pcm, 200, "reflect"), 400, 160)[:-1] * _hann(400))
    decades = np.log10((power @ mel_filters(TOKENIZER_RATE, 400, 128).T).clip(min=1e-10))
    return ((decades.clip(min=decades.max() - 8) + 4) / 4).astype(np.float32)


def flow_mel(pcm: Pcm) -> Features:
    """The 80 bands that the flow continues, from 24 kHz, at 50 frames a second."""
    power = _power(_frames(np.pad(pcm, 720, "reflect"), 1920, 480) * _hann(1920))
    bands = np.sqrt(power + 1e-9) @ mel_filters(FLOW_RATE, 1920, 80).T
    return np.log(bands.clip(min=1e-5)).astype(np.float32)


def _frames(pcm: Pcm, length: int, hop: int) -> NDArray[np.float64]:
    return sliding_window_view(pcm.astype(np.float64), length)[::hop]


def _hann(length: int) -> NDArray[np.float64]:
    return np.hanning(length + 1)[:-1]


def _power(frames: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.abs(np.fft.rfft(frames)) ** 2
