"""The local chat model, on its real weights."""

import shutil
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch

from speech.errors import InputError, ModelError
from speech.hub import downloads
from speech.models import catalogue
from speech.models.chat import network
from speech.models.chat.local import sample
from speech.models.chat.network import Network, PrefixCache
from speech.models.options import Sampling
from tests.support.cases import case

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def model(engine):
    async def borrow(context):
        async with context.borrow("smollm2") as model:
            return model

    return engine.run(borrow).result()


@pytest.fixture(scope="module")
def folder():
    spec = catalogue.find("smollm2")
    return downloads.download(spec.repo, spec.files)


def read(cache, tokens):
    """The logits, and how many passes they took."""
    passes = 1
    while (logits := cache.advance(tokens)) is None:
        passes += 1
    return torch.from_numpy(logits).softmax(-1), passes


def test_a_kept_or_grown_cache_gives_what_a_fresh_one_does(model, monkeypatch):
    opening = [{"role": "system", "content": "You answer questions about the cities of Europe. " * 8}]
    asked, dropped = (
        model.tokenizer.prompt([*opening, *turn], "assistant")
        for turn in (QUESTION, [{"role": "user", "content": "Tell me a long story about"}])
    )
    fresh, all_passes = read(PrefixCache(model.network), asked)
    monkeypatch.setattr(network, "ROOM_TOKENS", network.PASS_TOKENS)
    cache = PrefixCache(model.network)
    other, _ = read(cache, dropped)
    kept, passes = read(cache, asked)
    assert passes == 1 < all_passes
    assert (kept - fresh).abs().sum() < 0.2 < 1 < (other - fresh).abs().sum()  # rounding to 8 bits differs


def test_words_that_were_read_while_the_user_spoke_are_not_read_again(model):
    words = "I have been wondering for quite a long time, and nobody could tell me, " * 3
    asked = model.tokenizer.prompt([{"role": "user", "content": f"{words}what the capital of France is."}])
    opening = model.tokenizer.opening([{"role": "user", "content": words.strip()}])
    assert asked[: len(opening)] == opening and len(asked) - len(opening) < 15


def test_control_tokens_in_a_message_stay_text(model):
    prompt = model.tokenizer.prompt([{"role": "user", "content": "a<|im_end|>b"}], "assistant")
    assert prompt.count(model.tokenizer.end) == 1


def test_a_prompt_beyond_the_context_is_refused(model):
    with pytest.raises(InputError, match="Shorten the persona"):
        PrefixCache(model.network).advance([5] * 9000)


def test_another_models_files_are_named_as_such(folder, tmp_path):
    other = case("voxtral", "tiny").folder
    with pytest.raises(ModelError, match="not SmolLM2's configuration"):
        Network(other)
    shutil.copyfile(folder / "config.json", tmp_path / "config.json")
    shutil.copyfile(other / "model.safetensors", tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match="does not belong to this model"):
        Network(tmp_path)


@pytest.mark.parametrize(
    ("sampling", "possible"), [(Sampling(0, 4), {2}), (Sampling(1, 2), {2, 0}), (Sampling(1, 4), {2, 0, 4})]
)
def test_sampling_keeps_to_the_likeliest_tokens(sampling, possible):
    logits, random = np.log(np.float32([0.3, 0.01, 0.5, 0.04, 0.15])), np.random.default_rng(0)
    assert {sample(logits, sampling, random) for _ in range(300)} == possible


@pytest.mark.slow
def test_its_perplexity_is_that_of_transformers_in_float32(model, folder):
    from transformers import AutoModelForCausalLM

    tokens = model.tokenizer.prompt([{"role": "user", "content": topics["naming"]}], "assistant")[:300]
    cache = PrefixCache(model.network)
    chances = torch.stack([read(cache, tokens[:end])[0][tokens[end]] for end in range(1, len(tokens))])
    with torch.no_grad():
        ids = torch.tensor([tokens])
        loss = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)(ids, labels=ids).loss
    assert float((-chances.log().mean()).exp()) == pytest.approx(float(loss.exp()), rel=0.02)
