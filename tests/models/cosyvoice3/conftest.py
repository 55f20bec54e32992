import pytest
import torch

from tests.models.cosyvoice3.tiny import PUBLISHED, TINY, copy_of, loaded

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(scope="package")
def tiny():
    with loaded(TINY.folder) as running:
        yield running


@pytest.fixture(scope="package")
def greedy_folder(tmp_path_factory):
    """The tiny checkpoint, set to take the likeliest token and never to draw again."""
    folder = copy_of(TINY.folder, tmp_path_factory.mktemp("greedy"))
    settings = folder / "cosyvoice3.yaml"
    settings.write_text(
        settings.read_text().replace("top_k: 25", "top_k: 1").replace("tau_r: 0.1", "tau_r: 2")
    )
    return folder


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((TINY, "cpu"), id="tiny"),
        pytest.param((TINY, "cuda"), id="tiny-gpu", marks=[pytest.mark.gpu, NO_GPU]),
        pytest.param((PUBLISHED, "cpu"), id="published", marks=pytest.mark.slow),
    ],
)
def each(request):
    """A recording, and the model that should match it."""
    recording, device = request.param
    with loaded(recording.folder, device=device, slots=1) as running, _without_tf32():
        yield recording, running


def _without_tf32():
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
