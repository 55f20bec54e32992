"""Two of Piper's voices in conversation."""

import numpy as np

from speech.audio.resample import resample

RATE = 16_000
TURNS = (
    ("The weather is fine today, so we will walk to the market and buy some fresh bread.", None),
    ("My brother keeps three goats on a small farm near the northern coast.", "en_US-john-medium"),
)


def dialogue(say):
    """Each one's turn at 16 kHz, six seconds long with the silence after it."""
    turns = (resample(clip.pcm, clip.sample_rate, RATE) for clip in (say(*turn) for turn in TURNS))
    return [np.pad(pcm, (0, 6 * RATE - len(pcm))) for pcm in turns]
