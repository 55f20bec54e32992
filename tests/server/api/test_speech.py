import base64
import io
import json

import av
import httpx
import numpy as np
import openai
import pytest
import soundfile

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.audio.pcm import from_int16
from speech.server.api import http as exchanges
from tests.server.api import stand_ins
from tests.server.api.conftest import SENTENCE, says, server_sent, wav
from tests.support.browser import wait_until
from tests.support.servers import Handler, serving

FORMATS = ("mp3", "opus", "aac", "flac", "wav", "pcm")


def pitch(clip):
    return np.abs(np.fft.rfft(clip.pcm)).argmax() / clip.duration


def data_uri(content):
    return f"data:audio/wav;base64,{base64.b64encode(content).decode()}"


def test_openai_names_give_speech_that_transcribes_back(server):
    spoken = server.openai.audio.speech.create(
        model="tts-1", voice="alloy", input=SENTENCE, extra_body={"seed": 0, "response_format": "mp3"}
    )
    assert spoken.response.headers["x-model"] == "piper"
    heard = server.openai.audio.transcriptions.create(model="whisper-1", file=("a.mp3", spoken.content))
    assert says(heard.text, SENTENCE)


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_holds_the_sound(server, tmp_path, format):
    reply = server.openai.audio.speech.create(model="tone", voice="nova", input="Hi.", response_format=format)
    reply.write_to_file(tmp_path / "reply")
    clip = Clip(from_int16(reply.content), 24_000) if format == "pcm" else read_audio(tmp_path / "reply")
    padding = 0.1 if format in ("mp3", "aac") else 0.001  # their streams cannot say what to trim
    assert (clip.duration, clip.warnings) == (pytest.approx(1, abs=padding), [])
    assert pitch(clip) == pytest.approx(440, abs=2)
    if format in ("wav", "flac"):
        assert len(soundfile.read(io.BytesIO(reply.content))[0]) == stand_ins.RATE


@pytest.mark.parametrize("format", FORMATS)
def test_audio_comes_before_the_end_and_leaving_cancels_the_rest(server, format):
    speech = server.openai.audio.speech.with_streaming_response
    how = {"stream_format": "audio"} if format == "flac" else {}
    with speech.create(model="tone", voice="ash", input="Stall.", response_format=format, **how) as reply:
        chunks = reply.iter_bytes(1000)
        assert len(next(chunks)) == 1000
        assert server.metric("antiphon_slots", model="tone", state="used") == 1
    server.wait_until_idle()
    assert server.metric("antiphon_slots", model="tone", state="free") == 2


def test_leaving_before_any_reply_cancels_too(server):
    fields = {"model": "tone", "input": "Stall.", "response_format": "flac"}
    with server.begin("/v1/audio/speech", json.dumps(fields)):
        wait_until(lambda: server.metric("antiphon_slots", model="tone", state="used"))
    server.wait_until_idle()


def test_a_client_that_stops_reading_loses_its_stream(server, monkeypatch):
    monkeypatch.setattr(exchanges, "SILENT_SECONDS", 0.5)
    stand_ins.requests.clear()
    fields = {"model": "tone", "input": "One. [pause 3000s] Stall.", "response_format": "pcm"}
    with server.begin("/v1/audio/speech", json.dumps(fields)):
        wait_until(lambda: stand_ins.requests)
        server.wait_until_idle()


@pytest.mark.parametrize("how", [{"stream_format": "sse"}, {"stream": True}])
def test_events_carry_the_same_audio(server, how):
    *deltas, done = server_sent(server.speak(model="tone", response_format="pcm", **how))
    assert len(deltas) > 1
    assert ({delta["type"] for delta in deltas}, done["type"]) == (
        {"speech.audio.delta"},
        "speech.audio.done",
    )
    whole = server.speak(model="tone", response_format="pcm").content
    assert b"".join(base64.b64decode(delta["audio"]) for delta in deltas) == whole


