import io
import zipfile

import pytest

from tests.server.api.conftest import says, wav

DECISION = "We have decided to launch the new website on Monday."
VTT = f"""WEBVTT

00:00:01.000 --> 00:00:04.000
<v Ada>{DECISION}

00:00:05.000 --> 00:00:08.000
<v Bob>I will send the budget report to everyone by Friday.
"""


def minutes(server, name, content, **fields):
    return server.http.post("/v1/audio/minutes", data=fields, files={"file": (name, content)})


def test_a_transcript_gives_minutes_in_each_format(server):
    made = minutes(server, "../Planning.VTT", VTT, date="2026-03-05", chat_model="smollm2").json()
    assert (made["title"], made["date"], made["attendees"]) == ("Planning", "2026-03-05", ["Ada", "Bob"])
    assert ("decision", DECISION, "Ada", 1) in [
        (item["kind"], item["quote"], item["speaker"], item["start"]) for item in made["items"]
    ]
    assert minutes(server, "a.vtt", VTT, title="Zoë", response_format="md").text.startswith("# Zoë\n")
    with zipfile.ZipFile(io.BytesIO(minutes(server, "a.vtt", VTT, response_format="docx").content)) as docx:
        assert DECISION in docx.read("word/document.xml").decode()


@pytest.mark.slow
def test_a_recording_is_transcribed_first(server, say):
    made = minutes(server, "call.wav", wav(say(DECISION)), speakers="false").json()
    assert any(says(item["quote"], DECISION) for item in made["items"])


@pytest.mark.parametrize(
    ("name", "fields", "status", "cause"),
    [
        ("a.srt", {}, 400, "no transcript"),
        ("a.srt", {"chat_model": "someone/else"}, 404, "built-in chat model"),
    ],
)
def test_a_bad_request_is_told_its_cause(server, name, fields, status, cause):
    reply = minutes(server, name, "Nothing.", **fields)
    assert reply.status_code == status and cause in reply.json()["error"]["message"]
