"""The GPU benchmark and the GPU tests stay ready to run on a machine that has little but torch."""

import os
import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from speech.models.cosyvoice3.checkpoint import load_config
from tests.support.bare import cosyvoice3_config
from tests.support.cases import case

ROOT = Path(__file__).parents[2]
BARE = {
    *("torch", "triton", "numpy", "safetensors", "pytest"),
    *("filelock", "fsspec", "jinja2", "markupsafe", "mpmath", "networkx", "setuptools", "sympy"),  # torch's
    *("typing_extensions", "colorama", "iniconfig", "packaging", "pluggy", "pygments"),  # and pytest's
}


def run_bare(code, *arguments):
    """What `code` prints where no other library can be imported."""
    absent = [
        module
        for module, owners in packages_distributions().items()
        if not BARE & {owner.lower() for owner in owners} and not (ROOT / module).exists()
    ]
    assert {"av", "gradio", "psutil", "pydantic", "soundfile", "soxr", "yaml"} <= {*absent}
    command = [
        sys.executable,
        "-c",
        f"import sys; sys.modules |= dict.fromkeys({absent}); {code}",
        *arguments,
    ]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("size", ["tiny", "published"])
def test_the_bare_cosyvoice3_sizes_are_those_of_the_checkpoint(size):
    assert cosyvoice3_config(size) == load_config(case("cosyvoice3", size).source / "files")


def test_the_gpu_tests_and_the_benchmark_import_without_the_other_libraries():
    listed = run_bare("import benchmarks.gpu, pytest; sys.exit(pytest.main())", "--co", "-q", "tests/gpu")
    assert {*re.findall(r"::test_([a-z0-9]+)", listed)} >= {"personaplex", "voxtral", "voxcpm2", "cosyvoice3"}


@pytest.mark.slow
def test_the_gpu_tests_pass_without_the_other_libraries():
    assert " passed" in run_bare("import pytest; sys.exit(pytest.main())", "-q", "-m", "not gpu", "tests/gpu")


@pytest.mark.slow
def test_every_row_runs_without_the_other_libraries():
    flags = ["--device", "cpu", "--case", "tiny", "--repeats", "2"]
    printed = run_bare("from benchmarks import gpu; gpu.main()", *flags)
    assert re.findall(r"^(\w+),.*\(target ([\d.]+)", printed, re.MULTILINE) == [
        *(("PersonaPlex", target) for target in ("7.5", "1.5", "35", "7", "112")),
        ("Voxtral", "64"),
        *(("VoxCPM2", target) for target in ("0.05", "60")),
        *(("CosyVoice3", target) for target in ("0.08", "150")),
    ]
