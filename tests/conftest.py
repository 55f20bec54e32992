"""Fixtures import the app only when they are used, so that tests/gpu runs without its libraries."""

import math
import os
from functools import cache

import numpy as np
import pytest

LIGHT_DEFAULTS = {"talk": "cascade", "speak": "piper", "transcribe": "whisper"}
os.environ["ANTIPHON_LIGHT_MODELS"] = "whisper piper smollm2"  # whatever else this machine has downloaded


@pytest.fixture(autouse=True)
def _private_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ANTIPHON_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def engine():
    """One engine with the real light models, which download on first use. It refuses no live stream."""
    from speech.engine import Engine, Settings
    from speech.runtime import heap

    heap.claim()  # as `serve` does, which keeps the collector's passes short
    with Engine(Settings(defaults=LIGHT_DEFAULTS, capacity=math.inf)) as engine:
        yield engine


@pytest.fixture(scope="session")
def say(engine):
    """Text as a clip of Piper's speech."""
    from speech.audio.clip import Clip
    from speech.events import Audio
    from speech.models.options import SpeakOptions
    from tests.support import jobs

    @cache
    def say(text, voice=None):
        chunks = [
            event
            for event in jobs.speak(engine, text, SpeakOptions(voice=voice, seed=0))
            if isinstance(event, Audio)
        ]
        return Clip(np.concatenate([chunk.pcm for chunk in chunks]), chunks[0].sample_rate)

    return say


@pytest.fixture
def speaker_model(engine, monkeypatch):
    """Lets the shared engine label speakers."""
    from speech.engine import ModelSettings
    from tests.support.speaker_model import speaker_model_folder

    monkeypatch.setitem(engine.settings.models, "speakers", ModelSettings(speaker_model_folder()))
