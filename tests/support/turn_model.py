"""Smart Turn for tests and benchmarks: the published file, taken once from its makers' wheel on PyPI."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from speech.models.catalogue import CATALOGUE
from speech.paths import atomic_path, cache_folder

WHEEL, FOLDER = "pipecat-ai==1.19.0", "pipecat/audio/turn/smart_turn/data"


def turn_model_folder():
    file = cache_folder() / "test-turns" / CATALOGUE["turns"].files[0]
    if not file.exists():
        with tempfile.TemporaryDirectory() as wheels, atomic_path(file) as draft:
            download = ("pip", "download", "--quiet", "--no-deps", "--dest", wheels, WHEEL)
            subprocess.run([sys.executable, "-m", *download], check=True)
            with zipfile.ZipFile(next(Path(wheels).iterdir())) as wheel:
                draft.write_bytes(wheel.read(f"{FOLDER}/{file.name}"))
    return file.parent
