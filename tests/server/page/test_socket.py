import io
import json
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import httpx
import numpy as np
import pytest
import soundfile
from websockets.exceptions import ConnectionClosed, InvalidStatus

from speech.audio.pcm import from_int16, to_int16
from speech.errors import ConsentError, InputError
from speech.events import Audio
from speech.jobs.request import Caller
from speech.jobs.talk import TalkRequest, talk
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library.visitors import owner
from speech.server import gate
from speech.server.page.jobs import JOBS, request_fields, uploaded_file
from speech.server.page.lines import LineView
from speech.server.page.routes import PREFIX
from speech.server.page.session import Session
from speech.server.page.socket import MAX_MESSAGE_BYTES
from speech.server.validation import option_fields
from tests.server.page.conftest import call_session, entry_path, of_type, until
from tests.support.browser import wait_until
from tests.support.stand_ins import Echo

END = json.dumps({"type": "end"})
NOISE = np.random.default_rng(0).integers(-9000, 9000, 5 * 1920).astype("<i2")


@pytest.fixture
def history():
    return owner().history


@pytest.fixture
def call(engine):
    return partial(call_session, engine, model="echo")


def audio_of(messages):
    return np.frombuffer(b"".join(message for message in messages if isinstance(message, bytes)), "<i2")


def test_a_call_is_played_and_recorded_sample_for_sample(site, call, history):
    with site.connect(site.offer(call()), origin=site.url) as socket:
        path = entry_path(until(socket, "ready"))
        for chunk in np.array_split(NOISE, 7):
            socket.send(chunk.tobytes())
        socket.send(END)
        messages = until(socket, "done")
    np.testing.assert_array_equal(audio_of(messages), NOISE)
    (entry,) = history.list()
    assert messages[-1] == {"type": "done", "completed": True, "result": {"entry": entry.id}}
    stereo, _ = soundfile.read(io.BytesIO(site.http.get(f"{path}/export/wav").content), dtype="int16")
    np.testing.assert_array_equal(stereo, np.stack([NOISE, NOISE], axis=1))
    assert site.http.get(f"{path}/export/json").status_code == 404


def test_an_agent_that_runs_ahead_stays_in_step_in_the_recording(engine, history, monkeypatch):
    frames = np.split(from_int16(NOISE), 5)

    async def converse(self, context, microphone, options):
        for frame in frames:
            await context.emit(Audio(-frame, 24_000))
        await microphone.read(len(NOISE))

    monkeypatch.setattr(Echo, "converse", converse)
    stream = talk(engine, TalkRequest(model="echo"), Caller(keeps=True))
    for frame, _ in zip(frames, (event for event in stream if isinstance(event, Audio)), strict=True):
        stream.send(frame)
    stereo, _ = soundfile.read(history.list()[0].audio, dtype="int16")
    np.testing.assert_array_equal(stereo, np.stack([NOISE, -NOISE], axis=1))


def test_a_browser_at_another_rate_hears_the_same_tone(site, call):
    tone = to_int16(0.5 * np.sin(2 * np.pi * 440 * np.arange(44_100) / 44_100))
    with site.connect(site.offer(call()), rate=44_100) as socket:
        until(socket, "ready")
        socket.send(tone.tobytes())
        socket.send(END)
        echo = audio_of(until(socket, "done"))
    np.testing.assert_allclose(echo[500:40_000], tone[500:40_000], atol=20)


def test_the_socket_and_the_files_need_the_login(site, call):
    path = site.offer(call())
    with pytest.raises(InvalidStatus, match="403"), site.connect(path, logged_in=False):
        pass
    with site.connect(path) as socket:
        path = entry_path(until(socket, "ready"))
    for route in ("export/wav", "excerpt?start=0&end=1"):
        assert httpx.get(f"{site.url}{path}/{route}", trust_env=False).status_code == 401


@pytest.mark.parametrize("origin", ["https://elsewhere.example", "http://127.0.0.1:1", "null"])
def test_another_site_is_refused(public_site, call, origin):
    site = public_site  # with no login to hide behind
    path = site.offer(call())
    with pytest.raises(InvalidStatus, match="403"), site.connect(path, origin=origin):
        pass
    for route in (f"{PREFIX}/history", "/config"):
        assert site.http.get(route, headers={"Origin": origin}).status_code == 403


