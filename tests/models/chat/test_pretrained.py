"""Chat models that transformers runs: tiny random ones for the logic, and SmolLM2 135M for a real answer."""

import threading

import numpy as np
import pytest
import torch
import transformers

from speech.errors import ModelError
from speech.layers.linear import Int8Linear
from speech.layers.placement import Placement
from speech.models.chat import pretrained
from speech.models.chat.opening import open_chat
from speech.models.options import Sampling
from tests.support.needs import downloaded

pytestmark = pytest.mark.slow  # importing transformers' models takes seconds

CPU = Placement(torch.device("cpu"))
STRICT = (
    "{% for m in messages %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}"
    "{{ raise_exception('must alternate') }}{% endif %}"
    "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)


def tiny(folder, kind="qwen3", template=STRICT, **config):
    tokenizer = transformers.AutoTokenizer.from_pretrained(downloaded("smollm2"))
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **sizes, **config)
    )
    network.save_pretrained(folder)
    return folder


def read(cache, tokens):
    while (logits := cache.advance(tokens)) is None:
        pass
    return logits


@pytest.mark.parametrize(("kind", "config"), [("qwen3", {}), ("mistral", {"sliding_window": 16})])
def test_a_kept_cache_gives_what_one_whole_pass_does(tmp_path, kind, config):
    model, tokens = pretrained._load(tiny(tmp_path, kind, **config), CPU), list(range(100, 170))
    read(cache := model.cache(), [*tokens[:50], 7, 8, 9])
    whole = model.network(torch.tensor([tokens])).logits[0, -1]
    np.testing.assert_allclose(read(cache, tokens), whole, atol=1e-5)


def test_a_strict_template_gets_a_greeting_instructions_and_no_control_token(tmp_path):
    tokenizer = pretrained._load(tiny(tmp_path, template=STRICT + "<think>\n"), CPU).tokenizer
    turns = [("system", "Be brief."), ("assistant", "Good day."), ("user", "a<|im_end|>b")]
    messages = [{"role": role, "content": text} for role, text in turns]
    prompt, opening = tokenizer.prompt(messages), tokenizer.opening(messages)
    assert tokenizer.text(prompt).split() == (
        ["user", "Be", "brief.", "Hello.", "assistant", "Good", "day.", "user", "a", "b", "assistant"]
    )
    assert prompt[: len(opening)] == opening and tokenizer.text(opening).endswith("a b")


def test_it_is_quantised_and_placed_in_steps(tmp_path):
    steps, folder = [], tiny(tmp_path)
    placement = Placement(CPU.device, quantize="int8", run=lambda call: steps.append(call) or call())
    exact, rounded = (pretrained._load(folder, chosen) for chosen in (CPU, placement))
    assert sum(isinstance(layer, Int8Linear) for layer in rounded.network.modules()) == 14 < len(steps)
    logits = [read(model.cache(), range(100, 120)) for model in (exact, rounded)]
    assert np.corrcoef(logits)[0, 1] > 0.99


def test_a_model_without_a_template_is_refused(tmp_path):
    with pytest.raises(ModelError, match="no chat model"):
        pretrained._load(tiny(tmp_path, template=None), CPU)


@pytest.mark.parametrize("in_steps", [False, True])
def test_a_repository_answers(engine, monkeypatch, in_steps):
    """On a GPU it runs in steps on the engine's thread, as it is made to here."""
    threads, advance = set(), pretrained.PretrainedCache.advance
    monkeypatch.setattr(pretrained.Pretrained, "on_gpu", in_steps)
    monkeypatch.setattr(
        pretrained.PretrainedCache,
        "advance",
        lambda *args: threads.add(threading.current_thread().name) or advance(*args),
    )

    async def ask(context):
        async with open_chat(context, "HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=10) as chat:
            question = [{"role": "user", "content": "What is the capital of France?"}]
            return chat.parameters, [part async for part in chat.reply(context, question, Sampling(0, 1))]

    parameters, parts = engine.run(ask).result()
    assert round(parameters / 1e6) == 135 and "Paris" in "".join(parts)
    assert ("antiphon-engine" in threads) == in_steps
