import json
import os
import shutil
import subprocess
import sys

import pytest

from speech.engine import Engine, ModelSettings, Settings
from speech.errors import InputError, ModelError
from speech.events import Words
from speech.hub import conversion
from speech.models.options import TranscribeOptions
from speech.models.whisper.checkpoint import for_ctranslate2
from speech.models.whisper.network import Network
from tests.models.whisper.support import RATE, final_words, heard, in_lockstep, plain, recorded
from tests.support.needs import downloaded


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def checkpoint(tmp_path, base_folder):
    """A seeded, English-only Whisper with 128 mel bands."""
    import torch
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    torch.manual_seed(0)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    config = WhisperConfig(vocab_size=51864, num_mel_bins=128, d_model=16, suppress_tokens=[], **sizes)
    folder = tmp_path / "checkpoint"
    WhisperForConditionalGeneration(config).save_pretrained(folder)
    tokenizer = json.loads((base_folder / "tokenizer.json").read_bytes())
    spellings = tokenizer["model"]["vocab"]
    spellings["<unused>"] = spellings.pop("")  # only the multilingual vocabulary has an empty token
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


@pytest.mark.slow
def test_an_english_only_checkpoint_with_128_bands_runs(checkpoint, cache, speech, passes):
    with Engine(Settings({"whisper": ModelSettings(checkpoint)}, {"transcribe": "whisper"})) as engine:
        events = recorded(engine, speech("Please close the door."))
        assert [event.language for event in events if isinstance(event, Words)] == ["en"]
        assert {window for _, window in passes} == {30}  # a shorter one is untried on this shape
        with pytest.raises(InputError, match=r"no language 'de'\. Choose from: en\."):
            recorded(engine, speech("Please close the door."), TranscribeOptions(language="de"))


@pytest.mark.slow
def test_a_fine_tune_in_the_older_layout_runs(tmp_path, base_folder, cache, speech):
    """Pickled shards, no tokenizer.json, no list of languages, and the alignment heads of a larger model."""
    import torch
    from safetensors.torch import load_file

    folder = tmp_path / "checkpoint"
    folder.mkdir()
    tensors = load_file(base_folder / "model.safetensors")
    shards = {name: f"pytorch_model-0000{1 + ('decoder' in name)}-of-00002.bin" for name in tensors}
    for shard in set(shards.values()):
        torch.save({name: tensors[name] for name in tensors if shards[name] == shard}, folder / shard)
    tokenizer = json.loads((base_folder / "tokenizer.json").read_bytes())
    for name, content in {
        "pytorch_model.bin.index.json": {"metadata": {}, "weight_map": shards},
        "generation_config.json": {"alignment_heads": [[25, 6]]},
        "vocab.json": tokenizer["model"]["vocab"],
        "added_tokens.json": {token["content"]: token["id"] for token in tokenizer["added_tokens"]},
    }.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "merges.txt").write_text("\n".join(tokenizer["model"]["merges"]), "utf-8")
    for name in ("config.json", "tokenizer_config.json"):
        shutil.copy(base_folder / name, folder)
    with Engine(Settings({"whisper": ModelSettings(folder)}, {"transcribe": "whisper"})) as engine:
        assert heard(recorded(engine, speech("Please close the door."))) == plain("Please close the door.")


@pytest.mark.slow
@pytest.mark.real_weights
def test_turbo_transcribes_a_file_and_live_audio(engine, speech):
    model, text = "whisper-large-v3-turbo", "The teacher bought a new table for the kitchen."
    downloaded(model)
    events = recorded(engine, speech(text), model=model)
    assert heard(events) == plain(text)
    assert final_words(events)[-1].end == pytest.approx(len(speech(text)) / RATE, abs=0.5)
    assert heard(in_lockstep(engine, speech(text), step_seconds=2, model=model)) == plain(text)
    engine.unload(model)


def test_a_conversion_without_alignment_heads_is_refused(tmp_path, base_folder):
    for file in for_ctranslate2(base_folder).iterdir():
        shutil.copy(file, tmp_path)
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(ModelError, match="without alignment heads"):
        Network(tmp_path)


def test_a_checkpoint_is_converted_once_and_again_when_it_changes(tmp_path, cache, monkeypatch):
    def copy(folder, output):
        output.mkdir()
        shutil.copy(folder / "config.json", output)
        shutil.copy(folder / "model.safetensors", output / "model.bin")

    folder = tmp_path / "checkpoint"
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_text("old")
    monkeypatch.setattr("speech.models.whisper.checkpoint._convert", copy)
    first = for_ctranslate2(folder)
    (first / "model.bin").write_text("kept")
    assert (for_ctranslate2(folder) / "model.bin").read_text() == "kept"
    assert for_ctranslate2(first) == first

    (folder / "model.safetensors").write_text("new")
    os.utime(folder / "model.safetensors", (1, 1))
    assert (for_ctranslate2(folder) / "model.bin").read_text() == "new"
    assert not first.exists()


def test_a_failed_conversion_gives_its_last_line_and_leaves_nothing(tmp_path, cache, monkeypatch):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "converter.py").write_text("print('loading'); print('it lacks tensors.'); exit(1)")
    monkeypatch.setattr("speech.models.whisper.checkpoint._SCRIPT", tmp_path / "converter.py")
    with pytest.raises(ModelError, match=r"cannot be converted: it lacks tensors\.$"):
        for_ctranslate2(tmp_path)
    assert not [path for path in cache.rglob("*") if path.is_file() and path.suffix != ".lock"]


def cut_short(file):
    file.write_bytes(file.read_bytes()[:100_000])


def drop_a_tensor(file):
    from safetensors.torch import load, save_file

    tensors = load(file.read_bytes())
    del tensors["model.encoder.conv1.weight"]
    save_file(tensors, file)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "cause"), [(drop_a_tensor, "encoder.conv1.weight"), (cut_short, "header")]
)
def test_damaged_weights_give_one_line_and_leave_nothing(checkpoint, cache, damage, cause):
    damage(checkpoint / "model.safetensors")
    with pytest.raises(ModelError, match=f"cannot be converted: .*{cause}") as failure:
        for_ctranslate2(checkpoint)
    assert "\n" not in str(failure.value)
    assert not [path for path in cache.rglob("*") if path.is_file() and path.suffix != ".lock"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "config.json is missing"),
        ({"config.json": "{"}, "config.json is missing or damaged"),
        ({"config.json": '{"model_type": "llama"}'}, "a llama model, not Whisper"),
        ({"config.json": "{}", "model.bin": "not weights"}, "does not hold a usable Whisper model"),
    ],
)
def test_a_folder_without_whisper_is_refused(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(ModelError, match=message):
        Network(tmp_path)


def test_loading_imports_neither_transformers_nor_torch(base_folder):
    script = (
        "import sys, pathlib; from speech.models.whisper.network import Network;"
        "Network(pathlib.Path(sys.argv[1])); print({'torch', 'transformers'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, base_folder], text=True)
    assert output.strip() == "set()"
