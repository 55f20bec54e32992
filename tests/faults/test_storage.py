"""A full disk, a killed process, and two processes on one folder."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
import soundfile

from speech.paths import home
from tests.faults.disk import CAUSE, contents, full_disk
from tests.faults.saver import save, saved
from tests.library.samples import PASSAGE
from tests.support.browser import ROOT
from tests.support.cli import run_cli


@contextmanager
def saver(what):
    command = [sys.executable, "-m", "tests.faults.saver", home(), what]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, text=True, bufsize=1, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("what", ["voices", "history"])
def test_two_processes_save_at_once_and_one_is_killed_while_it_saves(what):
    theirs, ours = ([f"{owner} {number}" for number in range(10)] for owner in ("theirs", "ours"))
    with saver(what) as process:
        for their_name, our_name in zip(theirs, ours, strict=True):
            print(their_name, file=process.stdin)
            save(home(), what, our_name)
            assert process.stdout.readline() == "saved\n"
        print("stall", file=process.stdin)
        assert process.stdout.readline() == "stalled\n"
    assert saved(home(), what) == ours + theirs
    save(home(), what, "stall")  # neither its name nor the lock is still taken
    assert saved(home(), what) == [*ours, "stall", *theirs]
    (draft,) = (home() / what).glob(".*draft*")  # so far it could be another process's work
    os.utime(draft, (0, 0))
    save(home(), what, "later")
    assert not draft.exists()


@pytest.mark.parametrize(
    "words",
    [
        ("voices", "add", "Bob", "clip.wav", "--ref-text", PASSAGE),
        ("voices", "export", "Ada", "-o", "old.zip"),
        ("speak", "This has to be long enough to fill a buffer or two.", "--model", "piper", "-o", "old.mp3"),
    ],
    ids=lambda words: words[-1][:10],
)
def test_a_full_disk_gives_one_line_and_costs_no_file(capsys, monkeypatch, say, words):
    monkeypatch.chdir(home())
    clip = say(PASSAGE)
    soundfile.write("clip.wav", clip.pcm, clip.sample_rate)
    save(home(), "voices", "Ada")
    for name in ("old.zip", "old.mp3"):
        (home() / name).write_text("precious")
    before = contents(home())
    with full_disk(home()):
        outcome = run_cli(capsys, *(home() / word if word.startswith("old") else word for word in words))
    assert outcome.code == 2 and CAUSE in outcome.err.splitlines()[-1] and "Traceback" not in outcome.err
    assert contents(home()) == before
