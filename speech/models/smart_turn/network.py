"""Smart Turn on ONNX Runtime."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from speech.audio.vad import SAMPLE_RATE
from speech.errors import ModelError
from speech.events import Pcm
from speech.models.catalogue import CATALOGUE
from speech.models.whisper.network import log_mel
from speech.runtime.context import Context
from speech.runtime.onnx import open_session

if TYPE_CHECKING:
    from speech.layers.placement import Placement

SAMPLES = 8 * SAMPLE_RATE
BANDS, FRAMES = 80, 800


async def load(context: Context, folder: Path, placement: Placement) -> SmartTurn:
    return await context.work(SmartTurn, folder)


class SmartTurn:
    """Making one and `probability` both block."""

    def __init__(self, folder: Path) -> None:
        path = folder / CATALOGUE["turns"].files[0]
        try:
            self._session = open_session(path)
            self.probability(np.zeros(SAMPLES, np.float32))  # the first run is slow, and shows a wrong file
        except Exception as error:  # the library's errors share no narrower base
            raise ModelError(f"{path} is missing or damaged.") from error

    def probability(self, pcm: Pcm) -> float:
        """That the turn is over. `pcm` is the turn at 16 kHz, with 0.2 s of the pause."""
        # Padding behind would read as a long pause, which doubles the pauses that are taken for ends.
        window = np.pad(pcm[-SAMPLES:], (max(SAMPLES - len(pcm), 0), 0))
        window = (window - window.mean()) / np.sqrt(window.var() + 1e-7)
        features = log_mel(window, BANDS, FRAMES)[None]
        return float(self._session.run(None, {"input_features": features})[0].item())
