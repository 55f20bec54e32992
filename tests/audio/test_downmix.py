import numpy as np
import pytest
from scipy.signal import fftconvolve

from speech.audio.downmix import StereoSurvey, gated
from tests.support.dialogue import RATE, dialogue

CHANCE = np.random.default_rng(0)


@pytest.fixture(scope="module")
def voices(say):
    return dialogue(say)


def room(pcm):
    echoes = CHANCE.normal(size=RATE // 2) * np.exp(-np.arange(RATE // 2) / 1000)
    return fftconvolve(pcm, echoes / np.linalg.norm(echoes))[: len(pcm)]


def hiss(pcm, level=0.003):
    return pcm + CHANCE.normal(0, level, len(pcm))


def turns(a, b):
    return np.concatenate([a, 0 * b]), np.concatenate([0 * a, b])


def with_bleed(left, right):
    return left + 0.05 * room(right), right + 0.05 * room(left)


APART = {
    "at once": lambda a, b: (a, b),
    "in turn": turns,
    "in turn, on noisy lines": lambda a, b: map(hiss, turns(a, b)),
    "one is faint": lambda a, b: (a, b / 50),
}
TOGETHER = {
    "the same": lambda a, b: (a, a),
    "inverted": lambda a, b: (a, -a),
    "panned": lambda a, b: (a + 0.4 * b, 0.4 * a + b),
    "spaced microphones": lambda a, b: (hiss(room(a)), hiss(np.roll(room(a), 160))),
    "microphones that hear both": lambda a, b: with_bleed(*turns(a, b)),
    "one side is silent": lambda a, b: (a, 0 * a),
    "one side only hisses": lambda a, b: (a, hiss(0 * a)),
}


@pytest.mark.parametrize("kind", APART | TOGETHER)
def test_only_two_recordings_side_by_side_go_apart(voices, kind):
    stereo = np.column_stack(list((APART | TOGETHER)[kind](*voices))).astype(np.float32)
    survey = StereoSurvey(RATE)
    list(survey.read(np.split(stereo, len(stereo) // 4000)))
    assert survey.separate == (kind in APART)


def test_the_gate_silences_dither_and_leaves_quiet_speech():
    block = (CHANCE.uniform(-1, 1, (4000, 1)) * [10 ** (-85 / 20), 10 ** (-60 / 20)]).astype(np.float32)
    np.testing.assert_array_equal(gated(block), block * [0, 1])
