import numpy as np
import pytest

from speech.audio.resample import resample
from speech.models.smart_turn.network import SmartTurn
from speech.pipeline.turn_strategies import SURELY_NOT_OVER, SURELY_OVER
from tests.support.turn_model import turn_model_folder


@pytest.mark.parametrize(("text", "over"), [("Tell me a story.", True), ("My question is, um,", False)])
def test_it_tells_a_finished_turn_from_a_hesitation(say, text, over):
    clip = say(text, "en_US-john-medium")
    pcm = resample(clip.pcm, clip.sample_rate, 16000)
    spoken = pcm[: np.flatnonzero(np.abs(pcm) > 0.01)[-1]]
    found = SmartTurn(turn_model_folder()).probability(np.pad(spoken, (0, 3200)))
    assert found > SURELY_OVER if over else found < SURELY_NOT_OVER
