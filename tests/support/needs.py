"""What a test may need from the machine. In CI a missing browser or light model is a failure."""

import csv
import os
from pathlib import Path

import pytest
import torch

from speech.models import catalogue

SPEECH_CLIPS = Path(
    os.environ.get("ANTIPHON_SPEECH_CLIPS") or Path(__file__).parents[3] / "shared" / "speech"
)

GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
DEVICES = ["cpu", pytest.param("cuda", marks=GPU)]


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def downloaded(name):
    """The folder of a model that the tests do not fetch by themselves."""
    from speech.hub import downloads  # here, since a bare GPU machine lacks its libraries

    spec = catalogue.find(name)
    return downloads.cached(spec.repo, spec.files) or pytest.skip(f"needs `models download {name}`")


def human_clips():
    """The rows of `clips.tsv`, each with its `path`. They are other people's data and may be absent."""
    table = SPEECH_CLIPS / "clips.tsv"
    if not table.exists():
        pytest.skip("needs human speech: set ANTIPHON_SPEECH_CLIPS to a folder with a clips.tsv")
    with table.open(encoding="utf-8", newline="") as file:
        return [{**row, "path": SPEECH_CLIPS / row["file"]} for row in csv.DictReader(file, delimiter="\t")]
