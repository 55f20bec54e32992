import pytest

from speech.models import catalogue
from speech.models.whisper.network import Network
from tests.models.whisper.support import at_16k


@pytest.fixture(scope="session")
def speech(say):
    """Text as samples at Whisper's rate."""
    return lambda text: at_16k(say(text))


@pytest.fixture(scope="session")
def base_folder(engine):
    async def fetch(context):
        spec = catalogue.find("whisper")
        return await context.fetch(spec.repo, spec.files)

    return engine.run(fetch).result()


@pytest.fixture(scope="session")
def network(base_folder):
    return Network(base_folder)


@pytest.fixture
def passes(monkeypatch):
    """The seconds of audio and of the window in each pass of the encoder."""
    seen = []
    encode = Network.encode

    def watched(self, pcm, window_seconds):
        seen.append((len(pcm) / 16_000, window_seconds))
        return encode(self, pcm, window_seconds)

    monkeypatch.setattr(Network, "encode", watched)
    return seen
