"""The routes of a stored transcript: its lines, its corrections, and finding words in it."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Response

from speech.jobs.correct import amend, correcting, stored_transcript
from speech.library.documents.transcript import changed_lines, find_text
from speech.server.page.history import download_formats
from speech.server.page.lines import line_fields
from speech.server.page.routes import PREFIX, SignedIn, json_response

router = APIRouter(prefix=PREFIX + "/transcripts")


@router.get("/{entry_id}")
def lines(visitor: SignedIn, entry_id: str) -> Response:
    entry = visitor.history.get_closed(entry_id)
    transcript = stored_transcript(entry)
    content = {
        "lines": [*map(line_fields, transcript.words_by_line)],
        "language": transcript.language,
        "revision": transcript.revision,
        "title": entry.title,
        "model": entry.request.get("model"),
        "speakers": bool(entry.request.get("speakers")),
        "audible": bool(entry.seconds),
        "formats": download_formats(entry),
    }
    return json_response(content)


@router.post("/{entry_id}/correct")
def save(visitor: SignedIn, entry_id: str, correction: dict[str, Any]) -> Response:
    """A browser that has `seen` the latest revision gets only the `changed` lines, by their index."""
    seen, entry = correction.pop("seen", None), visitor.history.get_closed(entry_id)
    before, after = amend(visitor.history, entry_id, correcting(entry, correction))
    content: dict[str, Any] = {"before": before.revision, "revision": after.revision}
    if seen == before.revision and len(before.words_by_line) == len(after.words_by_line):
        content["changed"] = {n: line_fields(words) for n, words in changed_lines(before, after).items()}
    else:
        content["lines"] = [*map(line_fields, after.words_by_line)]
    return json_response(content)


@router.post("/{entry_id}/find")
def find(
    visitor: SignedIn, entry_id: str, old: Annotated[str, Body()], match_case: Annotated[bool, Body()]
) -> Response:
    return json_response(find_text(stored_transcript(visitor.history.get_closed(entry_id)), old, match_case))
