import pytest


@pytest.fixture(autouse=True)
def _without_smart_turn(monkeypatch):
    """Whether its file has been downloaded must not change a test."""
    monkeypatch.setattr("speech.jobs.talk._has_smart_turn", lambda engine: False)
