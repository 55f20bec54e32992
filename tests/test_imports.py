"""The layers of the source import one way, and the heavy libraries only where they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import speech

ROOT = Path(__file__).parents[1]
TIERS = [
    {"speech.errors", "speech.events", "speech.options", "speech.paths"},
    {"speech.layers", "speech.audio", "speech.text"},
    {"speech.runtime", "speech.hub"},
    {"speech.models"},
    {"speech.notes"},
    {"speech.engine", "speech.library"},
    {"speech.pipeline"},
    {"speech.minutes"},
    {"speech.jobs"},
    {"speech.verify"},
    {"speech.server"},
    {"speech.client"},
    {"speech.cli", "ui"},
]
TIER_OF = {package: tier for tier, packages in enumerate(TIERS) for package in packages}


def package_of(module):
    return next((package for package in TIER_OF if f"{module}.".startswith(f"{package}.")), None)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for path in [*ROOT.glob("speech/*/**/*.py"), *ROOT.glob("ui/**/*.py")]:
        own = package_of(".".join(path.relative_to(ROOT).with_suffix("").parts))
        for module in imports(path):
            other = package_of(module)
            upward = other not in (None, own) and TIER_OF[other] >= TIER_OF[own]
            if upward or (own != "ui" and module.split(".")[0] == "gradio"):
                wrong.append(f"{path.relative_to(ROOT)} imports {module}")
    assert not wrong


def loaded_by(modules):
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_the_networks_need_only_torch_numpy_and_safetensors():
    networks = [
        "mimi",
        "personaplex.batch",
        "voxtral.batch",
        "voxcpm2.batch",
        "cosyvoice3.batch",
    ]
    others = {
        "av",
        "gradio",
        "huggingface_hub",
        "onnxruntime",
        "psutil",
        "scipy",
        "sentencepiece",
        "soundfile",
        "soxr",
        "tokenizers",
        "transformers",
        "triton",
        "yaml",
    }
    assert not others & loaded_by([f"speech.models.{name}" for name in networks])


def test_the_public_names_are_these_and_exist():
    assert " ".join(speech.__all__) == "Antiphon AntiphonError Audio Mimi Said Transcript Word Words save"
    assert all(getattr(speech, name) for name in speech.__all__)
    with pytest.raises(AttributeError):
        speech.Nothing  # noqa: B018
