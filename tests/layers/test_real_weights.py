"""SmolLM2 on our layers: the one real language model that is small enough for a test."""

import pytest
import torch

from benchmarks.quantization import EIGHT_BITS, FLOAT32, SmolLm, download, passages, perplexity
from tests.support.cases import assert_within

pytestmark = [pytest.mark.real_weights, pytest.mark.slow]


@torch.no_grad()
def test_logits_match_transformers_and_eight_bits_add_under_two_percent():
    from transformers import LlamaForCausalLM

    folder = download()
    ids = passages(folder)
    logits = SmolLm.load(folder, FLOAT32)(ids)
    assert_within(logits, LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)(ids).logits, 1e-3)
    rounded = SmolLm.load(folder, EIGHT_BITS)(ids)
    assert not torch.allclose(rounded, logits, atol=1e-2)
    assert perplexity(rounded, ids) < 1.02 * perplexity(logits, ids)
