"""What one visitor of a public app may take, with plain clients."""

import json
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest
from starlette.requests import HTTPConnection
from websockets.exceptions import ConnectionClosed

from speech.audio.clip import Clip
from speech.engine import Engine
from speech.errors import InputError
from speech.events import Ready
from speech.jobs import public
from speech.jobs.request import Caller
from speech.jobs.talk import TalkRequest, talk
from speech.library.quota import Limits, QuotaError
from speech.library.visitors import Guests
from speech.notes import Note
from speech.runtime.context import CALL_RATE
from speech.server.api import moshi
from speech.server.guard import VISITOR_COOKIE, address_of
from speech.server.sockets import TRY_LATER
from speech.text.books import Book, Chapter
from tests.server.api.conftest import PATIENCE_SECONDS, Server, served, wav
from tests.support.browser import wait_until

VISITOR_BYTES = 200_000
CALL = "/api/chat?model=echo"


@pytest.fixture(scope="module")
def engine():
    with Engine() as engine:
        yield engine


@pytest.fixture
def guests():
    with closing(Guests(Limits(stored_bytes=VISITOR_BYTES))) as guests:
        yield guests


@pytest.fixture
def visitor(engine, guests):
    """Gives clients with the cookie of this name. One without a name never sends a cookie on a socket."""
    with served(engine, key=None, guests=guests) as server:

        def visitor(name=None):
            client = Server(server.url, key=None)
            if name:
                client.headers = {"Cookie": f"{VISITOR_COOKIE}={name}"}
                client.http.headers.update(client.headers)
            return client

        yield visitor


def limit(guests, **limits):
    guests.quota.limits = replace(guests.quota.limits, **limits)


def greeting(sockets, client, path="/v1/realtime"):
    """A new socket's first message, or the frame that closes it."""
    try:
        return sockets.enter_context(client.connect(path)).recv(PATIENCE_SECONDS)
    except ConnectionClosed as closed:
        return closed.rcvd


def admitted(sockets, client):
    return "session.created" in str(greeting(sockets, client))


@pytest.mark.parametrize("name", ["greedy", None])
def test_open_sockets_shut_out_only_their_own_visitor(guests, visitor, name):
    limit(guests, connections=2)
    greedy = visitor(name)
    with ExitStack() as sockets:
        assert admitted(sockets, greedy) and admitted(sockets, greedy)
        refusal = greeting(sockets, greedy)
        assert refusal.code == TRY_LATER and "each visitor 2 requests and sockets" in refusal.reason
        statuses = [greedy.http.get(path).status_code for path in ("/v1/models", "/metrics", "/health")]
        assert statuses == [429, 200, 200]
        assert admitted(sockets, visitor("other"))
    wait_until(lambda: greedy.http.get("/v1/models").is_success)


def test_new_cookies_are_bounded_by_their_address(guests, visitor):
    limit(guests, connections=1)
    client = visitor()
    with ExitStack() as sockets:
        for number in range(4):
            client.headers = {"Cookie": f"{VISITOR_COOKIE}={number}"}
            answer = greeting(sockets, client)
            assert ("each address" in str(answer)) == (number == 3)


@pytest.mark.parametrize(
    ("peer", "forwarded", "address"),
    [
        ("192.168.1.5", "", "192.168.1.5"),
        ("1.2.3.4", "5.6.7.8", "1.2.3.4"),
        ("10.0.0.1", "5.6.7.8, 1.2.3.4, 10.0.0.2", "1.2.3.4"),
        ("10.0.0.1", "nonsense", "10.0.0.1"),
        ("::ffff:1.2.3.4", "", "1.2.3.4"),
        ("2a00:1:2:3:4::5", "", "2a00:1:2:3::/64"),
    ],
)
def test_only_a_private_proxy_is_believed_about_the_address(peer, forwarded, address):
    scope = {"type": "http", "client": (peer, 1), "headers": [(b"x-forwarded-for", forwarded.encode())]}
    assert address_of(HTTPConnection(scope)) == address


def test_a_visitor_has_one_call(visitor):
    with ExitStack() as sockets:
        assert greeting(sockets, visitor("greedy"), CALL) == moshi.READY
        assert "each visitor 1 call" in greeting(sockets, visitor("greedy"), CALL).reason
        assert greeting(sockets, visitor("other"), CALL) == moshi.READY


def test_queued_work_and_text_are_limited(guests, visitor):
    limit(guests, streams=1, characters=20)
    greedy = visitor("greedy")
    with greedy.begin("/v1/audio/speech", json.dumps({"model": "tone", "input": "Stall."})) as stalled:
        assert stalled.getresponse().status == 200
        assert greedy.speak(model="tone").status_code == 429
        other = visitor("other")
        assert other.speak(model="tone").status_code == 200
        assert "this public app takes 20" in other.speak(model="tone", input="word " * 5).text


def test_an_idle_socket_is_closed_with_the_reason(guests, visitor):
    limit(guests, idle_seconds=0.2)
    with (
        visitor("idle").connect("/v1/realtime") as socket,
        pytest.raises(ConnectionClosed, match="without a"),
    ):
        list(socket)


def test_a_live_stream_without_audio_is_ended(engine, guests):
    limit(guests, idle_seconds=0.1)
    with guests.present("ada") as ada, pytest.raises(InputError, match="without audio"):
        talk(engine, TalkRequest(model="echo"), Caller(ada)).result()


def test_an_upload_counts_while_it_is_there(visitor, guests):
    client = visitor("ada")
    small, large = (wav(Clip(np.zeros(size // 2, np.float32), 16_000)) for size in (150_000, 2_000_000))

    def transcribe(file):
        return client.http.post("/v1/audio/transcriptions", data={"model": "meter"}, files={"file": file})

    assert [transcribe(file).status_code for file in (small, large, small)] == [200, 413, 200]
    unstated = client.http.post("/v1/audio/speech", content=iter([large]))
    assert "each visitor 0.2 MB" in unstated.json()["error"]["message"]
    limit(guests, free_bytes=2**62)
    assert "disk is full" in transcribe(small).text


def test_work_ends_when_its_visitors_storage_is_full_and_deleting_makes_room(engine, guests, monkeypatch):
    monkeypatch.setattr(public, "STORAGE_CHECK_SECONDS", 0.02)
    clip = Clip(np.full(4 * CALL_RATE, 0.1, np.float32), CALL_RATE)
    with guests.present("ada") as ada, guests.present("bob") as bob:
        call = talk(engine, TalkRequest(model="scripted"), Caller(ada, keeps=True))
        assert any(isinstance(event, Ready) for event in call)
        call.send(clip.pcm)
        with pytest.raises(QuotaError, match="each visitor"):
            call.result()
        with pytest.raises(QuotaError):
            ada.voices.add("Ada", clip)
        with pytest.raises(QuotaError):
            ada.personas.save("Guide", "Be brief.")
        with pytest.raises(QuotaError):
            ada.notes.add(Note("Hours", "We open at nine."))
        with pytest.raises(QuotaError):
            ada.books.add(Book("Tides", (Chapter("Low", "The tide is low."),)))
        bob.voices.add("Bob", clip)
        (entry,) = ada.history.list()
        assert entry.state == "ended early"
        ada.history.remove(entry.id)
        ada.voices.add("Ada", clip)
