"""What a bug report needs to know of this machine, and what it must not give away."""

import getpass
import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch
from huggingface_hub import get_token

from speech.engine import hardware
from speech.models.catalogue import GB
from speech.runtime import machine
from speech.verify.checks import Check

PACKAGES = ("antiphon", "torch", "triton", "ctranslate2", "onnxruntime", "transformers", "gradio")


def machine_facts() -> list[Check]:
    _, memory = machine.memory()
    cards = [f"{card.name}, {card.title}, {card.memory / GB:.1f} GB" for card in hardware.cards()]
    why = hardware.find(None).without_kernels
    facts = {
        "Versions": ", ".join(_versions()),
        "System": f"{platform.platform()}, {machine.cores()} threads, {memory / GB:.1f} GB",
        "Card": "; ".join(cards) or ("Apple MPS" if torch.backends.mps.is_available() else "none"),
        "Triton kernels": f"off: {why}" if why else "on, where a check at load finds them faster",
    }
    return [Check(name, None, detail) for name, detail in facts.items()]


def anonymous(text: str) -> str:
    """On one line, without the home folder, the user's name or a Hugging Face token."""
    if token := get_token():
        text = text.replace(token, "TOKEN")
    text = re.sub(r"hf_[A-Za-z0-9]{20,}", "TOKEN", text)
    for home in (Path.home().resolve(), Path.home()):
        if home.name:  # a container's may be the root
            text = text.replace(str(home), "~")
    with suppress(KeyError, OSError):  # and its user may have no name
        text = re.sub(rf"(?<![^\W_]){re.escape(getpass.getuser())}(?![^\W_])", "USER", text)
    return " ".join(text.split())


def _versions() -> Iterator[str]:
    yield f"Python {platform.python_version()}"
    for name in PACKAGES:
        with suppress(PackageNotFoundError):
            yield f"{name} {version(name)}"
    if torch.version.cuda:
        yield f"CUDA {torch.version.cuda}"
