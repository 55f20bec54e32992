"""Puts entries into a history without running a job."""

from speech.jobs.correct import amend, correcting


def correct(history, entry_id, correction):
    return amend(history, entry_id, correcting(history.get_closed(entry_id), correction)).after


def add_call(history, text="Hello", settings=None):
    return add(history, "call", [{"type": "turn", "speaker": "user", "text": text, "start": 0}], settings)


def add_speech(history, text, clip, **request):
    """With one recording of all of it, as in format 2."""
    records = [
        {"type": "text", "text": text},
        {"type": "piece", "text": text, "start": 0, "end": clip.duration},
    ]
    return add(history, "speech", records, clip=clip, request=request)


def add(history, kind, records, settings=None, clip=None, request=None):
    writer = history.begin(kind, settings or {}, request or {})
    if clip:
        writer.write(clip.pcm, clip.sample_rate)
    for record in records:
        writer.append(record)
    writer.close("complete").result()
    return history.get(writer.entry.id)
