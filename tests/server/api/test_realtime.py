import base64
import io
from itertools import count

import numpy as np
import pytest
import soundfile

from speech.audio.pcm import to_int16
from speech.audio.resample import resample
from speech.server.api.realtime import utterances
from tests.server.api import stand_ins
from tests.server.api.conftest import says, send, until

APPEND, COMMIT = "input_audio_buffer.append", "input_audio_buffer.commit"
FIRST, SECOND = "The weather is fine today.", "We will walk to the market."


def encoded(pcm):
    return base64.b64encode(to_int16(pcm)).decode()


def tone(db, seconds, rate):
    wave = np.sin(2 * np.pi * 440 * np.arange(round(seconds * rate)) / rate)
    return (wave * np.sqrt(2) * 10 ** (db / 20)).astype(np.float32)


def session(model="meter", **audio):
    return {"type": "transcription", "audio": {"input": {"transcription": {"model": model}, **audio}}}


def of_type(events, ending):
    return [event for event in events if event["type"].endswith(ending)]


def test_vllm_transcribes_speech(server, say):
    clip = say(FIRST)
    with server.connect("/v1/realtime") as socket:
        assert until(socket, "session.created")[0]["id"]
        send(socket, "session.update", model="whisper-1")
        send(socket, COMMIT)
        for chunk in np.array_split(resample(clip.pcm, clip.sample_rate, 16_000), 13):
            send(socket, APPEND, audio=encoded(chunk))
        send(socket, COMMIT, final=True)
        *deltas, done = until(socket, "transcription.done")
    assert says(done["text"], FIRST)
    assert "".join(delta["delta"] for delta in deltas) == done["text"]


def test_vllm_streams_takes_a_long_burst_and_starts_afresh(server):
    with server.connect("/v1/realtime") as socket:
        send(socket, "session.update", model="meter")
        send(socket, APPEND, audio=encoded(tone(-20, 0.5, 16_000)))  # queued until the commit
        send(socket, COMMIT)
        assert until(socket, "delta")[-1] == {"type": "transcription.delta", "delta": "-20"}
        send(socket, COMMIT)
        send(socket, APPEND, audio=encoded(tone(-30, 150, 16_000)))  # more than the engine lets wait
        send(socket, COMMIT, final=True)
        assert until(socket, "done")[-1]["text"] == "-20" + " -30" * 300
        send(socket, COMMIT)
        send(socket, APPEND, audio=encoded(tone(-40, 0.5, 16_000)))
        assert until(socket, "delta")[-1]["delta"] == "-40"
    server.wait_until_idle()


def test_nothing_is_skipped_however_slow_the_model_is(server, monkeypatch):
    ticks = count(step=20)
    monkeypatch.setattr("speech.runtime.asr.streaming.monotonic", lambda: next(ticks))
    with server.connect("/v1/realtime") as socket:
        send(socket, "session.update", model="whisper-1")
        send(socket, APPEND, audio=encoded(np.zeros(20 * 16_000, np.float32)))
        send(socket, COMMIT)
        send(socket, COMMIT, final=True)
        assert until(socket, "done")[-1]["warnings"] == ["No speech found."]


def test_openais_hints_reach_the_model_and_a_null_means_the_default(server):
    hints = {"model": "meter", "languages": ["de"], "prompt": "On birds.", "keywords": ["Zoë", "wren"]}
    updates = [
        (session(transcription=hints, turn_detection={"threshold": None}), "de"),
        (session(transcription={"language": "fr"}), "fr"),
        (session(transcription={"languages": ["de", "en"]}), None),
    ]
    with server.connect("/v1/realtime") as socket:
        for update, language in updates:
            send(socket, "session.update", session=update)
            send(socket, APPEND, audio=encoded(tone(-50, 0.5, 24_000)))
            send(socket, COMMIT)
            until(socket, "completed")
            asked = stand_ins.requests[-1]
            assert (asked.language, asked.vocabulary) == (language, "On birds. Zoë, wren")


def test_vllm_names_each_mistake_and_stays_open(server, monkeypatch):
    monkeypatch.setattr(utterances, "MAX_WAITING_MINUTES", 0.05)
    mistakes = [
        ("{", "invalid_json"),
        (b"\xff", "invalid_json"),
        ('{"type": "session.update"}', "invalid_event"),
        (f'{{"type": "{COMMIT}"}}', "model_not_validated"),
        ('{"type": "session.update", "model": "piper"}', "model_not_found"),
        ('{"type": ["input_audio_buffer.clear"]}', "unknown_event"),
        *(
            (f'{{"type": "{APPEND}", "audio": {audio}}}', "invalid_audio")
            for audio in ('""', '"?"', '"AA=="', 5)
        ),
        (f'{{"type": "{APPEND}", "audio": "{encoded(tone(-20, 4, 16_000))}"}}', "processing_error"),
    ]
    with server.connect("/v1/realtime") as socket:
        for message, code in mistakes:
            socket.send(message)
            assert until(socket, "error")[-1]["code"] == code
        send(socket, "session.update", model="huge-transcribe")
        send(socket, COMMIT)
        refusal = until(socket, "error")[-1]
    assert "models download huge-transcribe" in refusal["error"]
    assert (refusal["code"], refusal["cause"]) == ("processing_error", "consent")


