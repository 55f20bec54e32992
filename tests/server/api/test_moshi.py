import time
from urllib.parse import urlencode

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from speech.audio.decode import read_audio
from speech.audio.encode import AudioWriter, StreamEncoder
from speech.audio.opus import OggOpusDecoder
from speech.audio.pcm import level_db
from speech.audio.resample import resample
from speech.engine import Engine, Settings
from speech.models.options import ChatEndpoint
from speech.runtime.context import CALL_FRAME, CALL_RATE, FRAME_SECONDS
from speech.server.api.moshi import OPUS
from tests.audio.media import likeness, sweep
from tests.conftest import LIGHT_DEFAULTS
from tests.models.personaplex.support import open_engine, recorded_options
from tests.server.api.conftest import PATIENCE_SECONDS, says, served
from tests.support.servers import chat_server


def call(server, **query):
    return server.connect(f"/api/chat?{urlencode({'voice_prompt': 'NATM0.pt', 'text_prompt': '', **query})}")


def waiting(socket):
    while True:
        try:
            yield socket.recv(0)
        except TimeoutError:
            return


def payload(frames, kind):
    return b"".join(frame[1:] for frame in frames if frame[0] == kind)


def heard(frames, tmp_path):
    """Decoded by FFmpeg's own demuxer."""
    (tmp_path / "heard").write_bytes(payload(frames, 1))
    return read_audio(tmp_path / "heard", CALL_RATE).pcm


def test_any_cutting_of_ogg_opus_decodes_alike(tmp_path):
    sound = sweep(1, CALL_RATE)
    with AudioWriter(tmp_path / "a.opus", CALL_RATE, channels=2) as writer:
        writer.write(np.stack([sound, sound], axis=1))
    data = (tmp_path / "a.opus").read_bytes()

    def decoded(size):
        decode = OggOpusDecoder(CALL_RATE)
        return np.concatenate(
            [pcm for at in range(0, len(data), size) for pcm in decode(data[at : at + size])]
        )

    assert likeness(decoded(len(data))[: len(sound)], sound) > 0.99
    assert all(np.array_equal(decoded(size), decoded(len(data))) for size in (1, 26, 1000))


def test_audio_comes_back_frame_by_frame_with_the_agents_words_alone(server, tmp_path):
    sound, frames = sweep(2, CALL_RATE), []
    with (
        call(server, model="scripted", text_prompt="<é>") as socket,
        StreamEncoder(OPUS, CALL_RATE) as encoder,
    ):
        assert socket.recv(PATIENCE_SECONDS) == b"\x00"
        socket.send("text and other kinds are ignored")
        socket.send(b"\x06")
        for index, frame in enumerate(sound.reshape(-1, CALL_FRAME)):
            socket.send(b"\x01" + encoder.encode(frame))
            while sum(frame[0] == 1 for frame in frames) < index:  # the codecs hold back less than a frame
                frames.append(socket.recv(PATIENCE_SECONDS))
    assert payload(frames, 2).decode() == "<é>"
    assert likeness(heard(frames, tmp_path)[:40_000], sound[:40_000]) > 0.95
    server.wait_until_idle()


def test_the_cascade_answers_a_personaplex_client(say, tmp_path):
    question, answer = say("What is the capital of France?"), "It is Paris."
    speech = resample(question.pcm, question.sample_rate, CALL_RATE)
    with (
        chat_server(answer) as (address, requests),
        Engine(Settings(defaults=LIGHT_DEFAULTS, chat=ChatEndpoint(address, "any"))) as engine,
        served(engine) as server,
        call(server, text_prompt="You teach geography.", text_seed=5, seed=-1) as socket,
        StreamEncoder(OPUS, CALL_RATE) as encoder,
    ):
        assert socket.recv(PATIENCE_SECONDS) == b"\x00"
        frames, deadline = [], time.monotonic() + PATIENCE_SECONDS
        while payload(frames, 2).decode().strip() != answer:
            assert time.monotonic() < deadline
            frame, speech = np.split(speech, [CALL_FRAME])
            socket.send(b"\x01" + encoder.encode(np.pad(frame, (0, CALL_FRAME - len(frame)))))
            time.sleep(FRAME_SECONDS)
            frames += waiting(socket)
    persona, *_, asked = (message["content"] for message in requests[-1]["messages"])
    assert "You teach geography." in persona
    assert says(asked, "What is the capital of France?")
    assert level_db(heard(frames, tmp_path)) > -50


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"model": "huge-talk"}, "models download huge-talk"),
        ({"model": "echo", "text_prompt": "a" * 4001}, "4,000"),
        ({"model": "echo", "text_topk": "many"}, "text_topk"),
    ],
)
def test_a_call_that_cannot_start_sends_nothing_and_closes_with_the_reason(server, query, cause):
    with call(server, **query) as socket, pytest.raises(ConnectionClosed, match=cause):
        socket.recv(PATIENCE_SECONDS)


def test_audio_that_is_not_ogg_opus_ends_the_call_with_an_error(server):
    with call(server, model="echo") as socket:
        socket.recv(PATIENCE_SECONDS)
        socket.send(b"\x01" + bytes(3840))
        assert socket.recv(PATIENCE_SECONDS).startswith(b"\x05The audio must be one continuous Ogg Opus")
    server.wait_until_idle()


def test_a_small_frame_that_holds_hours_of_audio_is_refused(server):
    with call(server, model="echo") as socket, StreamEncoder(OPUS, CALL_RATE) as encoder:
        socket.recv(PATIENCE_SECONDS)
        headers = encoder.encode(np.zeros(CALL_FRAME, np.float32))
        page = b"OggS" + bytes(22) + b"\xff" + b"\x01" * 255 + b"\x18" * 255  # 255 empty packets of 60 ms
        socket.send(b"\x01" + headers + page * 1000)
        assert b"limit of 120 s" in socket.recv(PATIENCE_SECONDS)


def test_personaplex_answers_too(tmp_path):
    options = recorded_options()
    with (
        open_engine("tiny") as engine,
        served(engine) as server,
        call(server, model="personaplex", voice_prompt=f"{options.voice}.pt") as socket,
        StreamEncoder(OPUS, CALL_RATE) as encoder,
    ):
        assert socket.recv(PATIENCE_SECONDS) == b"\x00"
        socket.send(b"\x01" + encoder.encode(sweep(0.4, CALL_RATE)))
        frames = []
        while sum(frame[0] == 1 for frame in frames) < 5:  # it runs one frame ahead of the microphone
            frames.append(socket.recv(PATIENCE_SECONDS))
        assert server.metric("antiphon_slots", model="personaplex", state="used") == 1
    assert len(heard(frames, tmp_path)) > 4 * CALL_FRAME
