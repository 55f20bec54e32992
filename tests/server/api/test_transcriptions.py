import base64
import json
import tempfile
from dataclasses import replace
from itertools import groupby

import numpy as np
import openai
import pytest

from speech.audio.clip import Clip
from speech.models.catalogue import CATALOGUE
from tests.server.api import stand_ins
from tests.server.api.conftest import SENTENCE, says, wav
from tests.support.browser import wait_until
from tests.support.dialogue import dialogue

STEPS = wav(Clip(np.repeat([0.1, 0.01], 8000), 16_000))  # -20 and -40 dBFS


@pytest.fixture
def transcribe(server):
    return lambda file=STEPS, model="meter", **more: server.openai.audio.transcriptions.create(
        model=model, file=file, **more
    )


def test_whisper_gives_words_and_segments_with_their_times(transcribe, say):
    clip = say(SENTENCE)
    late = Clip(np.pad(clip.pcm, (2 * clip.sample_rate, 0)), clip.sample_rate)
    heard = transcribe(
        wav(late),
        "gpt-4o-transcribe",
        response_format="verbose_json",
        timestamp_granularities=["word", "segment"],
    )
    type(heard).model_validate(heard.to_dict())
    assert (heard.language, heard.duration) == ("en", pytest.approx(late.duration, abs=0.01))
    assert says(" ".join(word.word for word in heard.words), SENTENCE)
    assert "".join(segment.text for segment in heard.segments).strip() == heard.text
    assert (heard.words[0].start, heard.words[-1].end) == pytest.approx((2, late.duration), abs=0.5)


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("text", "-20 -40\n"),
        ("srt", "1\n00:00:00,000 --> 00:00:01,000\n-20 -40\n\n"),
        ("vtt", "WEBVTT\n\n1\n00:00:00.000 --> 00:00:01.000\n-20 -40\n"),
    ],
)
def test_plain_formats(transcribe, format, expected):
    assert transcribe(response_format=format) == expected


def test_json_is_the_default_and_a_name_is_only_a_label(transcribe):
    heard = transcribe(("../../<b>.MP3", STEPS))
    assert heard.to_dict() == {"text": "-20 -40", "usage": {"type": "duration", "seconds": 1}}


def test_a_stream_gives_deltas_and_then_the_whole(transcribe):
    *deltas, done = transcribe(stream=True)
    assert [delta.delta for delta in deltas] == ["-20", " -40"]
    assert (done.type, done.text) == ("transcript.text.done", "-20 -40")


def test_silence_and_a_cut_file_are_warned_of(server, transcribe):
    silent = transcribe(wav(Clip(np.zeros(16_000), 16_000)), "whisper-1")
    assert (silent.text, silent.warnings) == ("", ["No speech found."])
    form = {"model": "meter", "response_format": "text"}
    reply = server.http.post("/v1/audio/transcriptions", data=form, files={"file": STEPS[:-16_000]})
    assert reply.text == "-20\n"
    assert "cut off" in json.loads(reply.headers["x-warnings"])[0]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"file": b""}, "is empty"),
        ({"file": ("notes.wav", b"a document")}, "notes.wav.* is not an audio"),
        ({"response_format": "docx"}, "response_format: "),
        ({"known_speaker_names": ["Ada"]}, "needs one of known_speaker_references"),
        ({"known_speaker_names": ["Ada"], "known_speaker_references": ["ada.wav"]}, "opens no URL or path"),
        ({"extra_body": {"track": 2}}, "no sound track 2"),
        ({"model": "whisper-1", "language": "tlh", "stream": True}, "no language"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_file(transcribe, monkeypatch, tmp_path, fields, cause):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(openai.BadRequestError, match=cause):
        transcribe(**fields)
    wait_until(lambda: not list(tmp_path.glob("antiphon-request-*")))


@pytest.mark.parametrize(
    "kind", ["application/json", "multipart/form-data", "multipart/form-data; boundary=x"]
)
def test_a_body_that_is_no_form_is_refused(server, kind):
    reply = server.http.post("/v1/audio/transcriptions", content=b"{}", headers={"content-type": kind})
    assert (reply.status_code, reply.json()["error"]["type"]) == (400, "invalid_request_error")


@pytest.mark.usefixtures("speaker_model")
def test_diarized_json_labels_segments_and_names_known_speakers(transcribe, say):
    first, second = dialogue(say)
    file = wav(Clip(np.concatenate([first, second, first]), 16_000))
    heard = transcribe(file, response_format="diarized_json")
    openai.types.audio.TranscriptionDiarized.model_validate(heard.to_dict())
    assert "".join(segment.text for segment in heard.segments).strip() == heard.text
    assert [speaker for speaker, _ in groupby(segment.speaker for segment in heard.segments)] == [
        "A",
        "B",
        "A",
    ]

    reference = f"data:audio/wav;base64,{base64.b64encode(wav(Clip(second, 16_000))).decode()}"
    known = {"known_speaker_names": ["John"], "known_speaker_references": [reference]}
    *events, done = transcribe(file, response_format="diarized_json", stream=True, **known)
    segments = [event for event in events if event.type == "transcript.text.segment"]
    assert [speaker for speaker, _ in groupby(segment.speaker for segment in segments)] == ["A", "John", "A"]
    assert done.text == heard.text

    one = transcribe(file, response_format="verbose_json", extra_body={"speakers": 1})
    assert {segment.speaker for segment in one.segments} == {"Speaker 1"}


@pytest.fixture
def told(monkeypatch):
    """The options that reach a model which heeds them all."""
    options, transcribe = [], stand_ins.Meter.transcribe
    able = replace(CATALOGUE["meter"], options=frozenset({"language", "vocabulary"}), translates=True)
    monkeypatch.setitem(CATALOGUE, "meter", able)
    monkeypatch.setattr(
        stand_ins.Meter, "transcribe", lambda *given: options.append(given[-1]) or transcribe(*given)
    )
    return options


@pytest.mark.parametrize(
    ("fields", "language", "vocabulary"),
    [
        ({"language": "auto"}, None, None),
        ({"languages": ["de"]}, "de", None),
        ({"languages": ["de", "en"]}, None, None),
        ({"prompt": "A talk.", "keywords": ["Ada", "CAM++"]}, None, "A talk. Ada, CAM++"),
    ],
)
def test_hints_reach_the_model(transcribe, told, fields, language, vocabulary):
    transcribe(**fields)
    assert (told[0].language, told[0].vocabulary, told[0].translate) == (language, vocabulary, False)


@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_translation_is_asked_of_the_model(server, told):
    heard = server.openai.audio.translations.create(model="meter", file=STEPS, response_format="verbose_json")
    assert (told[0].translate, heard.text, heard.language) == (True, "-20 -40", "en")
    server.http.post(
        "/v1/audio/transcriptions", data={"model": "meter", "translate": "true"}, files={"file": STEPS}
    )
    assert [options.translate for options in told] == [True, True]


@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_model_that_cannot_translate_says_so(server):
    with pytest.raises(openai.BadRequestError, match="Meter cannot translate"):
        server.openai.audio.translations.create(model="meter", file=STEPS)
