"""Audio as the model's steps hear it."""

import math
from collections.abc import AsyncGenerator
from dataclasses import dataclass

import numpy as np

from speech.events import Pcm
from speech.models.voxtral.config import FLUSH, FRAME, LOOK_AHEAD, SAMPLE_RATE
from speech.runtime.feed import Feed


@dataclass(frozen=True)
class Frame:
    pcm: Pcm  # the samples that are new to its step, look-ahead included
    end: float  # seconds
    replayable: bool = True


def count_frames(samples: int, delay: int) -> int:
    """The last frame of the left padding, those of the audio, and the right padding."""
    return 1 + math.ceil(samples / FRAME) + delay + FLUSH


async def read_frames(audio: Feed, delay: int, start: float = 0) -> AsyncGenerator[Frame]:
    """Yield every frame that `count_frames` counts, as soon as it is whole. No audio gives none."""
    samples = index = 0
    while index < count_frames(samples, delay):
        wanted = FRAME if index else LOOK_AHEAD
        new = await audio.read(wanted)
        samples += len(new)
        if not samples:
            return
        pcm = np.zeros(FRAME, np.float32)
        pcm[-wanted:][: len(new)] = new
        yield Frame(pcm, start + min(index * FRAME, samples) / SAMPLE_RATE, replayable=index > 0)
        index += 1
