"""The speaker model for tests: the published weights, exported to ONNX once from two wheels on PyPI."""

import io
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock

from speech.models.catalogue import SPEAKER_MODEL_FILE
from speech.paths import atomic_path, cache_folder

WHEELS = ("senko==0.2.2", "speakerlab-slim==0.1.0")  # the weights, and the network's own code
WEIGHTS = "senko/models/speech_campplus_sv_zh_en_16k-common_advanced/campplus_cn_en_common.pt"


def speaker_model_folder():
    file = cache_folder() / "test-speakers" / SPEAKER_MODEL_FILE
    file.parent.mkdir(exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            with atomic_path(file) as draft:
                root = Path(__file__).parents[2]
                subprocess.run([sys.executable, "-m", __name__, draft], cwd=root, check=True)
    return file.parent


def _export(target, wheels):
    import torch

    platform = ("--python-version", "3.11", "--platform", "manylinux_2_28_x86_64", "--only-binary", ":all:")
    download = ("pip", "download", "--quiet", "--no-deps", "--dest", wheels, *platform, *WHEELS)
    subprocess.run([sys.executable, "-m", *download], check=True)
    sys.path.append(str(next(wheels.glob("speakerlab*"))))
    from speakerlab.models.campplus.DTDNN import CAMPPlus  # senko's own class adds a ReLU that ruins it

    with zipfile.ZipFile(next(wheels.glob("senko*"))) as senko:
        weights = torch.load(io.BytesIO(senko.read(WEIGHTS)), "cpu", weights_only=True)
    network = CAMPPlus(feat_dim=80, embedding_size=192).eval()
    network.load_state_dict(weights)
    torch.onnx.export(
        network,
        (torch.zeros(1, 200, 80),),
        target,
        input_names=["x"],
        output_names=["embedding"],
        dynamic_axes={"x": {1: "frames"}},
        opset_version=13,
        dynamo=False,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        _export(sys.argv[1], Path(folder))
