"""A checkpoint in the transformers layout, as CTranslate2 int8."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from speech.errors import ModelError
from speech.hub.conversion import converted

_SCRIPT = Path(__file__).with_name("converter.py")


def for_ctranslate2(folder: Path) -> Path:
    """The folder of the converted weights. Another kind of model is refused before the slow conversion."""
    try:
        kind = json.loads((folder / "config.json").read_bytes()).get("model_type", "whisper")
    except (OSError, ValueError, AttributeError) as error:
        raise ModelError(f"{folder} does not hold a model: its config.json is missing or damaged.") from error
    if kind != "whisper":
        raise ModelError(f"{folder} holds a {kind} model, not Whisper.")
    if (folder / "model.bin").is_file():
        return folder
    return converted(folder, _convert, f"CTranslate2 {version('ctranslate2')}")


def _convert(folder: Path, output: Path) -> None:
    """Convert in another process, which gives back the memory of transformers and the float weights."""
    result = subprocess.run(
        [sys.executable, "-P", _SCRIPT, folder.resolve(), output],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if result.returncode:
        said = result.stdout.strip().splitlines()
        cause = said[-1] if said else f"the converter stopped with code {result.returncode}"
        raise ModelError(f"The model in {folder} cannot be converted: {cause.rstrip('.')}.")
