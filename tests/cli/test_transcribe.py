import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

from speech.cli.batch import outputs
from speech.models.catalogue import CATALOGUE
from tests.server.api import stand_ins
from tests.support.cli import run_cli
from tests.support.speaker_model import speaker_model_folder


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_meter(tmp_path, monkeypatch):
    monkeypatch.setitem(CATALOGUE, "meter", stand_ins.ENTRIES["meter"])
    monkeypatch.chdir(tmp_path)


def make(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.full(8000, 0.1), 16_000, format="WAV")


def test_a_folder_is_worked_through_past_a_bad_file_and_only_once(capsys):
    make("in/a.wav", "in/sub/no suffix", "in/.hidden.wav", "in/.git/b.wav")
    Path("in/notes.txt").write_text("no sound")
    Path("in/bad.mp3").write_text("no sound")
    command = ("transcribe", "in", "-o", "out", "--model", "meter")
    first = run_cli(capsys, *command)
    written = [Path("out/a.txt"), Path("out/sub/no suffix.txt")]
    assert (first.code, list(map(Path, first.out.splitlines()))) == (2, written)
    assert "'bad.mp3' is not an audio" in first.err and "1 of 3 files" in first.err
    assert {path: path.read_text() for path in Path("out").rglob("*.*")} == dict.fromkeys(written, "-20\n")

    make("in/bad.mp3")
    os.utime("out/a.txt", (0, 0))
    second = run_cli(capsys, *command)
    assert (second.code, [Path(line).name for line in second.out.splitlines()]) == (0, ["a.txt", "bad.txt"])


def test_no_two_inputs_share_a_result():
    inputs = ["a.mp3", "A.wav", "b.wav", "b.wav", "x/c.wav", "y/c.wav", "v1.2.wav", "d.wav", "D.wav"]
    names = [path.as_posix() for path in outputs(list(map(Path, inputs)), Path(), "srt").values()]
    assert names == [
        "a.mp3.srt",
        "A.wav.srt",
        "b.srt",
        "x/c.wav.srt",
        "y/c.wav.srt",
        "v1.2.srt",
        "d.wav.1.srt",
        "D.wav.2.srt",
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["a.wav", "a.wav"], "need -o FOLDER"),
        (["-o", "out"], "transcripts of files"),
        (["empty", "-o", "out"], "no audio or video file in empty"),
        (["a.wav", "--speakers", "0"], "between 1 and 100"),
        (["a.wav", "--speakers", "--model-dir", "speakers=empty"], "has no 3dspeaker"),
    ],
)
def test_a_mistake_is_named(capsys, words, cause):
    make("a.wav")
    Path("empty").mkdir()
    outcome = run_cli(capsys, "transcribe", "--model", "meter", *words)
    assert (outcome.code, cause in outcome.err) == (2, True)


def test_speakers_may_come_before_the_file(capsys):
    make("a.wav")
    flags = ("--model", "meter", "--model-dir", f"speakers={speaker_model_folder()}", "--format", "json")
    exported = json.loads(run_cli(capsys, "transcribe", *flags, "--speakers", "a.wav").out)
    assert [item["speaker"] for item in exported["lines"] + exported["words"]] == ["Speaker 1"] * 2


def test_a_result_is_redone_for_new_input_or_settings_and_an_edited_or_foreign_one_only_by_force(capsys):
    def written(*flags):
        outcome = run_cli(capsys, "transcribe", "in", "-o", "out", "--model", "meter", *flags)
        assert outcome.code == 0
        return [Path(line).stem for line in outcome.out.splitlines()], outcome.err.count("--force")

    make("in/edited.wav", "in/foreign.wav", "in/plain.wav")
    Path("out").mkdir()
    Path("out/foreign.txt").write_text("Mine.")
    os.utime("out/foreign.txt", (0, 0))
    assert written() == (["edited", "plain"], 1)
    Path("out/edited.txt").write_text("Corrected.")
    assert written() == ([], 1)
    assert written("--language", "de") == (["plain"], 2)
    for path in Path("in").iterdir():
        os.utime(path, (1, 1))  # as when an older recording is copied over it
    assert written("--language", "de") == (["plain"], 2)
    assert (Path("out/edited.txt").read_text(), Path("out/foreign.txt").read_text()) == (
        "Corrected.",
        "Mine.",
    )
    assert written("--language", "de", "--force") == (["edited", "foreign", "plain"], 0)
