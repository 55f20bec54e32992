import json
import shutil

import pytest
import torch

from speech.errors import ModelError
from speech.models.voxcpm2.batch import DEFAULT_STEPS
from tests.models.voxcpm2.support import TINY, rig_of
from tests.support.cases import case
from tests.support.meta import assert_runner_graphable

PUBLISHED = case("voxcpm2", "published")


def test_the_published_checkpoint_loads_strictly():
    with rig_of(PUBLISHED, device="meta", dtype="bfloat16", folder=PUBLISHED.hollow_folder) as rig:
        stored = json.loads((PUBLISHED.source / "manifest.json").read_text())["files"]["model.safetensors"]
        values = sum(torch.Size(spec["shape"]).numel() for spec in stored["tensors"].values())
        assert sum(weight.numel() for weight in rig.generator.network.parameters()) == values
        assert {weight.dtype for weight in rig.generator.vae.parameters()} == {torch.float32}
        assert rig.model.sample_rate == 48_000


@pytest.mark.slow
def test_a_patch_could_be_one_cuda_graph():
    with rig_of(TINY, device="meta", dtype="bfloat16") as rig:
        rig.generator.network.flow.schedule(DEFAULT_STEPS)  # as the run before a capture does
        assert_runner_graphable(rig.generator.batch)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", "{}", "not VoxCPM2's configuration"),
        ("tokenizer.json", "{", "tokenizer.json cannot be read"),
        ("audiovae.pth", "cut short", "damaged or cut short"),
    ],
)
def test_a_broken_file_is_named(tmp_path, name, content, message):
    folder = shutil.copytree(TINY.folder, tmp_path / "model", copy_function=shutil.copyfile)
    (folder / name).write_text(content)
    with pytest.raises(ModelError, match=message), rig_of(TINY, folder=folder):
        pass
