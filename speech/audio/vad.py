"""Voice activity, by Silero VAD on ONNX Runtime."""

from collections import deque
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speech.events import Pcm

SAMPLE_RATE = 16_000
WINDOW = 512  # samples per probability
WINDOW_SECONDS = WINDOW / SAMPLE_RATE
CONTEXT = 64  # samples before the window that the network also sees
QUIET_PEAK = 0.25  # the network misses faint speech, so audio is raised to this
MAX_GAIN = 300.0
LEVEL_WINDOWS = 32  # the gain follows the peak of about the last second


@cache
def _session() -> Any:
    import onnxruntime

    # Importing `silero_vad` would import torch and change its number of threads.
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


class VoiceActivity:
    """For one stream at 16 kHz. The first one made loads the network, which all of them share."""

    def __init__(self, *, amplify: bool = False) -> None:
        self._amplify = amplify
        self._peaks: deque[float] = deque(maxlen=LEVEL_WINDOWS)
        self._session = _session()
        self._state = np.zeros((2, 1, 128), np.float32)
        self._pending: Pcm = np.zeros(CONTEXT, np.float32)

    def __call__(self, pcm: Pcm) -> NDArray[np.float32]:
        """The probability of speech in each window that these samples complete."""
        samples = np.concatenate([self._pending, pcm], dtype=np.float32)
        probabilities = np.empty((len(samples) - CONTEXT) // WINDOW, np.float32)
        rate = np.array(SAMPLE_RATE, np.int64)
        for index in range(len(probabilities)):
            window = samples[None, index * WINDOW : (index + 1) * WINDOW + CONTEXT]
            if self._amplify:
                self._peaks.append(float(np.abs(window[:, CONTEXT:]).max()))
                window[:, CONTEXT:] *= max(QUIET_PEAK / max(*self._peaks, QUIET_PEAK / MAX_GAIN), 1)
            output, self._state = self._session.run(None, {"input": window, "state": self._state, "sr": rate})
            probabilities[index] = output.item()
        self._pending = samples[len(probabilities) * WINDOW :].copy()
        return probabilities
