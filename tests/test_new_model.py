"""A light model needs only its package, which this module stands for, and a catalogue entry."""

import numpy as np
import pytest

import speech
from speech.models.catalogue import CATALOGUE
from speech.models.presets import Preset, Presets
from speech.models.spec import ModelSpec
from tests.support.cli import run_cli

VOICES = Presets((Preset("hum-low", "Low hum", "en"), Preset("hum-high", "High hum", "en")))


class Hum:
    sample_rate = 16_000

    async def speak(self, context, text, options):
        hertz = 440 if options.voice == "hum-high" else 110
        yield (0.3 * np.sin(2 * np.pi * hertz * np.arange(16_000) / 16_000)).astype(np.float32)


async def load(context, folder, placement):
    return Hum()


@pytest.fixture(autouse=True)
def _listed(monkeypatch):
    spec = ModelSpec("hum", "speak", "Hum", f"{__name__}:load", "MIT", voices=VOICES)
    monkeypatch.setitem(CATALOGUE, "hum", spec)


def test_its_preset_chooses_it():
    with speech.Antiphon() as app:
        chunks = list(app.speak("Hello there.", voice="hum-high"))
    pcm, rate = np.concatenate([chunk.pcm for chunk in chunks]), chunks[0].sample_rate
    assert np.abs(np.fft.rfft(pcm)).argmax() * rate / len(pcm) == pytest.approx(440, abs=5)


def test_the_command_line_lists_it_and_speaks_with_it(capsys, tmp_path):
    assert any(line.startswith("hum ") for line in run_cli(capsys, "models", "list").out.splitlines())
    run_cli(capsys, "speak", "Hello there.", "--model", "hum", "-o", str(tmp_path / "hum.wav"))
    assert (tmp_path / "hum.wav").stat().st_size > 16_000
