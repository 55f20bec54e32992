"""The page's socket, when its browser or the disk lets it down."""

import json
import socket
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from speech.audio.pcm import to_int16
from speech.engine.intake import MAX_BACKLOG_SECONDS
from speech.library.history import History
from speech.models.options import SpeakOptions
from speech.runtime.context import CALL_FRAME, CALL_RATE
from speech.server import sending
from speech.server.page.call import Call
from speech.server.page.session import Session
from tests.faults.callers import slots_in_use
from tests.faults.disk import CAUSE, contents, full_disk
from tests.models.personaplex.support import recorded_options
from tests.server.page.conftest import of_type, served, until
from tests.support.browser import wait_until

END = json.dumps({"type": "end"})
SPEECH = to_int16(np.random.default_rng(0).normal(0, 0.1, 4 * CALL_FRAME)).tobytes()


class Reading(Session):
    """Far more speech than anyone waits for."""

    def __init__(self, engine, model):
        self.engine, self.model = engine, model
        self.finished = threading.Event()

    def start(self, consent):
        return self.engine.speak("Here is one more sentence. " * 500, SpeakOptions(seed=0), self.model)

    def observe(self, event):
        return ()

    def finish(self):
        self.finished.set()
        return {}


@pytest.fixture(scope="module")
def site(tiny):
    with served(tiny) as site:
        yield site


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "history")


@pytest.fixture
def call(site, tiny, history):
    def call(**changes):
        options = replace(recorded_options(), **changes)
        return site.connect(site.offer(Call(tiny, "personaplex", options, history, {})))

    return call


@pytest.fixture(autouse=True)
def _another_call_goes_on_and_every_slot_comes_back(site, tiny, tmp_path):
    neighbour = Call(tiny, "personaplex", recorded_options(), History(tmp_path / "neighbour"), {})
    with site.connect(site.offer(neighbour)) as connection:
        until(connection, "ready")
        yield
        assert hang_up(connection)[-1]["completed"]
    wait_until(lambda: tiny.metrics.registry.get_sample_value("antiphon_streams") == 0)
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
    assert soundfile.read(entry.files["audio.wav"], dtype="int16")[0][:, 0].tobytes().startswith(SPEECH)


def test_a_tab_closed_during_the_prompt_does_not_hinder_the_next_call(call):
    persona = "You talk at length. " * 20
    with call(persona=persona) as connection:
        while "persona" not in until(connection, "progress")[-1]["text"]:
            pass
        connection.close_socket()
    with call(persona=persona) as connection:
        until(connection, "ready")
        assert hang_up(connection)[-1]["completed"]


def test_a_tab_closed_in_mid_speech_stops_it(site, tiny):
    reading = Reading(tiny, "voxcpm2")
    with site.connect(site.offer(reading)) as connection:
        wait_for_audio(connection)
        connection.close_socket()
    assert reading.finished.wait(120) and not reading.completed


def test_a_client_that_stops_reading_is_dropped(site, tiny, monkeypatch):
    monkeypatch.setattr(sending, "SEND_TIMEOUT_SECONDS", 0.5)
    reading = Reading(tiny, "piper")
    with unread(site, site.offer(reading)):
        assert reading.finished.wait(120) and not reading.completed


@contextmanager
def unread(site, path):
    """At the highest sample rate, which soon fills the system's buffers."""
    handshake = (
        f"GET {path}/socket?rate=384000 HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\n"
        f"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", site.http.base_url.port)) as connection:
        connection.sendall(handshake.encode())
        yield


def test_a_flood_is_refused_with_the_reason(call):
    with call() as connection:
        until(connection, "ready")
        for _ in range(MAX_BACKLOG_SECONDS // 20 + 3):
            connection.send(bytes(2 * 20 * CALL_RATE))
        (error,) = of_type(until(connection, "done"), "error")
    assert "sent faster" in error["text"]


@pytest.mark.parametrize("full", ["history", "temporary"])
def test_a_full_disk_is_named_and_costs_no_earlier_entry(call, history, tmp_path, monkeypatch, full):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    history.add("speech", "Earlier.", {})
    before = contents(history.folder)
    with full_disk(tmp_path / full), call() as connection:
        until(connection, "ready")
        connection.send(SPEECH)
        connection.send(END)
        (error,) = of_type(until(connection, "done"), "error")
    assert CAUSE in error["text"]
    assert contents(history.folder) == before and not contents(temporary)
