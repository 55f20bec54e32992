import re

import pytest
import torch

from speech.errors import ModelError
from speech.models import catalogue
from speech.models.cosyvoice3.checkpoint import read_tree
from speech.models.options import SpeakOptions
from tests.models.cosyvoice3.tiny import PUBLISHED, TINY, copy_of, loaded, reference
from tests.support.meta import assert_runner_graphable


@pytest.fixture(scope="module")
def hollow():
    with loaded(PUBLISHED.hollow_folder, device="meta", dtype="bfloat16", slots=2) as running:
        yield running.model


def test_the_published_checkpoint_loads_strictly(hollow):
    networks = (hollow.generator.talker.talker, hollow.generator.flow.flow, hollow.generator.vocoder.vocoder)
    assert [{weight.dtype for weight in network.parameters()} for network in networks] == [
        {torch.bfloat16},
        {torch.bfloat16},
        {torch.float32},
    ]
    assert hollow.sample_rate == 24_000


@pytest.mark.slow
def test_steady_steps_could_be_graphs():
    with loaded(TINY.hollow_folder, device="meta", dtype="bfloat16", slots=2) as running:
        generator = running.model.generator
    for runner in (generator.talker, generator.flow.steps[3], generator.vocoder):
        assert_runner_graphable(runner)


def test_the_yaml_is_never_run(tmp_path):
    marker = tmp_path / "ran"
    tree = read_tree(
        f"a: 3\nb: !apply:os.mkdir ['{marker}']\nc: !new:x.Y\n  d: !ref <a> * <a>\ne: !name:os.abort\n"
    )
    assert tree == {"a": 3, "b": [str(marker)], "c": {"d": 9}, "e": ""}
    assert not marker.exists()


def test_the_rl_talker_needs_only_its_own_files(tiny, tmp_path):
    folder, files = copy_of(TINY.folder, tmp_path), catalogue.find("cosyvoice3-rl").files
    (folder / "llm.pt").rename(folder / "llm.rl.pt")
    assert set(files) ^ set(catalogue.find("cosyvoice3").files) == {"llm.pt", "llm.rl.pt"}
    for path in folder.rglob("*.*"):
        if path.relative_to(folder).as_posix() not in files:
            path.unlink()
    options = SpeakOptions(voice=reference(), seed=1)
    with loaded(folder, "cosyvoice3-rl") as running:
        assert running.speak("x", options) == pytest.approx(tiny.speak("x", options), abs=1e-5)


def test_the_vocoder_loads_from_the_older_layout_of_weight_norms(tiny, tmp_path):
    folder = copy_of(TINY.folder, tmp_path)
    older = {
        "generator."
        + re.sub(r"parametrizations.*(\d)", lambda end: f"weight_{'gv'[int(end[1])]}", name): tensor
        for name, tensor in torch.load(folder / "hift.pt", weights_only=True).items()
    }
    torch.save(older, folder / "hift.pt")
    with loaded(folder) as running:
        weights = running.model.generator.vocoder.vocoder.state_dict()
    torch.testing.assert_close(weights, tiny.model.generator.vocoder.vocoder.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cosyvoice3.yaml", None, "cosyvoice3.yaml cannot be read"),
        ("cosyvoice3.yaml", "a: [", "cosyvoice3.yaml cannot be read"),
        ("cosyvoice3.yaml", "a: !!python/name:os.abort", "cosyvoice3.yaml cannot be read"),
        ("cosyvoice3.yaml", "a: 1", "lacks 'llm'"),
        ("CosyVoice-BlankEN/merges.txt", None, "vocabulary"),
        ("campplus.onnx", None, "campplus.onnx is missing"),
        ("campplus.onnx", "cut", "campplus.onnx is damaged"),
        ("flow.pt", "cut", "flow.pt is damaged"),
    ],
)
def test_a_broken_file_is_named(tmp_path, name, content, message):
    folder = copy_of(TINY.folder, tmp_path)
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(ModelError, match=message) as failure, loaded(folder) as running:
        running.speak("x", SpeakOptions(voice=reference()))
    assert "\n" not in str(failure.value)
