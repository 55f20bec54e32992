import pytest

from speech.audio.encode import AudioWriter
from speech.library.reference import prepare_reference
from speech.library.voices import VoiceLibrary
from speech.paths import home
from tests.library.samples import PASSAGE


@pytest.fixture(scope="package")
def speech(say):
    return say(PASSAGE)


@pytest.fixture(scope="package")
def clip(speech):
    return prepare_reference(speech).clip


@pytest.fixture
def recording(tmp_path, speech):
    with AudioWriter(tmp_path / "recording.flac", speech.sample_rate) as writer:
        writer.write(speech.pcm)
    return tmp_path / "recording.flac"


@pytest.fixture
def library():
    return VoiceLibrary(home() / "voices")