def test_a_late_failure_is_never_taken_for_success(server):
    asked, lines = {"model": "tone", "input": "Fail.", "stream_format": "sse"}, []
    with (
        pytest.raises(httpx.RemoteProtocolError),
        server.http.stream("POST", "/v1/audio/speech", json=asked) as reply,
    ):
        for line in reply.iter_lines():
            lines.append(line)
    last = json.loads(lines[-2].removeprefix("data: "))
    assert (last["type"], last["error"]["message"]) == ("speech.audio.error", "The tone broke.")
    with pytest.raises(httpx.RemoteProtocolError):
        server.speak(model="tone", input="Fail.")


def test_each_protocol_has_its_default_format(server):
    assert server.speak(model="tone", voice="alloy").headers["content-type"] == "audio/mpeg"
    assert server.speak(model="tone").headers["content-type"] == "audio/wav"
    assert len(server.speak(model="tone", response_format="pcm", sample_rate=8000).content) == 16_000


def test_options_reach_the_model_and_unused_ones_are_named(server):
    reply = server.speak(
        model="tone", voice={"id": "high"}, speed=2, seed=7, language="German", instructions="Ö"
    )
    options = stand_ins.requests[-1]
    assert (options.voice, options.speed, options.seed, options.language) == ("high", 2, 7, "de")
    assert json.loads(reply.headers["x-warnings"]) == ["Tone has no style setting, so it is ignored."]


def test_a_reference_comes_as_a_data_uri(server, say):
    clip = say(SENTENCE)
    for fields in (
        {"ref_audio": data_uri(wav(clip)), "ref_text": "One."},
        {"references": [{"audio_path": data_uri(wav(clip)), "text": "One."}]},
    ):
        stand_ins.requests.clear()
        server.speak(model="tone", **fields).raise_for_status()
        voice = stand_ins.requests[0].voice
        assert voice.transcript == "One."
        assert len(voice.pcm) / voice.sample_rate == pytest.approx(clip.duration, abs=0.5)


@pytest.mark.parametrize(
    "fields",
    [{"input": "---"}, {"input": "🙂", "response_format": "flac"}, {"input": "Hi", "say": {"hi": ""}}],
)
def test_a_text_without_words_is_a_short_silence(server, fields):
    reply = server.http.post("/v1/audio/speech", json={"model": "tone", **fields})
    with av.open(io.BytesIO(reply.content)) as file:
        pcm = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    assert len(pcm) == 6000 and not pcm.any()


def test_a_reference_is_never_fetched_or_read_from_disk(server, say, tmp_path):
    path, asked = tmp_path / "voice.wav", []
    path.write_bytes(wav(say(SENTENCE)))

    class Host(Handler):
        def do_GET(self):
            asked.append(self.path)
            self.answer(200, path.read_bytes())

    with serving(Host) as address:
        for uri in (f"{address}/voice.wav", path.as_uri(), str(path)):
            reply = server.speak(model="tone", ref_audio=uri)
            assert (reply.status_code, reply.json()["error"]["param"]) == (400, "ref_audio")
    assert not asked
    assert "no saved voice" in server.speak(model="tone", voice=str(path)).json()["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"input": ""}, "is empty"),
        ({"say": ["Hi"]}, "WORD=SPOKEN"),
        ({"input": "a" * 2_000_001}, "2,000,000"),
        ({"input": 5}, "input: "),
        ({"speed": 9}, "between 0.25 and 4"),
        ({"response_format": "midi"}, "response_format: "),
        ({"voice": "<b>nobody</b>"}, "no saved voice"),
        ({"ref_audio": "data:audio/wav;base64,é"}, "not base64"),
        ({"ref_audio": data_uri(b"a document")}, "not an audio"),
        ({"ref_audio": data_uri(wav(Clip(np.zeros(80_000), 16_000)))}, "no speech"),
    ],
)
def test_bad_input_gets_openais_error(server, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as refusal:
        server.openai.audio.speech.create(model="tone", voice="alloy", input="Hi.", extra_body=fields)
    assert refusal.value.type == "invalid_request_error"


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"input": "\\ud800"}', b"[" * 100_000], ids=len)
def test_malformed_json_is_refused(server, body):
    assert server.http.post("/v1/audio/speech", content=body).status_code == 400
