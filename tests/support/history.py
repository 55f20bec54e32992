"""Puts entries into a history without running a job."""

from speech.events import Spoken
from speech.library.documents.speech import piece_record, text_record


def add_call(history, text="Hello", settings=None):
    return add(history, "call", [{"type": "turn", "speaker": "user", "text": text, "start": 0}], settings)


def add_speech(history, text, clip, **request):
    records = [text_record(text), piece_record(Spoken(text, 0, clip.duration))]
    return add(history, "speech", records, clip=clip, request=request)


def add(history, kind, records, settings=None, clip=None, request=None):
    writer = history.begin(kind, settings or {}, request or {})
    if clip:
        writer.write(clip.pcm, clip.sample_rate)
    for record in records:
        writer.append(record)
    writer.close("complete").result()
    return history.get(writer.entry.id)
