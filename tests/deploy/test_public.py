"""What strangers may ask, on every route. Downloads go to the stand-in hub and a temporary cache."""

import secrets
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from unittest.mock import Mock

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from speech.engine import Engine, Settings
from speech.errors import ConsentError, InputError
from speech.jobs.request import Caller
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library.quota import Limits
from speech.library.visitors import Guests
from speech.models import catalogue
from speech.models.catalogue import CATALOGUE
from speech.models.piper import presets
from speech.server import guard
from speech.server.api import moshi
from speech.server.guard import VISITOR_COOKIE
from tests.engine.cards import pretend
from tests.hub.test_downloads import stand_in  # noqa: F401
from tests.server.page.conftest import call_session, served, until
from tests.support import stand_ins
from tests.support.browser import open_page, start_call, wait_until
from ui import page

OPEN_SOCKETS_UNTIL_REFUSED = """() => new Promise((resolve) => {
  window.sockets = Array.from({ length: 12 }, () => new WebSocket(`ws://${location.host}/v1/realtime`));
  for (const socket of sockets) socket.onclose = ({ reason }) => resolve(reason);
})"""


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setitem(CATALOGUE, "echo", stand_ins.ENTRIES["echo"])
    with Engine(Settings(approved=("owners/choice", "voxtral"))) as engine:
        yield engine


def test_calls_are_limited_in_number_and_length_on_both_routes(engine):
    with closing(Guests()) as guests, served(engine, guests=guests) as site, ExitStack() as sockets:

        def from_the_page():
            site.http.cookies.set(VISITOR_COOKIE, secrets.token_hex())  # a new visitor
            return sockets.enter_context(site.connect(site.offer(call_session(engine, model="echo"))))

        def from_a_client():
            return sockets.enter_context(connect(f"ws{site.url[4:]}/api/chat?model=echo", proxy=None))

        guests.quota.limits = Limits(calls=2)
        first = from_the_page()
        until(first, "ready")
        assert from_a_client().recv(60) == moshi.READY
        assert "2 calls at once" in until(from_the_page(), "error")[-1]["text"]
        with pytest.raises(ConnectionClosed, match="2 calls at once"):
            from_a_client().recv(60)

        first.send('{"type": "end"}')
        until(first, "done")
        guests.quota.limits = Limits(calls=2, call_seconds=0.3)
        assert "ends a call after" in until(from_the_page(), "error")[-1]["text"]
        assert any(b"ends a call after" in frame for frame in from_a_client())


def test_a_visitor_has_a_share_of_the_pages_sockets_and_uploads(engine, monkeypatch, tmp_path):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(uploads := tmp_path / "uploads"))
    with (
        closing(Guests(Limits(connections=1, stored_bytes=2**21))) as guests,
        served(engine, guests=guests) as site,
    ):
        call = site.offer(call_session(engine, model="echo"))
        site.http.cookies.set(VISITOR_COOKIE, "ada")
        with site.connect(call) as first:
            until(first, "ready")
            with site.connect(call) as second:
                assert "each visitor 1 " in until(second, "error")[-1]["text"]
            site.http.cookies.set(VISITOR_COOKIE, "bob")
            with site.connect(call) as other:
                until(other, "ready")

        def upload(size, route="upload"):
            return site.http.post(f"/gradio_api/{route}", files={"files": ("a.wav", bytes(size))})

        def stored():
            return [path.stat().st_size for path in uploads.rglob("*") if path.is_file()]

        site.http.get("/health")  # for the cookie
        assert upload(2**20).is_success
        assert "each visitor" in upload(2**20 + 1).text
        assert upload(1, "process_recording").status_code == 415
        head = b'--b\r\nContent-Disposition: form-data; name="files"; filename="b.wav"\r\n\r\n'
        with closing(HTTPConnection(site.url.removeprefix("http://"))) as broken_off:
            headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": 10_000}
            broken_off.request("POST", "/gradio_api/upload", head + bytes(100), headers)
            wait_until(lambda: len(list(uploads.glob("*"))) == 2)
        wait_until(lambda: len(list(uploads.glob("*"))) == 1)
        assert stored() == [2**20]


@pytest.mark.slow
@pytest.mark.browser
def test_one_browser_at_its_limits_leaves_room_for_another(browser, monkeypatch):
    monkeypatch.setitem(CATALOGUE, "echo", stand_ins.ENTRIES["echo"])
    defaults = {"talk": "echo", "speak": "piper", "transcribe": "whisper"}
    with (
        Engine(Settings(defaults=defaults)) as engine,
        closing(Guests()) as guests,
        served(engine, guests=guests) as site,
    ):
        with open_page(browser, site.url) as ada, open_page(browser, site.url) as bob:
            start_call(ada)
            second_tab = ada.context.new_page()
            second_tab.goto(site.url)
            second_tab.get_by_role("button", name="Start talking").click()
            expect(second_tab.get_by_text("allows each visitor 1 call")).to_be_visible()
            assert "each visitor 8 requests" in ada.evaluate(OPEN_SOCKETS_UNTIL_REFUSED)
            assert ada.request.get(f"{site.url}/v1/models").status == 429

            start_call(bob)
            assert bob.request.get(f"{site.url}/v1/models").status == 200
            expect(bob.get_by_text("does not keep this app's cookie")).to_be_hidden()

        monkeypatch.setattr(guard, "_setting_cookie", lambda send, *_: send)
        with open_page(browser, site.url) as framed:
            expect(framed.get_by_role("link", name="Open the app in its own tab")).to_be_visible()


@pytest.fixture
def stranger():
    with closing(Guests()) as guests, guests.present("stranger") as guest:
        yield Caller(guest, consent=True)


def fetch_voice(engine, caller, name):
    return caller.run(engine, lambda context: context.fetch(presets.REPO, presets.files(name))).result()


def fetch_model(engine, caller, name):
    return caller.run(engine, lambda context: context.models.folder(context, catalogue.find(name))).result()


def test_a_stranger_downloads_nothing_unlisted_and_nothing_large(engine, stranger, tmp_path):
    with pytest.raises(InputError, match="only the models and voices that it lists"):
        transcribe(engine, TranscribeRequest(model="any/repository"), stranger).result()
    with pytest.raises(InputError, match="only the models and voices that it lists"):
        fetch_voice(engine, stranger, "en_GB-alan-low")
    with pytest.raises(ConsentError):
        fetch_model(engine, stranger, "voxcpm2")
    assert not list(tmp_path.glob("models--*"))


def test_what_the_page_offers_or_the_owner_lists_is_downloaded(engine, stranger, tmp_path):
    fetch_voice(engine, stranger, presets.VOICES.listed[-1].name)
    for model in ("whisper-tiny", "voxtral", "owners/choice"):
        fetch_model(engine, stranger, model)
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
        blocks = page.build(engine, public=True)
    assert ("runs on ZeroGPU" in str(blocks.get_config_file())) == zero_gpu == spaces.GPU.called
