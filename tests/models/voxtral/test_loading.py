import json
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file

from speech.errors import ModelError
from speech.models import catalogue
from tests.models.voxtral.support import TINY, open_rig
from tests.support.cases import case
from tests.support.meta import assert_graphable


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
    held += published.live.encoder.row(0).nbytes + published.live.decoder.row(0).nbytes
    assert 0.85 < held / catalogue.find("voxtral").memory_bytes < 1


@pytest.mark.parametrize("name", ["live", "file_encoder", "file_decoder"])
def test_each_step_could_be_a_graph(name):
    with open_rig(TINY.case.folder, "meta", "bfloat16") as rig:
        batch = getattr(rig.model, name)
    for shape in (batch.shapes()[0], batch.shapes()[-1]):
        inputs = [tensor.to("meta") for tensor in batch.idle_inputs(shape.slots)]
        assert_graphable(lambda: batch.step(shape, *inputs))  # noqa: B023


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


@pytest.mark.slow
def test_the_network_needs_no_library_but_torch_numpy_and_safetensors():
    code = "import sys, speech.models.voxtral.batches; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"speech.audio", "onnxruntime", "tokenizers", "transformers"} & set(imported.stdout.split())
