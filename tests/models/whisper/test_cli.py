import json
import signal
from contextlib import contextmanager

import pytest
import soundfile

from tests.models.whisper.support import RATE, plain, silence
from tests.support.cli import run_cli

TEXT = "Please close the door."


@pytest.fixture
def file(tmp_path, speech):
    soundfile.write(tmp_path / "door.wav", speech(TEXT), RATE)
    return tmp_path / "door.wav"


def transcribe(capsys, *words):
    return run_cli(capsys, "transcribe", "--model", "whisper", *words)


def test_a_file_becomes_json_and_an_ignored_flag_is_named(capsys, file):
    outcome = transcribe(capsys, file, "--format", "json", "--delay", 480)
    transcript = json.loads(outcome.out)
    assert (outcome.code, transcript["language"], plain(transcript["text"])) == (0, "en", plain(TEXT))
    assert "delay" in outcome.err and "ignored" in outcome.err


@pytest.mark.slow
def test_a_file_played_live_prints_its_text(capsys, file):
    outcome = transcribe(capsys, file, "--live", "--language", "en")
    assert (outcome.code, plain(outcome.out)) == (0, plain(TEXT))
    assert outcome.out == outcome.out.strip() + "\n"


def test_ctrl_c_on_the_microphone_keeps_the_last_words(capsys, speech, monkeypatch):
    @contextmanager
    def microphone(send, end, sample_rate, device):
        send(speech(TEXT))
        signal.raise_signal(signal.SIGINT)
        yield

    monkeypatch.setattr("speech.audio.devices.microphone", microphone)
    monkeypatch.setattr("speech.audio.devices.check", lambda kind, device: None)
    usual = signal.getsignal(signal.SIGINT)
    outcome = transcribe(capsys, "--format", "vtt")
    assert outcome.code == 0 and outcome.out.startswith("WEBVTT\n")
    assert plain(outcome.out)[-4:] == plain(TEXT)
    assert signal.getsignal(signal.SIGINT) is usual


def test_silence_prints_nothing_and_says_why(capsys, tmp_path):
    soundfile.write(tmp_path / "silence.wav", silence(2), RATE)
    outcome = transcribe(capsys, tmp_path / "silence.wav")
    assert (outcome.code, outcome.out) == (0, "")
    assert "No speech found" in outcome.err


def test_a_wrong_language_is_a_mistake_with_no_output(capsys, file):
    outcome = transcribe(capsys, file, "--language", "english", "--format", "vtt")
    assert (outcome.code, outcome.out) == (2, "")
    assert "no language 'english'" in outcome.err.splitlines()[-1]
