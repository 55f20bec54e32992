import numpy as np
import pytest
from tokenizers import Tokenizer

from speech.models.whisper.decoding import without_loop
from speech.models.whisper.network import log_mel
from speech.models.whisper.tokenizer import WhisperTokenizer
from tests.models.whisper.support import RATE, noise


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
    grouped = WhisperTokenizer(file, multilingual=True).words(tokens)
    assert [text for text, _ in grouped] == words
    assert [token for _, part in grouped for token in part] == tokens


def test_a_loop_is_cut_but_a_speakers_repetition_stays():
    assert without_loop([1, 2, *[3, 4, 5] * 10, 3]) == [1, 2, 3, 4, 5]
    assert without_loop([1, 2, *[3, 4] * 5]) == [1, 2, *[3, 4] * 5]
