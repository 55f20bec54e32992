"""Kokoro's folder for tests: its real weights, and the voices from its makers' npm package."""

import shutil
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock

from speech.hub import downloads
from speech.models.catalogue import CATALOGUE
from speech.models.kokoro import presets
from speech.paths import atomic_path, cache_folder

NPM_PACKAGE = "kokoro-js@1.2.1"


@cache
def kokoro_folder():
    """For `--model-dir kokoro=FOLDER`. A mirror of Hugging Face may have the weights without the voices."""
    spec, folder = CATALOGUE["kokoro"], cache_folder() / "kokoro-for-tests"
    with FileLock(folder.with_suffix(".lock")):
        if not all((folder / name).exists() for name in spec.files):
            shutil.rmtree(folder, ignore_errors=True)
            with atomic_path(folder) as draft:
                _add_voices(draft)
                source = downloads.download(spec.repo, [presets.TOKENIZER, presets.WEIGHTS])
                (draft / "onnx").mkdir()
                for name in (presets.TOKENIZER, presets.WEIGHTS):
                    (draft / name).hardlink_to((source / name).resolve())
    return folder


def _add_voices(folder):
    from tests.support.needs import missing

    npm = shutil.which("npm") or missing("needs npm, to fetch Kokoro's voices")
    (folder / "voices").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([npm, "pack", "--silent", NPM_PACKAGE], cwd=scratch, check=True, capture_output=True)
        with tarfile.open(next(Path(scratch).glob("*.tgz"))) as package:
            for member in package:
                if (name := member.name.removeprefix("package/")) in presets.FILES:
                    (folder / name).write_bytes(package.extractfile(member).read())
