"""Awkward recordings and oversized input, from each way in to the result."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from speech.audio.decode import MAX_BYTES, MAX_SECONDS
from speech.audio.resample import resample
from speech.models.options import MAX_PERSONA_CHARACTERS
from speech.text.prepare import MAX_CHARACTERS
from tests.faults.recordings import RATE, RECORDINGS, UNUSABLE
from tests.server.api.conftest import SENTENCE, says, served
from tests.support.browser import ROOT
from tests.support.cli import run_cli

NAME = "声 'memo' & more.TXT"
MEMORY_CAP = 2**30
COMMANDS = (
    ("transcribe", "--model", "whisper"),
    ("transcribe", "--model", "whisper", "--live"),
    ("talk", "--model", "cascade", "--input"),
    ("speak", "Hello.", "--dry-run", "--voice"),
    ("voices", "add", "Ada"),
)


@pytest.fixture(scope="module")
def server(engine):
    with served(engine) as server:
        yield server


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no ffmpeg
    return tmp_path / NAME


def post(server, route, path):
    field = {"transcriptions": "file", "voices": "audio_sample"}[route]
    form = {"name": "Bob", "consent": "given"} if route == "voices" else {}
    return server.http.post(f"/v1/audio/{route}", data=form, files={field: (NAME, path.read_bytes())})


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * bool(at)) for at, kind in enumerate(RECORDINGS)]
)
def test_an_awkward_recording_keeps_its_words(capsys, server, say, path, kind):
    clip = say(SENTENCE)
    RECORDINGS[kind](path, resample(clip.pcm, clip.sample_rate, RATE))
    transcribed = post(server, "transcriptions", path)
    assert says(transcribed.json()["text"], SENTENCE)
    saved = run_cli(capsys, "voices", "add", "Ada", path)
    assert says(saved.out.partition(": ")[2], SENTENCE)
    assert ("cut off" in transcribed.text) == ("cut off" in saved.err) == (kind == "cut off")


@pytest.mark.parametrize("cause", UNUSABLE)
def test_a_file_without_sound_is_named_by_every_command_and_route(capsys, server, path, cause):
    UNUSABLE[cause](path)
    for words in COMMANDS:
        outcome = run_cli(capsys, *words, path)
        (line,) = outcome.err.splitlines()
        assert (outcome.code, outcome.out) == (2, "") and cause in line and NAME in line, words
    for route in ("transcriptions", "voices"):
        response = post(server, route, path)
        assert response.status_code == 400 and cause in response.json()["error"]["message"]


UNDER_A_CAP = f"""
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_CAP}, {MEMORY_CAP}))
from speech.cli.main import main
for words in json.load(sys.stdin):
    assert main(None, words) == 2, words[:2]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_input_past_each_limit_is_refused_under_a_cap_on_memory(tmp_path):
    huge, long = str(tmp_path / "huge.wav"), str(tmp_path / "long.wav")
    for name, size in ((huge, MAX_BYTES + 1), (long, (MAX_SECONDS + 60) * 8000)):
        with soundfile.SoundFile(name, "w", 8000, 1, "PCM_U8") as file:
            file.write(np.zeros(1))
        with open(name, "rb+") as file:  # noqa: PTH123
            file.seek(40)  # the size of the samples, which stay a hole on the disk
            file.write(size.to_bytes(4, "little"))
            file.truncate(44 + size)
    refusals = [
        *(([*words, huge], "limit of 2 GiB") for words in COMMANDS),
        *(([*words, long], "limit of 12 hours") for words in COMMANDS),
        (["speak", "--model", "piper", "--text-file", huge], "2,000,000"),
        (["speak", "--dry-run", "a" * (MAX_CHARACTERS + 1)], "2,000,000"),
        (["talk", "--model", "cascade", "--persona", "a" * (MAX_PERSONA_CHARACTERS + 1)], "4,000"),
        (["voices", "import", huge], "Cannot import"),
    ]
    commands = json.dumps([words for words, _ in refusals])
    result = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP], input=commands, cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    for (_, cause), line in zip(refusals, result.stderr.splitlines(), strict=True):
        assert cause in line
