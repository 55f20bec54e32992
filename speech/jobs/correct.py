"""Second thoughts on a stored transcript: one correction, or the whole audio again with other settings."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from pydantic import NonNegativeInt, ValidationError, validate_call

from speech.audio.decode import AudioFile
from speech.errors import InputError
from speech.jobs.transcribe import MEETING_SOURCE, TranscribeRequest
from speech.library.documents import Record
from speech.library.documents import transcript as corrections
from speech.library.documents.transcript import Transcript
from speech.library.entry import HistoryEntry
from speech.library.history import History

CORRECTIONS: dict[str, Callable[..., list[Record]]] = {
    "text": corrections.set_text,  # line, text
    "speaker": corrections.set_speaker,  # line, speaker
    "rename": corrections.rename_speaker,  # old, new
    "replace": corrections.replace_text,  # old, new, match_case
}

_one_at_a_time = threading.Lock()  # a correction is worked out from the transcript as the last one left it


def correct(history: History, entry_id: str, correction: Mapping[str, Any]) -> Transcript:
    """Save a correction, such as `{"type": "text", "line": 0, "text": "Hello."}`. Blocks.

    It may come straight from a browser. The result has the `lines` and the `speakers` to show, and a
    `revision` to which `{"type": "restore", "revision": ...}` goes back.
    """
    fields, known = dict(correction), CORRECTIONS | {"restore": _restore(history.get_closed(entry_id))}
    if (kind := str(fields.pop("type", ""))) not in known:
        raise InputError(f"There is no correction {kind!r}. Choose from: {', '.join(known)}.")
    with _one_at_a_time:
        transcript = history.get(entry_id).document(Transcript)
        try:
            records = validate_call(known[kind])(transcript, **fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"The correction's {first['loc'][0]}: {first['msg']}.") from error
        return history.amend(entry_id, records).document(Transcript)


def _restore(entry: HistoryEntry) -> Callable[..., list[Record]]:
    def restore(transcript: Transcript, revision: NonNegativeInt) -> list[Record]:
        journal = islice(entry.journal(), min(revision, transcript.revision))
        return corrections.restore(transcript, Transcript.replay(journal))

    return restore


def redo_request(history: History, entry_id: str, model: str | None, **options: Any) -> TranscribeRequest:
    """To transcribe the entry's audio into a new entry, with its settings except for these. Blocks."""
    entry = history.get_closed(entry_id)
    if entry.kind != Transcript.kind or not entry.audio.is_file():
        raise InputError("This history entry is no transcript with audio.")
    settings = {name: value for name, value in entry.request.items() if name in TranscribeRequest.declared()}
    request = TranscribeRequest(
        model=model,
        source=AudioFile(entry.audio),
        meeting=entry.settings.get("source") == MEETING_SOURCE,
        file_name=entry.title and f"{entry.title.replace('/', ' ')}.wav",
        **settings | options,
    )
    return replace(request, track=None)  # the stored audio is the track that was chosen
