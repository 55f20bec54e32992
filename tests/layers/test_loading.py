"""What a load reads and holds, and what it says when it fails."""

import errno
import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from speech.errors import ModelError
from speech.layers import placement as placing
from speech.layers.placement import Placement
from speech.layers.tensor_files import StoredTensor
from speech.layers.weights import Checkpoint
from speech.models.personaplex.checkpoint import load_language_model, load_presets
from tests.support.cases import case

CPU = torch.device("cpu")
TINY = case("personaplex", "tiny")
LINUX = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's accounting of memory")
VALUES = torch.arange(96.0).view(8, 12)


@pytest.fixture(params=["model.safetensors", "model.pt"])
def path(request, tmp_path):
    path = tmp_path / request.param
    (save_file if path.suffix == ".safetensors" else torch.save)({"values": VALUES}, path)
    return path


def test_every_dtype_and_layout_comes_back_as_it_was_saved(tmp_path):
    dense = {str(dtype): VALUES.to(dtype) for dtype in (torch.bfloat16, torch.half, torch.int64, torch.bool)}
    dense |= {"scalar": torch.tensor(3.0), "none": torch.empty(0, 4)}
    views = {"transposed": VALUES.T, "rows": VALUES[2:5], "columns": VALUES[1:, 3::2]}
    save_file(dense, tmp_path / "a.safetensors", {"format": "pt"})
    torch.save({"epoch": 1, "state_dict": dense | views}, tmp_path / "b.pth")
    for name, saved in (("a.safetensors", dense), ("b.pth", dense | views)):
        checkpoint = Checkpoint.open(tmp_path / name, key="state_dict")
        torch.testing.assert_close({key: checkpoint[key] for key in saved}, saved, atol=0, rtol=0)
        checkpoint.check_all_used()


@LINUX
def test_a_tensor_keeps_no_mapping_of_its_file(path):
    values = Checkpoint.open(path)["values"]
    assert str(path) not in Path("/proc/self/maps").read_text()
    assert torch.equal(values, VALUES)


def test_only_the_needed_rows_are_read_and_progress_is_reported(monkeypatch):
    sizes, reports, read = [], [], StoredTensor.read
    monkeypatch.setattr(StoredTensor, "read", lambda self: sizes.append(self.layout.numel()) or read(self))
    lm = load_language_model(TINY.folder, Placement(CPU, report=lambda *report: reports.append(report)))
    assert sum(sizes) == sum(weight.numel() for weight in lm.parameters())
    stages, fractions = zip(*reports, strict=True)
    assert {*stages} == {"reading model.safetensors"}
    assert len(fractions) > 10 and [*fractions] == sorted(fractions) and fractions[-1] == 1


def test_a_large_tensor_is_uploaded_in_short_steps(monkeypatch):
    monkeypatch.setattr(placing, "UPLOAD_BYTES", 100)
    steps = []
    placement = Placement(torch.device("cpu", 0), run=lambda call: steps.append(call()) or steps[-1])
    uploaded = placement.upload(VALUES.T)
    assert torch.equal(uploaded, VALUES.T) and uploaded.stride() == VALUES.T.stride()
    assert [piece.nbytes for piece in steps[1:]] == [100, 100, 100, 84]


@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.99])
def test_a_file_that_is_cut_short_is_called_so(path, kept):
    data = path.read_bytes()
    path.write_bytes(data[: math.floor(kept * len(data))])
    with pytest.raises(ModelError, match="damaged or cut short"):
        Checkpoint.open(path)


def fails_with(error):
    def fail(*args, **kwargs):
        raise error

    return fail


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError(), "not enough memory"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), "not enough memory"),
        (RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate"), "not enough memory"),
        (PermissionError(errno.EACCES, "Permission denied"), "cannot be read: Permission denied"),
    ],
)
def test_a_failure_of_the_machine_is_not_called_damage(path, monkeypatch, error, message):
    folder = TINY.folder
    monkeypatch.setattr(torch, "empty", fails_with(error))
    monkeypatch.setattr(torch, "load", fails_with(error))
    with pytest.raises(ModelError, match=message):
        Checkpoint.open(path)["values"]
    with pytest.raises(ModelError, match=message):
        load_presets(folder)


def test_a_full_gpu_is_named():
    with pytest.raises(ModelError, match="not enough GPU memory"):
        load_language_model(TINY.folder, Placement(CPU, run=fails_with(torch.OutOfMemoryError())))


UNDER_A_LIMIT = """
import resource, sys, torch
from pathlib import Path
from speech.errors import ModelError
from speech.layers.placement import Placement
from speech.models.personaplex.checkpoint import load_language_model

class Card(Placement):
    def upload(self, tensor):
        return tensor.to("meta")

def report(stage, fraction):
    if fraction > 0.2:
        raise ModelError("uploaded 3 GB")

torch.set_num_threads(1)
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
for kind in Card, Placement:
    try:
        load_language_model(Path(sys.argv[1]), kind(torch.device("cpu"), torch.bfloat16, report=report))
    except ModelError as error:
        print(error)
"""


@LINUX
@pytest.mark.slow
def test_the_published_size_goes_to_a_card_through_2_gb_and_does_not_stay_in_them():
    command = [sys.executable, "-c", UNDER_A_LIMIT, case("personaplex", "published").hollow_folder]
    uploaded, refusal = subprocess.check_output(
        command, cwd=Path(__file__).parents[2], text=True
    ).splitlines()
    assert uploaded == "uploaded 3 GB"
    assert refusal.startswith("There is not enough memory to load model.safetensors.")
