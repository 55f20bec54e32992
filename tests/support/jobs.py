"""The jobs, started with the options that a test also hands straight to a model."""

from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest
from speech.jobs.speak import speak as _speak
from speech.jobs.talk import TalkRequest
from speech.jobs.talk import talk as _talk
from speech.jobs.transcribe import TranscribeRequest
from speech.jobs.transcribe import transcribe as _transcribe


def talk(engine, options=None, model=None, source=None, consent=False):
    return _talk(engine, TalkRequest(model=model, source=source, **_fields(options)), Caller(consent=consent))


def speak(engine, text, options=None, model=None):
    return _speak(engine, SpeakRequest(text=text, model=model, **_fields(options)))


def transcribe(engine, options=None, model=None, source=None, consent=False, **fields):
    request = TranscribeRequest(model=model, source=source, **_fields(options), **fields)
    return _transcribe(engine, request, Caller(consent=consent))


def _fields(options):
    return vars(options) if options else {}
