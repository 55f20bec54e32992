"""The text's tokens and the reference's features."""

import numpy as np
import pytest

from speech.models.cosyvoice3 import frontend
from speech.models.cosyvoice3.checkpoint import QWEN_FOLDER
from speech.models.cosyvoice3.config import FIRST_TEXT
from speech.models.cosyvoice3.frontend import Frontend
from speech.models.cosyvoice3.tokenizer import TAGS, TextTokenizer
from tests.models.cosyvoice3.tiny import TINY, clip
from tests.support.cases import assert_within


@pytest.mark.parity
def test_text_becomes_the_recorded_tokens():
    tokenizer = TextTokenizer(TINY.folder / QWEN_FOLDER)
    assert list(TAGS) == TINY.facts["special_tokens_from_151643"]
    for example in TINY.facts["tokenizer"]:
        assert [token - FIRST_TEXT for token in tokenizer.encode(example["text"])] == example["ids"]


@pytest.mark.parity
def test_front_ends():
    expected = TINY.tensors
    narrow = expected["clip.16k"][0]
    assert_within(frontend.resample_as_trained(clip(), TINY.facts["clip_sample_rate"], 16_000), narrow, 1e-5)
    assert_within(frontend.tokenizer_mel(narrow.numpy()).T, expected["front.whisper_mel"][0], 2e-4)
    assert_within(frontend.speaker_fbank(narrow.numpy()), expected["front.fbank"][0], 2e-3)
    assert_within(frontend.flow_mel(clip()), expected["front.mel"][0], 2e-3)


@pytest.mark.parity
def test_a_clip_becomes_the_recorded_prompt():
    prompt = Frontend(TINY.folder).extract(clip(), TINY.facts["clip_sample_rate"])
    assert_within(prompt["tokens"], TINY.tensors["prompt.tokens"][0], 0)
    assert_within(prompt["mel"], TINY.tensors["prompt.mel"][0], 2e-3)
    assert_within(prompt["speaker"], TINY.tensors["prompt.embedding"][0], 2e-3)


@pytest.mark.parametrize("rate", [8000, 22_050, 44_101, 96_000])
def test_resampling_keeps_a_tone(rate):
    def tone(rate):
        return np.sin(np.arange(rate) * 2 * np.pi * 440 / rate).astype(np.float32)

    resampled = frontend.resample_as_trained(tone(rate), rate, 24_000)
    np.testing.assert_allclose(resampled[50:-50], tone(24_000)[50:-50], atol=2e-3)
