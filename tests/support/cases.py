"""The reference cases: seeded checkpoints in the publishers' layouts, with the publishers' outputs."""

import atexit
import json
import math
import os
import shutil
import struct
import tempfile
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import torch
from safetensors.torch import load_file

from tests.reference import synth

ROOT = Path(os.environ.get("ANTIPHON_REFERENCE") or Path(synth.__file__).parent)
_SAFETENSORS_DTYPES = {"float32": "F32", "bfloat16": "BF16", "int32": "I32", "int64": "I64"}


def scratch_folder():
    folder = Path(tempfile.mkdtemp(prefix="antiphon-case-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@dataclass
class Case:
    source: Path

    @cached_property
    def folder(self):
        """The checkpoint, built once per process."""
        folder = scratch_folder()
        synth.build(self.source, folder)
        return folder

    @cached_property
    def hollow_folder(self):
        """The checkpoint with its real names and shapes but no values, to load on the `meta` device."""
        folder = scratch_folder()
        if (self.source / "files").is_dir():
            shutil.copytree(self.source / "files", folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        for name, entry in json.loads((self.source / "manifest.json").read_text())["files"].items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write = _write_sparse_safetensors if name.endswith(".safetensors") else _write_hollow_pickle
            write(folder / name, entry)
        return folder

    @cached_property
    def tensors(self):
        return load_file(self.source / "expected.safetensors")

    @cached_property
    def facts(self):
        return json.loads((self.source / "expected.json").read_text(encoding="utf-8"))


@cache
def case(model, name):
    return Case(ROOT / model / name)


def safetensors_header(entry):
    """What precedes the values in the file of a manifest's entry, and how many bytes they take."""
    header, size = {}, 0
    for name, spec in entry["tensors"].items():
        end = size + math.prod(spec["shape"]) * getattr(torch, spec["dtype"]).itemsize
        dtype = _SAFETENSORS_DTYPES[spec["dtype"]]
        header[name], size = {"dtype": dtype, "shape": spec["shape"], "data_offsets": [size, end]}, end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text, size


def _write_sparse_safetensors(path, entry):
    header, size = safetensors_header(entry)
    with path.open("wb") as file:
        file.write(header)
        file.truncate(len(header) + size)


def _write_hollow_pickle(path, entry):
    tensors = {
        name: torch.empty(spec["shape"], dtype=getattr(torch, spec["dtype"]), device="meta")
        for name, spec in entry["tensors"].items()
    }
    torch.save({entry["wrap"]: tensors} if "wrap" in entry else tensors, path)


def assert_within(actual, expected, tolerance):
    """The largest absolute difference is at most `tolerance`."""
    torch.testing.assert_close(torch.as_tensor(actual).cpu(), expected, atol=tolerance, rtol=0)