@pytest.mark.parametrize(
    ("variable", "value"), [("SPACE_HOST", "demo.example"), ("GRADIO_TRUSTED_ORIGINS", "https://*.example")]
)
def test_the_owner_can_trust_a_site(public_site, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    assert public_site.http.get("/", headers={"Origin": "https://demo.example"}).status_code == 200


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        pytest.param(bytes(MAX_MESSAGE_BYTES + 2), "1 MiB", id="long audio"),
        pytest.param("é" * (MAX_MESSAGE_BYTES // 2 + 1), "1 MiB", id="long text"),
        pytest.param(b"odd", "even number of bytes", id="half a sample"),
        pytest.param("{", "must be JSON", id="not JSON"),
        pytest.param("[" * 100_000, "must be JSON", id="deep JSON"),
        pytest.param('{"type": ["end"]}', "must be JSON", id="unknown type"),
    ],
)
def test_a_bad_message_ends_only_its_own_call_and_keeps_the_recording(site, call, history, message, cause):
    with site.connect(site.offer(call())) as neighbour, site.connect(site.offer(call())) as socket:
        until(neighbour, "ready")
        until(socket, "ready")
        socket.send(NOISE.tobytes())
        socket.send(message)
        messages = until(socket, "done")
        (error,) = of_type(messages, "error")
        assert cause in error["text"]
        assert soundfile.info(history.get(messages[-1]["result"]["entry"]).audio).frames == len(NOISE)
        neighbour.send(NOISE.tobytes())
        neighbour.send(END)
        np.testing.assert_array_equal(audio_of(until(neighbour, "done")), NOISE)


def test_invalid_samples_from_a_model_are_never_played(site, call, engine):
    audio = Audio(np.array([np.nan, np.inf, -np.inf, 0.5], np.float32), 24_000)
    faulty = Session(lambda caller: engine.run(lambda context: context.emit(audio)))
    with site.connect(site.offer(faulty)) as socket:
        assert audio_of(until(socket, "done")).tolist() == [0, 32767, -32768, 16384]


def test_a_job_gets_checked_options_and_tells_its_details_and_result(site, engine):
    def prepare(engine, visitor, options):
        async def job(context):
            return "made"

        fields = request_fields(engine, TalkRequest, options)
        return Session(lambda caller: engine.run(job), details=fields, result=lambda out: {"out": out})

    JOBS["trial"] = option_fields(TalkRequest, model=str, voice=str), prepare
    options = {"model": "echo", "voice": "", "persona": "", "patience": 2, "unknown": 1}
    with site.connect("trial", options) as socket:
        messages = until(socket, "done")
    assert of_type(messages, "accepted") == [{"type": "accepted", "model": "echo", "persona": ""}]
    assert messages[-1] == {"type": "done", "completed": True, "result": {"out": "made"}}
    for job, options, rate, cause in [
        ("trial", {"patience": "long"}, 24_000, "patience"),
        ("trial", {}, 1, "rate"),
        ("nothing", {}, 24_000, "no job 'nothing'"),
    ]:
        with site.connect(job, options, rate=rate) as socket:
            assert cause in of_type(until(socket, "done"), "error")[0]["text"]


def test_a_job_can_name_only_an_upload(tmp_path, monkeypatch):
    (uploads := tmp_path / "uploads").mkdir()
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(uploads))
    for file in (uploads / "a.wav", tmp_path / "secret"):
        file.touch()
    (uploads / "link").symlink_to(tmp_path / "secret")
    assert uploaded_file(str(uploads / "a.wav")).name == "a.wav"
    for name in ("../secret", "link", "gone.wav", "", "\0"):
        with pytest.raises(InputError, match="no longer has"):
            uploaded_file(f"{uploads}/{name}")


def test_sessions_are_capped_and_their_places_come_back(site, call, monkeypatch):
    monkeypatch.setattr(gate, "MAX_OPEN", 3)

    def first_answer():
        with site.connect(site.offer(call())) as socket:
            return json.loads(socket.recv(timeout=60))

    with ExitStack() as sockets:
        for _ in range(gate.MAX_OPEN):
            until(sockets.enter_context(site.connect(site.offer(call()))), "ready")
        assert first_answer()["code"] == "busy"
    wait_until(lambda: first_answer()["type"] != "error")


def large(session):
    def start(caller):
        if not caller.consent:
            raise ConsentError("large", 3 * 10**9)
        return session.start(caller)

    return replace(session, start=start)


@pytest.mark.parametrize(("answer", "outcome"), [("consent", "ready"), ("cancel", "done")])
def test_a_large_download_waits_for_the_answer(site, call, answer, outcome):
    with site.connect(site.offer(large(call()))) as socket:
        assert "3.0 GB" in until(socket, "consent")[-1]["text"]
        socket.send(json.dumps({"type": answer}))
        assert bool(of_type(until(socket, outcome), "ready")) == (answer == "consent")


def test_a_public_visitor_cannot_agree_to_a_download(public_site, call):
    with public_site.connect(public_site.offer(large(call()))) as socket:
        with suppress(ConnectionClosed):  # the refusal does not wait for an answer
            socket.send(json.dumps({"type": "consent"}))
        assert "models download" in until(socket, "error")[-1]["text"]


def test_a_dropped_transcription_keeps_its_final_text_and_can_be_heard_meanwhile(site, engine, history, say):
    clip = say("The weather is lovely today.")
    spoken = np.concatenate([to_int16(clip.pcm), np.zeros(4 * clip.sample_rate, "<i2")])
    start = partial(transcribe, engine, TranscribeRequest(language="en"))
    with site.connect(site.offer(Session(start, LineView(), True)), rate=clip.sample_rate) as socket:
        path = entry_path(until(socket, "ready"))
        socket.send(spoken.tobytes())
        while not (lines := until(socket, "lines")[-1]["lines"]):
            pass
        excerpt, rate = soundfile.read(io.BytesIO(site.http.get(f"{path}/excerpt?start=0.5&end=1").content))
        assert len(excerpt) == rate // 2 and np.abs(excerpt).max() > 0.05
    assert lines[0]["text"] in site.http.get(f"{path}/export/txt").text
    assert lines[0]["text"] in history.list()[0].text
    assert site.http.get(f"{path}/excerpt?start=nan&end=1").status_code == 422


def test_a_quiet_session_shows_that_it_is_alive_and_takes_its_own_commands(site, call):
    def hum(stream, message):
        stream.send(np.full(1920, message["level"], np.float32))

    with site.connect(site.offer(replace(call(), commands={"hum": hum}))) as socket:
        until(socket, "ready")
        until(socket, "alive")
        socket.send(json.dumps({"type": "hum", "level": 0.5}))
        socket.send(END)
        assert audio_of(until(socket, "done")).tolist() == [16384] * 1920
