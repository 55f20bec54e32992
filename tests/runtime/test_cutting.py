import asyncio

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from speech.runtime.cutting import excerpts
from speech.runtime.feed import Feed
from tests.models.whisper.support import RATE, noise


def cut(pcm, seconds):
    async def collect():
        return [excerpt async for excerpt in excerpts(Feed.of(pcm, RATE), seconds)]

    return asyncio.run(collect())


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 12 * RATE) | st.sampled_from([2 * RATE, 2 * RATE + 1]))
def test_excerpts_hold_every_sample_once(samples):
    pcm = noise(12, 0.1)[:samples]
    parts = cut(pcm, 2)
    assert sum(len(excerpt.pcm) for excerpt in parts) == samples
    assert all(0 < len(excerpt.pcm) <= 2 * RATE for excerpt in parts)
    for excerpt in parts:
        assert np.array_equal(excerpt.pcm, pcm[round(excerpt.start * RATE) : round(excerpt.end * RATE)])


def test_a_cut_prefers_a_pause_to_a_brief_dropout():
    pcm = noise(14, 0.1)
    pcm[int(6.5 * RATE) : 7 * RATE] *= 0.05
    pcm[9 * RATE : int(9.06 * RATE)] = 0
    assert 6.6 < cut(pcm, 10)[0].end < 6.9