def test_openais_client_gets_a_transcript_for_each_pause(server, say):
    second = np.zeros(24_000, np.float32)
    one, two = (resample(clip.pcm, clip.sample_rate, 24_000) for clip in (say(FIRST), say(SECOND)))
    events = []
    options = {"extra_query": {"intent": "transcription"}, "websocket_connection_options": {"proxy": None}}
    with server.openai.realtime.connect(**options) as connection:
        connection.session.update(session=session("gpt-4o-transcribe"))
        for chunk in np.array_split(np.concatenate([second, one, second, two, second]), 37):
            connection.input_audio_buffer.append(audio=encoded(chunk))
        while len(of_type(events, "completed")) < 2:
            event = connection.recv()
            events.append(type(event).model_validate(event.to_dict()).to_dict())
            assert not event.type.endswith(("error", "failed")), event
        connection.input_audio_buffer.commit()  # after the server's own
        assert connection.recv().error.code == "input_audio_buffer_commit_empty"
    completed, committed = of_type(events, "completed"), of_type(events, "committed")
    assert says(completed[0]["transcript"], FIRST) and says(completed[1]["transcript"], SECOND)
    items = [event["item_id"] for event in completed]
    assert [(event["previous_item_id"], event["item_id"]) for event in committed] == [
        (None, items[0]),
        tuple(items),
    ]
    starts = [event["audio_start_ms"] + 300 for event in of_type(events, "speech_started")]
    assert starts == pytest.approx([1000, 2000 + len(one) / 24], abs=200)


@pytest.mark.parametrize(
    ("kind", "subtype", "rate"), [("pcm", "PCM_16", 24_000), ("pcmu", "ULAW", 8000), ("pcma", "ALAW", 8000)]
)
def test_openai_turns_by_hand_in_each_format(server, kind, subtype, rate):
    def audio(db, seconds):
        raw = io.BytesIO()
        soundfile.write(raw, tone(db, seconds, rate), rate, subtype, format="RAW")
        return base64.b64encode(raw.getvalue()).decode()

    with server.connect("/v1/realtime") as socket:
        send(socket, "session.update", session=session(format={"type": f"audio/{kind}"}, turn_detection=None))
        assert until(socket, "updated")[-1]["session"]["audio"]["input"]["turn_detection"] is None
        send(socket, APPEND, audio=audio(-10, 0.2))
        send(socket, "input_audio_buffer.clear")
        send(socket, COMMIT, event_id="mine")
        cleared, refused = until(socket, "error")
        assert cleared["type"] == "input_audio_buffer.cleared"
        assert (refused["error"]["code"], refused["error"]["event_id"]) == (
            "input_audio_buffer_commit_empty",
            "mine",
        )
        send(socket, APPEND, audio=audio(-20, 1))
        send(socket, COMMIT)
        events = until(socket, "completed")
    assert (events[-1]["transcript"], events[-1]["usage"]["seconds"]) == ("-20 -20", 1)
    assert all(event["event_id"] for event in events)


def test_openai_commits_what_was_not_taken_for_speech_and_reports_failure(server):
    with server.connect("/v1/realtime?model=meter") as socket:
        send(socket, APPEND, audio=encoded(tone(-50, 1, 24_000)))
        send(socket, COMMIT)
        assert until(socket, "completed")[-1]["transcript"] == "-50 -50"
        send(socket, "session.update", session=session(turn_detection={"threshold": 7}))
        assert "threshold" in until(socket, "error")[-1]["error"]["message"]
        send(socket, "session.update", session=session("huge-transcribe", turn_detection=None))
        send(socket, APPEND, audio=encoded(tone(-20, 1, 24_000)))
        assert "models download" in until(socket, "failed")[-1]["error"]["message"]


def test_a_partial_update_keeps_the_other_fields(server):
    first = session(format={"rate": 16_000}, turn_detection={"silence_duration_ms": 900})
    changes = {"transcription": {"language": "de"}, "turn_detection": {"threshold": 0.7}}
    with server.connect("/v1/realtime") as socket:
        for update in (first, {"audio": {"input": changes}}, {"audio": None}):
            send(socket, "session.update", session=update)
            kept = until(socket, "updated")[-1]["session"]["audio"]["input"]
    assert (kept["transcription"], kept["format"]["rate"]) == ({"model": "meter", "language": "de"}, 16_000)
    assert (kept["turn_detection"]["silence_duration_ms"], kept["turn_detection"]["threshold"]) == (900, 0.7)


def test_metrics_count_late_frames(server):
    def counts():
        steps = server.metric("antiphon_step_seconds_count", lane="live")
        return np.array(
            [steps, server.metric("antiphon_frames_total"), server.metric("antiphon_late_frames_total")]
        )

    server.wait_until_idle()
    before = counts()
    with server.connect("/v1/realtime") as socket:
        slow = session(transcription={"model": "meter", "language": "slow"}, turn_detection=None)
        send(socket, "session.update", session=slow)
        send(socket, APPEND, audio=encoded(tone(-20, 1, 24_000)))
        send(socket, COMMIT)
        until(socket, "completed")
    assert (counts() - before).tolist() == [2, 2, 2]
    assert server.metric("antiphon_queued_steps") == 0
    assert server.metric("antiphon_model_loaded", model="meter") == 1
    assert server.metric("antiphon_step_seconds_count", lane="worker") > 0
