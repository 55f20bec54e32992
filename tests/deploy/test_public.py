"""What strangers may ask, on every route. Downloads go to the stand-in hub and a temporary cache."""

import sys
from contextlib import ExitStack, closing
from unittest.mock import Mock

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from speech.engine import Engine, Settings
from speech.engine.public import Limits
from speech.errors import ConsentError, InputError
from speech.library.visitors import Guests
from speech.models.catalogue import CATALOGUE
from speech.models.piper import presets
from speech.server.api import moshi
from tests.engine.cards import pretend
from tests.hub.test_downloads import stand_in  # noqa: F401
from tests.server.page.conftest import call_session, served, until
from tests.support import jobs, stand_ins
from ui import page


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setitem(CATALOGUE, "echo", stand_ins.ENTRIES["echo"])
    with Engine(Settings(approved=("owners/choice", "voxtral"))) as engine:
        engine.limit(Limits())
        yield engine


def test_calls_are_limited_in_number_and_length_on_both_routes(engine):
    with closing(Guests()) as guests, served(engine, guests=guests) as site, ExitStack() as sockets:

        def from_the_page():
            return sockets.enter_context(site.connect(site.offer(call_session(engine, model="echo"))))

        def from_a_client():
            return sockets.enter_context(connect(f"ws{site.url[4:]}/api/chat?model=echo", proxy=None))

        engine.limit(Limits(calls=2))
        first = from_the_page()
        until(first, "ready")
        assert from_a_client().recv(60) == moshi.READY
        assert "2 calls at once" in until(from_the_page(), "error")[-1]["text"]
        with pytest.raises(ConnectionClosed, match="2 calls at once"):
            from_a_client().recv(60)

        first.send('{"type": "end"}')
        until(first, "done")
        engine.limit(Limits(calls=2, call_seconds=0.3))
        assert "ends a call after" in until(from_the_page(), "error")[-1]["text"]
        assert any(b"ends a call after" in frame for frame in from_a_client())


def fetch_voice(engine, name):
    return engine.run(lambda context: context.fetch(presets.ENTRY.repo, presets.files(name))).result()


def test_a_stranger_downloads_nothing_unlisted_and_nothing_large(engine, tmp_path):
    with pytest.raises(InputError, match="only the models and voices that it lists"):
        jobs.transcribe(engine, model="any/repository").result()
    with pytest.raises(InputError, match="only the models and voices that it lists"):
        fetch_voice(engine, "en_GB-alan-low")
    with pytest.raises(ConsentError):
        engine.download("voxcpm2").result()
    assert not list(tmp_path.glob("models--*"))


def test_what_the_page_offers_or_the_owner_lists_is_downloaded(engine, tmp_path):
    fetch_voice(engine, presets.SUGGESTIONS[-1])
    for model in ("whisper-tiny", "voxtral", "owners/choice"):
        engine.download(model).result()
    assert len(list(tmp_path.glob("models--*"))) == 4


@pytest.mark.parametrize(
    ("zero_gpu", "cards", "defaults"),
    [
        (False, [], ["cascade", "piper", "whisper"]),
        (False, ["H100"], ["personaplex", "voxcpm2", "voxtral"]),
        (True, ["H100"], ["cascade", "piper", "whisper"]),
    ],
)
def test_the_defaults_follow_a_spaces_hardware(monkeypatch, zero_gpu, cards, defaults):
    spaces = Mock()
    monkeypatch.setitem(sys.modules, "spaces", spaces)
    monkeypatch.setenv("SPACES_ZERO_GPU", str(zero_gpu).lower())
    pretend(monkeypatch, *cards)
    with Engine() as engine:
        assert [engine.default(job).name for job in ("talk", "speak", "transcribe")] == defaults
        assert (engine.settings.of("voxtral").device == "cpu") == zero_gpu
        blocks, _ = page.build(engine, public=True)
    assert ("runs on ZeroGPU" in str(blocks.get_config_file())) == zero_gpu == spaces.GPU.called
