import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

from speech.errors import ModelError
from speech.models import catalogue
from tests.models.voxtral.support import TINY, open_rig
from tests.support.cases import case
from tests.support.meta import assert_runner_graphable


@pytest.fixture(scope="module")
def published():
    with open_rig(case("voxtral", "published").hollow_folder, "meta", "bfloat16", slots=2) as rig:
        yield rig.model


@pytest.fixture
def folder(tmp_path):
    """Only the files that a download brings."""
    for name in catalogue.find("voxtral").files:
        shutil.copy(TINY.case.folder / name, tmp_path)
    return tmp_path


@pytest.mark.parity
def test_published_loads_strictly(published):
    network = published.live.network
    manifest = json.loads((case("voxtral", "published").source / "manifest.json").read_text())
    stored = manifest["files"]["model.safetensors"]["tensors"]
    embedding = stored["language_model.model.embed_tokens.weight"]
    assert list(network.decoder.embedding.weight.shape) == embedding["shape"]
    held = sum(weight.nbytes for weight in network.parameters())
    held += published.live.state.encoder.row(0).nbytes + published.live.state.decoder.row(0).nbytes
    assert 0.85 < held / catalogue.find("voxtral").memory_bytes < 1


@pytest.mark.slow
def test_each_step_could_be_a_graph():
    with open_rig(TINY.case.folder, "meta", "bfloat16") as rig:
        for runner in rig.model.runners:
            assert_runner_graphable(runner)


def test_an_unknown_tensor_is_refused(folder):
    tensors = load_file(TINY.case.folder / "model.safetensors")
    save_file(tensors | {"extra": tensors["audio_tower.norm.weight"].clone()}, folder / "model.safetensors")
    with pytest.raises(ModelError, match="extra"), open_rig(folder):
        pass


@pytest.mark.parametrize("name", ["config.json", "tekken.json"])
def test_another_models_file_is_named(folder, name):
    (folder / name).write_text("{}")
    with pytest.raises(ModelError, match=name), open_rig(folder):
        pass
