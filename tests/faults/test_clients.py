"""The page's socket, when its browser or the disk lets it down."""

import json
import socket
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import soundfile
from websockets.frames import Frame, Opcode

from speech.audio.pcm import to_int16
from speech.engine.intake import MAX_BACKLOG_SECONDS
from speech.jobs.speak import SpeakRequest, speak
from speech.library.visitors import Visitor, owner
from speech.runtime.context import CALL_FRAME, CALL_RATE
from speech.server import sockets
from speech.server.page.routes import PREFIX
from speech.server.page.session import Session
from tests.faults.callers import slots_in_use
from tests.faults.disk import CAUSE, contents, full_disk
from tests.models.personaplex.support import recorded_options
from tests.server.page.conftest import call_session, of_type, served, until
from tests.support.browser import wait_until
from tests.support.history import add_call

END = json.dumps({"type": "end"})
SPEECH = to_int16(np.random.default_rng(0).normal(0, 0.1, 4 * CALL_FRAME)).tobytes()


def reading(engine, model):
    """Far more speech than anyone waits for."""
    request = SpeakRequest(text="Here is one more sentence. " * 500, model=model, seed=0)
    return Session(partial(speak, engine, request))


def streams(engine):
    return engine.metrics.registry.get_sample_value("antiphon_streams")


@pytest.fixture(scope="module")
def site(tiny):
    with served(tiny) as site:
        yield site


@pytest.fixture
def history():
    return owner().history


@pytest.fixture
def call(site, tiny):
    def call(visitor=None, **changes):
        fields = vars(recorded_options()) | changes
        return site.connect(site.offer(call_session(tiny, visitor, model="personaplex", **fields)))

    return call


@pytest.fixture(autouse=True)
def _another_call_goes_on_and_every_slot_comes_back(call, tiny, tmp_path):
    with call(Visitor(tmp_path / "neighbour")) as connection:
        until(connection, "ready")
        yield
        assert hang_up(connection)[-1]["completed"]
    wait_until(lambda: streams(tiny) == 0)
    assert not slots_in_use(tiny, "personaplex") and not slots_in_use(tiny, "voxcpm2")


def hang_up(connection):
    connection.send(SPEECH)
    connection.send(END)
    return until(connection, "done")


def wait_for_audio(connection, chunks=1):
    for _ in range(chunks):
        while not isinstance(connection.recv(timeout=120), bytes):
            pass


def test_a_tab_closed_in_mid_call_keeps_the_recording(call, history):
    with call() as connection:
        until(connection, "ready")
        connection.send(SPEECH)
        wait_for_audio(connection, 5)
        connection.close_socket()
    (entry,) = wait_until(history.list)
    assert soundfile.read(entry.audio, dtype="int16")[0][:, 0].tobytes().startswith(SPEECH)


def test_a_tab_closed_during_the_prompt_does_not_hinder_the_next_call(call):
    persona = "You talk at length. " * 20
    with call(persona=persona) as connection:
        while "persona" not in until(connection, "progress")[-1]["text"]:
            pass
        connection.close_socket()
    with call(persona=persona) as connection:
        until(connection, "ready")
        assert hang_up(connection)[-1]["completed"]


def test_a_tab_closed_in_mid_speech_stops_it(site, tiny, history):
    with site.connect(site.offer(reading(tiny, "voxcpm2"))) as connection:
        wait_for_audio(connection)
        connection.close_socket()
    wait_until(lambda: streams(tiny) == 1)  # the neighbour's
    assert all(entry.state == "ended early" for entry in history.list())


def test_a_client_that_stops_reading_is_dropped(site, tiny, history, monkeypatch):
    monkeypatch.setattr(sockets, "SEND_TIMEOUT_SECONDS", 0.5)
    with unread(site, site.offer(reading(tiny, "piper"))):
        assert wait_until(history.list)[0].state == "ended early"


@contextmanager
def unread(site, job):
    """At the highest sample rate, which soon fills the system's buffers."""
    handshake = (
        f"GET {PREFIX}/socket HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\n"
        f"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", site.http.base_url.port)) as connection:
        connection.sendall(handshake.encode())
        assert b" 101 " in connection.recv(4096)
        first = json.dumps({"job": job, "options": {}, "rate": 384_000})
        connection.sendall(Frame(Opcode.TEXT, first.encode()).serialize(mask=True))
        yield


def test_a_flood_is_refused_with_the_reason(call):
    with call() as connection:
        until(connection, "ready")
        for _ in range(MAX_BACKLOG_SECONDS // 20 + 3):
            connection.send(bytes(2 * 20 * CALL_RATE))
        (error,) = of_type(until(connection, "done"), "error")
    assert "sent faster" in error["text"]


def test_a_full_disk_is_named_and_costs_no_earlier_entry(call, history):
    add_call(history)
    before = contents(history.folder)
    with full_disk(history.folder), call() as connection:
        (error,) = of_type(messages := until(connection, "done"), "error")
    assert CAUSE in error["text"] and not of_type(messages, "ready")
    assert contents(history.folder) == before
