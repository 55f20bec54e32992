"""`/v1/audio/minutes`: a meeting's recording or transcript as its minutes."""

import datetime
import json
from pathlib import PurePath
from typing import Literal

from starlette.datastructures import UploadFile
from starlette.responses import JSONResponse, Response

from speech.jobs.minutes import UNTITLED, MinutesRequest, make_minutes
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library.documents.transcript import Transcript
from speech.server.api.http import Exchange
from speech.server.api.names import listed_chat, model_for
from speech.server.tasks import in_thread
from speech.server.validation import Name, given_options, option_fields
from speech.text import transcript_files

_MEDIA_TYPES = {
    "md": "text/markdown",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
}


class MinutesForm(option_fields(TranscribeRequest, model=Name, chat_model=Name, title=Name)):  # type: ignore[misc]
    date: datetime.date | None = None
    response_format: Literal["json", "md", "docx"] = "json"


async def create_minutes(exchange: Exchange) -> Response:
    asked, upload = await exchange.form(MinutesForm, "file")
    chat = listed_chat(asked.chat_model)
    request = MinutesRequest(
        transcript=await _transcript(exchange, asked, upload),
        title=asked.title or PurePath(upload.filename or "").stem or UNTITLED,
        date=asked.date.isoformat() if asked.date else "",
        chat=chat,
    )
    minutes = await exchange.result(make_minutes(exchange.engine, request, exchange.caller))
    body, headers = await in_thread(minutes.export, asked.response_format), exchange.headers()
    if asked.response_format == "json":
        return JSONResponse(exchange.with_warnings(json.loads(body)), headers=headers)
    return Response(body, headers=headers, media_type=_MEDIA_TYPES[asked.response_format])


async def _transcript(exchange: Exchange, asked: MinutesForm, upload: UploadFile) -> Transcript:
    name = upload.filename or "file"
    if (suffix := PurePath(name).suffix.lower()) in transcript_files.SUFFIXES:
        words = await in_thread(
            transcript_files.read_words, await exchange.saved(upload.file, f"file{suffix}")
        )
        exchange.caller.visitor.check_text((transcript := Transcript(tuple(words), None)).text)
        return transcript
    spec = await model_for(exchange.engine, "transcribe", asked.model)
    options = {"speakers": True, **given_options(asked, TranscribeRequest)}
    request = TranscribeRequest(model=spec.name, source=await exchange.audio(upload.file, name), **options)
    return await exchange.result(transcribe(exchange.engine, request, exchange.caller))
