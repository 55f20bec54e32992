"""A tiny Pocket TTS with seeded weights, built by its makers' package."""

import copy

import pytest
import safetensors.torch
import tokenizers
import torch
import yaml

from speech.engine import ModelSettings
from speech.models.catalogue import CATALOGUE
from speech.models.pocket import network

SPEC = CATALOGUE["pocket"]


@pytest.fixture(scope="package")
def tiny(tmp_path_factory):
    """Its folder and its configuration."""
    folder, config = tmp_path_factory.mktemp("pocket"), network.published_config()
    weights, tokenizer = folder / SPEC.files[0], folder / SPEC.extra_files[0].files[0]
    weights.parent.mkdir(parents=True)
    vocabulary = {symbol: index for index, symbol in enumerate("_ .,!?;:abcdefghijklmnopqrstuvwxyzH")}
    letters = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="_"))
    letters.decoder = tokenizers.decoders.Fuse()
    letters.save(str(tokenizer))
    language_model, mimi = config["flow_lm"], config["mimi"]
    language_model["flow"] |= {"depth": 1, "dim": 16}
    language_model["transformer"] |= {"d_model": 16, "num_heads": 2, "num_layers": 1}
    language_model["lookup_table"] |= {"dim": 16, "n_bins": len(vocabulary), "tokenizer_path": str(tokenizer)}
    mimi["outer_dim"] = mimi["quantizer"]["output_dimension"] = 16
    mimi["seanet"] |= {"dimension": 16, "n_filters": 2}
    mimi["transformer"] |= {"d_model": 16, "input_dimension": 16, "output_dimensions": [16], "num_heads": 2}
    mimi["transformer"] |= {"num_layers": 1, "dim_feedforward": 16}
    (folder / "seeded.yaml").write_text(yaml.safe_dump(config | {"weights_path": None}))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = network._package().TTSModel.load_model(config=folder / "seeded.yaml")
        torch.nn.init.normal_(model.flow_lm.speaker_proj_weight, std=3)
    safetensors.torch.save_model(model, str(weights))
    return folder, config


@pytest.fixture
def pocket(engine, tiny, monkeypatch):
    """The shared engine has it as if it were downloaded."""
    folder, config = tiny
    monkeypatch.setattr(network, "published_config", lambda: copy.deepcopy(config))
    monkeypatch.setitem(engine.settings.models, "pocket", ModelSettings(folder))
    return folder
