import io
from argparse import ArgumentParser
from pathlib import Path

import pytest
import torch

from speech.cli import doctor, serve
from speech.engine import ModelSettings
from speech.errors import ModelError
from speech.hub import downloads
from tests.engine.cards import pretend
from tests.support.cli import run_cli


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["dance"], "invalid choice"),
        (["--port", "many"], "--port"),
        (["--auth", "nobody"], "USER:PASSWORD"),
        (["--model-dir", "/somewhere"], "NAME=FOLDER"),
        (["--window", "personaplex=0"], "--window takes a whole number"),
        (["--slots", "few"], "--slots takes a whole number"),
        (["doctor", "--window", "1.5"], "--window takes a whole number"),
        (["speak", "Hi", "-o", "a.wav", "--cache-dtype", "int8"], "no cache dtype named"),
        (["talk", "--input", "absent.wav"], "absent.wav"),
        (["talk", "--persona", "x" * 4001], "limit is 4,000"),
        (["serve", "--chat-url", "http://localhost"], "go together"),
        (["speak", "Hi", "-o", "a.wav", "--model", "whisper"], "no speak model named 'whisper'"),
        (["speak", "Hi", "-o", "a.wav", "--device", "abacus"], "no device named"),
        (["speak", "Hi", "-o", "a.wav", "--device", "cuda:99"], "cannot use the device"),
        (["speak", "Hi", "-o", "a.wav", "--dtype", "float7"], "no dtype named"),
        (["speak", "Hi", "-o", "a.wav", "--model", "piper", "--model-dir", "absent"], "does not exist"),
    ],
)
def test_a_mistake_gives_one_line_and_exit_code_2(capsys, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    outcome = run_cli(capsys, *words)
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err and outcome.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("typed", "flags", "last_words"),
    [
        (None, [], "add --yes"),
        (None, ["--yes"], "fetching"),
        ("n\n", [], "Nothing was"),
        ("y\n", [], "fetching"),
    ],
)
def test_a_large_download_is_asked_about(capsys, tmp_path, monkeypatch, typed, flags, last_words):
    def download(*args):
        raise ModelError("fetching")

    terminal = io.StringIO(typed)
    terminal.isatty = lambda: typed is not None
    monkeypatch.setattr("sys.stdin", terminal)
    monkeypatch.setattr(downloads, "cached", lambda *_: None)
    monkeypatch.setattr(downloads, "download", download)
    outcome = run_cli(capsys, "speak", "Hi", "--model", "voxcpm2", "-o", tmp_path / "a.wav", *flags)
    assert last_words in outcome.err.splitlines()[-1]


def test_serve_takes_settings_per_model():
    parser = ArgumentParser()
    serve.add_arguments(parser)
    flags = (
        "--model voxtral --model-dir voxtral=a=b --device cuda --device whisper-base=cpu --slots voxtral=3"
    )
    settings = serve.settings_from(parser.parse_args([*flags.split(), "--window=personaplex=2048"]))
    assert settings.defaults == {"transcribe": "voxtral"}
    assert settings.of("voxtral") == ModelSettings(Path("a=b"), "cuda", slots=3)
    assert settings.of("personaplex") == ModelSettings(None, "cuda", window=2048)
    assert settings.of("any/repository").device == "cuda"
    assert settings.of("whisper").device == "cpu"


def test_doctor_reports_the_machine_and_notices_a_cpu_build_beside_an_nvidia_card(capsys, monkeypatch):
    monkeypatch.setattr(doctor, "_nvidia_card", lambda: "NVIDIA GeForce RTX 4090")
    pretend(monkeypatch)
    monkeypatch.setattr(torch.version, "cuda", None)
    outcome = run_cli(capsys, "doctor")
    for expected in ("RTX 4090 is there", "CPU build of torch", "--index-url", "GB free", "personaplex"):
        assert expected in outcome.out
