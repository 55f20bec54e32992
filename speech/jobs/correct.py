"""Edit or redo a stored transcript."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import NonNegativeInt, ValidationError, validate_call

from speech.audio.decode import AudioFile
from speech.errors import InputError
from speech.jobs.transcribe import MEETING_SOURCE, MICROPHONE_SOURCE, TranscribeRequest
from speech.library.documents import Record
from speech.library.documents import transcript as corrections
from speech.library.documents.transcript import Transcript
from speech.library.entry import JOURNAL, HistoryEntry
from speech.library.history import History
from speech.models import catalogue

CORRECTIONS: dict[str, Callable[..., list[Record]]] = {
    "text": corrections.set_text,  # line, text
    "speaker": corrections.set_speaker,  # line, speaker
    "rename": corrections.rename_speaker,  # old, new
    "replace": corrections.replace_text,  # old, new, match_case
}
CACHED_TRANSCRIPTS = 3  # one of 12 hours takes about 30 MB

_lock = threading.Lock()  # a correction is worked out from the transcript as the last one left it


class Amendment(NamedTuple):
    before: Transcript
    after: Transcript


def stored_transcript(entry: HistoryEntry) -> Transcript:
    """The closed entry's. Its journal is replayed only if someone else has changed it. Blocks."""
    stamp, cached = _stamp(entry), _cache_of(entry.folder)
    known, transcript = cached.get("latest", (None, None))
    if transcript is None or known != stamp:
        cached["latest"] = stamp, (transcript := entry.document(Transcript))
    return transcript


def amend(history: History, entry_id: str, change: Callable[[Transcript], list[Record]]) -> Amendment:
    """Append the records that `change` gives. Blocks."""
    entry = history.get_closed(entry_id)
    with _lock:
        before = stored_transcript(entry)
        after = before.amended(records := change(before))
        if records:
            history.append(entry_id, records, text_changed=after.text)
            _cache_of(entry.folder)["latest"] = _stamp(entry), after
    return Amendment(before, after)


def correcting(entry: HistoryEntry, correction: Mapping[str, Any]) -> Callable[[Transcript], list[Record]]:
    """For `amend`. The correction, such as `{"type": "text", "line": 0, "text": "Hi."}`, is a browser's.

    `{"type": "restore", "revision": A, "until": B}` takes back what was corrected between two revisions.
    """
    fields, known = dict(correction), CORRECTIONS | {"restore": _restoring(entry)}
    if (kind := str(fields.pop("type", ""))) not in known:
        raise InputError(f"There is no correction {kind!r}. Choose from: {', '.join(known)}.")

    def change(transcript: Transcript) -> list[Record]:
        try:
            return validate_call(known[kind])(transcript, **fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"The correction's {first['loc'][0]}: {first['msg']}.") from error

    return change


def redo_request(history: History, entry_id: str, model: str | None, **options: Any) -> TranscribeRequest:
    """To transcribe the entry's audio into a new entry, with its settings except for these. Blocks."""
    entry = history.get_closed(entry_id)
    if entry.kind != Transcript.kind or not entry.audio.is_file():
        raise InputError("This history entry is no transcript with audio.")
    settings = {name: value for name, value in entry.request.items() if name in TranscribeRequest.declared()}
    source = str(entry.settings.get("source", ""))
    title = entry.title.removesuffix(f", with {entry.settings.get('model')}") or entry.text[:40].rstrip()
    request = TranscribeRequest(
        model=model,
        source=AudioFile(entry.audio),
        meeting=source == MEETING_SOURCE,
        file_name=source,
        title=f"{title or source}, with {catalogue.find(model).title if model else 'the default model'}",
        partial=entry.state == "ended early" and source not in (MICROPHONE_SOURCE, MEETING_SOURCE),
        **settings | options,
    )
    return replace(request, track=None)  # the stored audio is the track that was chosen


def _restoring(entry: HistoryEntry) -> Callable[..., list[Record]]:
    def restore(
        transcript: Transcript, revision: NonNegativeInt, until: NonNegativeInt | None = None
    ) -> list[Record]:
        records = entry.replay(Transcript).records
        earlier = Transcript.replay(records[:revision])
        return corrections.restore(transcript, earlier, earlier.amended(records[revision:until]))

    return restore


def _stamp(entry: HistoryEntry) -> object:
    """The oldest format has no journal until its first correction."""
    journal = entry.folder / JOURNAL
    return journal.exists() and ((status := journal.stat()).st_size, status.st_mtime_ns)


@lru_cache(CACHED_TRANSCRIPTS)
def _cache_of(folder: Path) -> dict[str, tuple[object, Transcript]]:
    """Holds the entry's latest transcript, with its journal's stamp."""
    return {}
