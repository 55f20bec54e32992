"""An option that a request declares reaches every front end, and is checked once."""

import re
from argparse import ArgumentParser
from importlib import import_module

import pytest

import speech
from speech.errors import InputError
from speech.jobs.enrol import EnrolRequest
from speech.jobs.speak import SpeakRequest
from speech.jobs.talk import TalkRequest
from speech.jobs.transcribe import TranscribeRequest
from speech.library.visitors import owner
from speech.server.api.moshi import CallQuery
from speech.server.api.synthesis import SpeechBody
from speech.server.api.transcriptions import TranscriptionForm
from speech.server.api.voices import VoiceForm
from ui import form, page

JOBS = {"talk": TalkRequest, "speak": SpeakRequest, "transcribe": TranscribeRequest}
BODIES = {
    TalkRequest: CallQuery,
    SpeakRequest: SpeechBody,
    TranscribeRequest: TranscriptionForm,
    EnrolRequest: VoiceForm,
}


@pytest.mark.parametrize("job", JOBS)
def test_the_command_has_a_flag_for_each_option(job):
    parser = ArgumentParser()
    import_module(f"speech.cli.{job}").add_arguments(parser)
    flags = {action.dest for action in parser._actions}
    assert JOBS[job].declared().keys() - flags <= {"interruptible"}  # which --headphones sets


@pytest.mark.parametrize("request_type", BODIES)
def test_the_route_has_a_field_for_each_option(request_type):
    assert request_type.declared().keys() <= BODIES[request_type].model_fields.keys()


def test_the_page_has_a_control_for_each_option(engine, monkeypatch):
    forms, init = {}, form.Form.__init__

    def noting(self, app, request, *args, **kwargs):
        forms[request] = self
        init(self, app, request, *args, **kwargs)

    monkeypatch.setattr(form.Form, "__init__", noting)
    page.build(engine, public=False)
    in_a_panel = {"track"}  # shown only for a file that has several
    for request in JOBS.values():
        assert request.declared().keys() - in_a_panel <= forms[request].controls.keys()


def test_python_takes_scripts_and_any_option(engine, say, monkeypatch):
    monkeypatch.setattr("speech.client.Engine", lambda settings: engine)
    antiphon, text = (
        speech.Antiphon(),
        "The harbour lay quiet under the first light, and no boat had left it.",
    )
    with pytest.warns(UserWarning, match="short"):
        antiphon.enrol("Ada", speech.Audio(say(text).pcm, say(text).sample_rate), ref_text=text)
    assert owner().voices.get("Ada").transcript == text
    with pytest.warns(UserWarning, match="no guidance setting"):
        script = sum(len(chunk.pcm) for chunk in antiphon.speak("Ada: Go.", guidance=3, seed=0))
    assert script == sum(len(chunk.pcm) for chunk in antiphon.speak("Go.", voice="Ada", seed=0))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"text_top_k": 2.5}, "The text top-k must be a whole number, not 2.5."),
        ({"audio_temperature": float("nan")}, "The audio temperature must be between 0 and 2, not nan."),
        ({"persona": "x" * 4001}, "The persona has 4,001 characters; the limit is 4,000."),
    ],
    ids=["whole", "range", "length"],
)
def test_a_bad_value_is_named(fields, message):
    with pytest.raises(InputError, match=re.escape(message)):
        TalkRequest(**fields)
