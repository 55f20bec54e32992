"""Derives a voice's prompt from its clip, with the two ONNX models. All of it blocks, and runs on the CPU."""

from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from speech.errors import InputError, ModelError
from speech.events import Pcm
from speech.models.cosyvoice3 import features
from speech.models.cosyvoice3.flow import FRAMES_PER_TOKEN
from speech.models.options import Arrays
from speech.runtime.onnx import open_session

SHORTEST_SECONDS, LONGEST_SECONDS = 0.5, 30


class Listener:
    """The models take a gigabyte, so they are opened only when a voice is new."""

    def __init__(self, folder: Path) -> None:
        self.files = (folder / "speech_tokenizer_v3.onnx", folder / "campplus.onnx")
        for path in self.files:
            if not path.is_file():
                raise ModelError(f"{path} is missing.")

    @cached_property
    def _sessions(self) -> list[onnxruntime.InferenceSession]:
        return [_open(path) for path in self.files]

    def listen(self, pcm: Pcm, sample_rate: int) -> Arrays:
        """The clip's speech `tokens`, its `mel` with two frames for each, and its `speaker` vector."""
        _check(pcm, sample_rate)
        tokenizer, speaker_encoder = self._sessions
        narrow = features.resample_as_trained(pcm, sample_rate, features.LISTENING_RATE)
        heard = features.tokenizer_mel(narrow)
        tokens = _run(tokenizer, heard.T[None], np.array([len(heard)], np.int32)).astype(np.int32)
        speaker = _run(speaker_encoder, features.speaker_fbank(narrow)[None])
        mel = features.flow_mel(features.resample_as_trained(pcm, sample_rate, features.FLOW_RATE))
        count = min(len(tokens), len(mel) // FRAMES_PER_TOKEN)
        return {"tokens": tokens[:count], "mel": mel[: count * FRAMES_PER_TOKEN], "speaker": speaker}


def _check(pcm: Pcm, sample_rate: int) -> None:
    seconds = len(pcm) / sample_rate
    if not SHORTEST_SECONDS <= seconds <= LONGEST_SECONDS:
        limits = f"{SHORTEST_SECONDS} to {LONGEST_SECONDS} s"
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
