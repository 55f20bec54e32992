"""A call with a real `llama-server`, from the PATH or ANTIPHON_LLAMA_SERVER, that runs SmolLM2."""

import asyncio
import json
import os
import shutil
import subprocess

import httpx
import numpy as np
import pytest
from safetensors.torch import load_file

from speech.audio.clip import Clip
from speech.errors import ModelError
from speech.jobs.talk import TalkRequest, talk
from speech.models.chat.remote import list_models, try_server
from speech.models.options import ChatEndpoint
from tests.support.browser import free_port, wait_until
from tests.support.needs import downloaded

pytestmark = pytest.mark.slow

# Like Gemma's and Mistral's templates, it refuses turns that do not alternate from the user's on.
STRICT = """
{%- for message in messages if message.role != 'system' %}
{%- if (message.role == 'user') != (loop.index0 % 2 == 0) %}
{{- raise_exception('Conversation roles must alternate') }}
{%- endif %}
{%- endfor %}""".strip()


def write_gguf(gguf, folder, file):
    config, tokenizer, template = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    vocabulary, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([kinds.CONTROL if n in special else kinds.NORMAL for n in range(len(vocabulary))])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(STRICT + template["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(folder / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring rows, not two halves
            weight = weight.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        array = (weight.half() if weight.ndim > 1 else weight.float()).numpy()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture
def llama_server(tmp_path):
    program = os.environ.get("ANTIPHON_LLAMA_SERVER") or shutil.which("llama-server")
    if not program:
        pytest.skip("needs llama-server on the PATH, or named by ANTIPHON_LLAMA_SERVER")
    weights, port = tmp_path / "smollm2.gguf", free_port()
    write_gguf(pytest.importorskip("gguf"), downloaded("smollm2"), weights)
    flags = {
        "model": weights,
        "alias": "smol",
        "host": "127.0.0.1",
        "port": port,
        "api-key": "sk-1",
        "ctx-size": 1024,
    }
    command = [
        program,
        "--threads",
        "1",
        *(word for name, value in flags.items() for word in (f"--{name}", str(value))),
    ]
    endpoint = ChatEndpoint(f"http://127.0.0.1:{port}/v1", "smol", "sk-1", {"max_tokens": 30})

    def answers():
        try:
            return asyncio.run(try_server(endpoint))
        except ModelError:
            return None

    with subprocess.Popen(command) as process:
        try:
            wait_until(answers)
            yield endpoint
        finally:
            process.kill()
    weights.unlink()


def test_a_call_with_llama_server(engine, say, llama_server):
    assert asyncio.run(list_models(llama_server)) == ["smol"]
    with pytest.raises(ModelError, match="401"):
        asyncio.run(try_server(ChatEndpoint(llama_server.url, "smol", "wrong")))
    greeted = [{"role": "assistant", "content": "Hello."}, {"role": "user", "content": "Hi."}]
    unfitted = httpx.post(
        f"{llama_server.url}/chat/completions",
        json={"messages": greeted},
        headers={"Authorization": f"Bearer {llama_server.key}"},
        trust_env=False,
    )
    assert "must alternate" in unfitted.text
    question = say("What is the capital of France?")
    source = Clip(np.pad(question.pcm, (3 * question.sample_rate, 0)), question.sample_rate)
    request = TalkRequest(model="cascade", source=source, chat=llama_server, greeting="Hello.", greedy=True)
    turns = talk(engine, request).result().turns
    assert [turn.speaker for turn in turns] == ["agent", "user", "agent"]
    assert "Paris" in turns[-1].text
