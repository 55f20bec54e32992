import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from speech.models.whisper.features import log_mel
from speech.models.whisper.recogniser import without_loop
from speech.models.whisper.vocabulary import Vocabulary
from speech.runtime.cutting import pieces
from speech.runtime.feed import Feed
from tests.models.whisper.support import RATE, noise


def cut(pcm, seconds):
    async def collect():
        return [piece async for piece in pieces(Feed.of(pcm, RATE), seconds)]

    return asyncio.run(collect())


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 12 * RATE) | st.sampled_from([2 * RATE, 2 * RATE + 1]))
def test_pieces_hold_every_sample_once(samples):
    pcm = noise(12, 0.1)[:samples]
    parts = cut(pcm, 2)
    assert sum(len(piece.pcm) for piece in parts) == samples
    assert all(0 < len(piece.pcm) <= 2 * RATE for piece in parts)
    for piece in parts:
        assert np.array_equal(piece.pcm, pcm[round(piece.start * RATE) : round(piece.end * RATE)])


def test_a_cut_prefers_a_pause_to_a_brief_dropout():
    pcm = noise(14, 0.1)
    pcm[int(6.5 * RATE) : 7 * RATE] *= 0.05
    pcm[9 * RATE : int(9.06 * RATE)] = 0
    assert 6.6 < cut(pcm, 10)[0].end < 6.9


@pytest.mark.parametrize(("bands", "seconds"), [(80, 3.21), (128, 30)])
def test_the_spectrogram_is_the_publishers(bands, seconds):
    from transformers import WhisperFeatureExtractor

    pcm = noise(seconds, 0.1)
    expected = WhisperFeatureExtractor(feature_size=bands)(pcm, sampling_rate=RATE).input_features[0]
    np.testing.assert_allclose(log_mel(pcm, bands, 3000), expected, atol=1e-4)


@pytest.mark.parametrize(
    "words",
    [
        [" It's", " $1,250.50,", ' "naïve"', " flour-fattened."],
        ["桥", "下", "鑫，", "15", "米。"],
        [" Größe", " 🙂", " привет"],
    ],
)
def test_words_keep_their_punctuation_and_whole_characters(base_folder, words):
    file = base_folder / "tokenizer.json"
    tokenizer = Tokenizer.from_file(str(file))
    tokens = [token for word in words for token in tokenizer.encode(word, add_special_tokens=False).ids]
    grouped = Vocabulary(file, multilingual=True).words(tokens)
    assert [text for text, _ in grouped] == words
    assert [token for _, part in grouped for token in part] == tokens


def test_a_loop_is_cut_but_a_speakers_repetition_stays():
    assert without_loop([1, 2, *[3, 4, 5] * 10, 3]) == [1, 2, 3, 4, 5]
    assert without_loop([1, 2, *[3, 4] * 5]) == [1, 2, *[3, 4] * 5]
