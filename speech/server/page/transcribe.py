"""The Transcribe tab's jobs on the socket. None needs anything that the app knew before a restart."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field

from speech.audio.decode import AudioFile
from speech.engine import Engine
from speech.errors import InputError
from speech.jobs.correct import redo_request
from speech.jobs.examples import MEETING, MEMO
from speech.jobs.label import label_speakers
from speech.jobs.seam import Resume, restart_time
from speech.jobs.transcribe import MAX_SPEAKERS, TranscribeRequest, transcribe
from speech.library.documents.transcript import Transcript
from speech.library.visitors import Visitor
from speech.server.page.jobs import chosen_model, job, request_fields, uploaded_file
from speech.server.page.lines import LineView
from speech.server.page.session import Message, Session
from speech.server.page.socket import take_over
from speech.server.validation import Name, option_fields

MAX_GAP_SECONDS = 60  # between the stored audio and the browser's. Only a power cut leaves one
EXAMPLES = {"memo": MEMO, "meeting": MEETING}


class _Form(option_fields(TranscribeRequest, model=Name)):  # type: ignore[misc]
    speaker_count: int = Field(0, ge=0, le=MAX_SPEAKERS)  # 0 is unknown


class _File(_Form):
    path: str


class _Captions(_Form):
    meeting: bool = False
    entry: Name | None = None  # to go on with, after a dropped connection
    since: float = Field(0, ge=0, allow_inf_nan=False)  # the browser holds the audio from this time on


class _Example(BaseModel):
    example: Literal["memo", "meeting"]
    model: Name | None = None


class _Redo(BaseModel):
    entry: Name
    model: Name
    speakers: bool


class _Label(BaseModel):
    entry: Name
    speaker_count: int = Field(0, ge=0, le=MAX_SPEAKERS)


class _Nothing(BaseModel):
    pass


@job("transcribe")
def _file(engine: Engine, visitor: Visitor, options: _File) -> Session:
    file, request = AudioFile(uploaded_file(options.path)), _request(engine, options)
    track = request.track if file.track_note else None  # the choice is for the files that offer one
    request = replace(request, source=file, file_name=file.path.name, track=track)
    return _session(engine, request, details={"tracks": bool(file.track_note)})


@job("captions")
def _captions(engine: Engine, visitor: Visitor, options: _Captions) -> Session:
    """The browser is told from which `start` to send its audio. Without one, a new transcript begins.

    The stream is lossless until the browser has sent its backlog, and then says `realtime`.
    """
    request = replace(_request(engine, options), meeting=options.meeting, lossless=True)
    transcript, start, channels = Transcript((), None), None, 1 + options.meeting
    entry = None
    with suppress(InputError):  # a dropped session that has kept nothing leaves no entry
        entry = take_over(visitor.history, options.entry or "")
    if entry:
        stored = entry.replay(Transcript, provisional=False)
        transcript = stored.document
        start = max(options.since, restart_time(transcript.words, channels))
        if start > entry.seconds + MAX_GAP_SECONDS:
            raise InputError("The stored transcript ends too early to go on with it.")
        request = replace(request, resume=Resume(entry, stored, start))
    view = LineView()
    details = {"start": start, "lines": view.whole(transcript)}
    commands = {"realtime": lambda stream, message: stream.set_realtime()}
    return _session(
        engine, request, view, listens=True, channels=channels, commands=commands, details=details
    )


@job("transcribe_example")
def _example(engine: Engine, visitor: Visitor, options: _Example) -> Session:
    example, model = EXAMPLES[options.example], chosen_model(engine, TranscribeRequest, options.model).name
    request = TranscribeRequest(model=model, source=example, file_name=example.title)
    return _session(engine, replace(request, speakers=example.has_speakers))


@job("redo")
def _redo(engine: Engine, visitor: Visitor, options: _Redo) -> Session:
    request = redo_request(visitor.history, options.entry, engine.choose("transcribe", options.model).name)
    speakers = options.speakers and (request.speakers or True)  # a count stays
    return _session(engine, replace(request, speakers=speakers), details={"partial": request.partial})


@job("label")
def _label(engine: Engine, visitor: Visitor, options: _Label) -> Session:
    start = partial(label_speakers, engine, options.entry, options.speaker_count or None)
    return Session(start, result=lambda amendment: {"before": amendment.before.revision})


@job("better_transcriber")
def _download_parakeet(engine: Engine, visitor: Visitor, options: _Nothing) -> Session:
    """The offer has named its size, so accepting that is the consent."""
    if visitor.identity:
        raise InputError("Only the owner of this app can download models.")
    return Session(lambda caller: engine.download("parakeet", consent=True))


def _request(engine: Engine, options: _Form) -> TranscribeRequest:
    fields = request_fields(engine, TranscribeRequest, options)
    fields["speakers"] = bool(fields.get("speakers")) and (options.speaker_count or True)
    return TranscribeRequest(**fields, label_lone_speaker=bool(options.speaker_count))


def _session(
    engine: Engine, request: TranscribeRequest, view: LineView | None = None, **more: Any
) -> Session:
    def result(transcript: Transcript) -> Message:
        return {"empty": transcript.empty}

    return Session(partial(transcribe, engine, request), view=view or LineView(), result=result, **more)
