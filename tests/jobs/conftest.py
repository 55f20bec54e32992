import pytest

from speech.models.piper.synthesizer import Piper


@pytest.fixture
def made(monkeypatch, say):
    """The texts that Piper is given from now on."""
    say("Hi.")
    texts, original = [], Piper.speak

    def noting(self, context, text, options):
        texts.append(text)
        return original(self, context, text, options)

    monkeypatch.setattr(Piper, "speak", noting)
    return texts
