"""`speak`, `transcribe` and `talk` on a terminal, through PortAudio and a virtual sound card."""

import ctypes.util
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyte
import pytest

from speech.audio import devices
from speech.audio.clip import Clip
from speech.cli.desktop import _whole_lines
from speech.runtime.context import CALL_RATE
from tests.support.browser import AUDIBLE, ROOT, wait_until
from tests.support.cli import run_cli
from tests.support.needs import missing
from tests.support.servers import chat_server

pty = pytest.importorskip("pty")
from tests.cli.sound_card import INPUT, OUTPUT, sound_card  # noqa: E402

PIPER_RATE = 22_050
# A test runner may start us with Ctrl-C ignored, which a child would inherit.
PROGRAM = "import signal, sys, app; signal.signal(2, signal.default_int_handler); sys.exit(app.main())"


@pytest.fixture
def alsa():
    if not (ctypes.util.find_library("portaudio") and Path("/usr/share/alsa/alsa.conf").exists()):
        missing("needs PortAudio on ALSA")


class Terminal:
    def __init__(self, process, screen):
        self.process, self._screen, self._written = process, screen, b""

    @property
    def written(self):
        with suppress(OSError):
            while data := os.read(self._screen, 2**16):
                self._written += data
        return self._written.decode(errors="replace")

    @property
    def lines(self):
        """As they stand after everything that was written over them."""
        screen = pyte.Screen(500, 100)
        pyte.Stream(screen).feed(self.written)
        return [line.strip() for line in screen.display if line.strip()]

    def wait_for(self, condition):
        def met():
            assert self.process.poll() is None, self.lines
            return self.written is not None and condition()

        wait_until(met)

    def wait_for_text(self, pattern):
        self.wait_for(lambda: re.search(pattern, self.written, re.I))

    def exit_code(self, *, ctrl_c=False):
        if ctrl_c:
            self.process.send_signal(signal.SIGINT)
        wait_until(lambda: self.written is not None and self.process.poll() is not None)
        assert "Traceback" not in self.written and "Exception" not in self.written
        return self.process.returncode


@contextmanager
def terminal(card, *words):
    screen, device = pty.openpty()
    os.set_blocking(screen, False)
    variables = os.environ | card.variables | {"COLUMNS": "100"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM, *words], cwd=ROOT, env=variables, **streams
    ) as process:
        try:
            yield Terminal(process, screen)
        finally:
            process.kill()
            os.close(device)
            os.close(screen)


def audible(pcm):
    loud = np.flatnonzero(np.abs(pcm) > AUDIBLE)
    return pcm[loud[0] : loud[-1]] if len(loud) else pcm[:0]


def test_speak_plays_every_sample(alsa, say, tmp_path):
    expected = audible(say("Good morning.").pcm)
    words = ("speak", "Good morning.", "--model", "piper", "--seed", "0", *OUTPUT)
    with sound_card(tmp_path, PIPER_RATE) as card, terminal(card, *words) as screen:
        assert screen.exit_code() == 0
    np.testing.assert_allclose(audible(card.played), expected, atol=1e-4)


@pytest.mark.slow
def test_ctrl_c_stops_speak(alsa, tmp_path):
    words = ("speak", "This goes on and on. " * 200, "--model", "piper", *OUTPUT)
    with sound_card(tmp_path, PIPER_RATE) as card, terminal(card, *words) as screen:
        screen.wait_for(lambda: len(audible(card.played)))
        assert screen.exit_code(ctrl_c=True) == 130


@pytest.mark.slow
def test_transcribe_shows_the_level_and_ctrl_c_finishes_the_last_words(alsa, say, tmp_path):
    speech = say("The weather is very nice today.")
    words = ("transcribe", "--model", "whisper", "--language", "en", *INPUT)
    with sound_card(tmp_path, 16_000) as card, terminal(card, *words) as screen:
        screen.wait_for_text(r"\[ {12}\]")
        card.say(Clip(np.pad(speech.pcm, (0, speech.sample_rate // 4)), speech.sample_rate))
        screen.wait_for(lambda: not len(card.unspoken))
        assert screen.exit_code(ctrl_c=True) == 0
        assert "[######" in screen.written
        assert screen.lines[-2:] == ["Listening. Press Ctrl-C to finish.", "The weather is very nice today."]


@pytest.mark.parametrize("headphones", [False, True])
@pytest.mark.slow
def test_the_cascade_hears_its_own_echo_only_if_headphones_are_claimed(alsa, say, tmp_path, headphones):
    question = say("What is the capital of France?", "en_US-john-medium")
    flags = ["--model", "cascade", *INPUT, *OUTPUT, "-o", tmp_path / "agent.wav"] + [
        "--headphones"
    ] * headphones
    with (
        chat_server("The capital of France is the city of Paris.") as (url, _),
        sound_card(tmp_path, CALL_RATE, echo=True) as card,
        terminal(card, "talk", *flags, "--chat-url", url, "--chat-model", "any") as screen,
    ):
        screen.wait_for_text("Ctrl-C to hang up")
        card.say(question)
        screen.wait_for_text("agent:" if headphones else r"Paris\.")
        assert screen.exit_code(ctrl_c=True) == 0
        transcript = "\n".join(line for line in screen.lines if line.startswith(("user:", "agent:")))
    until_the_next_question = transcript.partition("agent:")[2].partition("user:")[0]
    assert re.match(r"user: .*France", transcript, re.I)
    assert ("Paris." in until_the_next_question) != headphones  # else its echo interrupts it
    assert (tmp_path / "agent.wav").stat().st_size > CALL_RATE


@pytest.mark.parametrize(("flags", "warned"), [([], True), (["--headphones"], False)])
def test_personaplex_warns_of_echo(capsys, monkeypatch, flags, warned):
    @contextmanager
    def absent(*_):
        yield lambda pcm: None

    monkeypatch.setattr(devices, "check", lambda *_: None)
    monkeypatch.setattr(devices, "speaker", absent)
    monkeypatch.setattr("speech.cli.talk.Running", lambda *_: [])
    outcome = run_cli(capsys, "talk", "--model", "personaplex", *flags)
    assert (outcome.code, "wear headphones" in outcome.err) == (0, warned)


@pytest.mark.parametrize("device", ["no such device", "99", "9" * 30])
def test_a_wrong_device_is_named_before_any_model_loads(alsa, capsys, device):
    outcome = run_cli(capsys, "transcribe", "--input-device", device)
    assert outcome.code == 2 and re.fullmatch(
        r"error: The input device cannot be used.*doctor.*\n", outcome.err
    )


def test_without_portaudio_only_these_modes_fail(capsys, monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: None)
    if sys.platform != "linux":
        pytest.skip("elsewhere the wheel brings PortAudio")
    for words in (["talk"], ["transcribe"], ["speak", "Hello."]):
        outcome = run_cli(capsys, *words)
        assert outcome.code == 2 and re.fullmatch(r"error: .*apt install libportaudio2.*\n", outcome.err)
    assert run_cli(capsys, "speak", "Hello.", "--model", "piper", "-o", tmp_path / "a.wav").code == 0


@pytest.mark.parametrize("text", ["some words " * 30 + "end", "天气很好" * 40])
def test_running_text_wraps_beside_the_meter_and_loses_nothing(monkeypatch, text):
    monkeypatch.setenv("COLUMNS", "60")
    lines, rest = _whole_lines(text)
    assert 0 < len(rest) <= (44 if text.isascii() else 22)
    assert "".join((lines + rest).split()) == "".join(text.split())
