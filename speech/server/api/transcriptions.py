"""`/v1/audio/transcriptions`, as OpenAI has it."""

import math
from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal

from starlette.responses import JSONResponse, Response

from speech.events import Word, Words, text_of
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.server.api.http import Exchange, begun, event_stream
from speech.server.api.names import Name, given_options, model_for, option_fields
from speech.server.api.tasks import in_thread
from speech.text import subtitles

_FILES = {"text": ("txt", "text/plain"), "srt": ("srt", "text/plain"), "vtt": ("vtt", "text/vtt")}
# Clients require these of a segment, but not every model has them.
_UNMEASURED = {
    "seek": 0,
    "tokens": [],
    "temperature": 0.0,
    "avg_logprob": 0.0,
    "compression_ratio": 0.0,
    "no_speech_prob": 0.0,
}


class TranscriptionForm(option_fields(TranscribeRequest)):  # type: ignore[misc]
    model: Name | None = None
    language: Name | None = None
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    timestamp_granularities: Sequence[Literal["word", "segment"]] = ("segment",)
    stream: bool = False


async def create_transcription(exchange: Exchange) -> Response:
    asked, recording = await exchange.form(TranscriptionForm, "file")
    entry = await model_for(exchange.engine, "transcribe", asked.model)
    timed = asked.response_format not in ("json", "text")
    options = given_options(asked, TranscribeRequest)
    request = TranscribeRequest(model=entry.name, source=recording, word_times=timed, **options)
    stream = transcribe(exchange.engine, request, exchange.caller)
    updates = (event async for event in exchange.events(stream) if isinstance(event, Words))
    if asked.stream:
        deltas = await begun(_as_events(exchange, updates))
        return event_stream(deltas, "error", exchange.headers(entry.name))

    seconds = 0.0
    async for update in updates:
        seconds = update.heard
    transcript = stream.result()
    headers = exchange.headers(entry.name)
    if asked.response_format in _FILES:
        format, media_type = _FILES[asked.response_format]
        return Response(await in_thread(transcript.export, format), 200, headers, media_type)
    body: dict[str, Any] = {
        "text": transcript.text,
        "usage": {"type": "duration", "seconds": math.ceil(seconds)},
    }
    if timed:
        body |= {
            "task": "transcribe",
            "language": transcript.language or asked.language or "",
            "duration": round(seconds, 3),
        }
        body |= await in_thread(_times, transcript.words, asked.timestamp_granularities)
    return JSONResponse(exchange.with_warnings(body), headers=headers)


def _times(words: Sequence[Word], granularities: Sequence[Literal["word", "segment"]]) -> dict[str, Any]:
    def span(item: Word | subtitles.Line) -> dict[str, float]:
        return {"start": round(item.start, 3), "end": round(item.end, 3)}

    times = {}
    if "word" in granularities:
        times["words"] = [{"word": word.text.strip(), **span(word)} for word in words if word.text.strip()]
    if "segment" in granularities:
        times["segments"] = [
            {"id": index, "text": f" {line.text}", **span(line), **_UNMEASURED}
            for index, line in enumerate(subtitles.lines(words))
        ]
    return times


async def _as_events(exchange: Exchange, updates: AsyncIterator[Words]) -> AsyncIterator[dict[str, Any]]:
    deltas: list[str] = []
    async for update in updates:
        if delta := text_of(update.final):
            deltas.append(delta if deltas else delta.lstrip())
            yield {"type": "transcript.text.delta", "delta": deltas[-1]}
    yield exchange.with_warnings({"type": "transcript.text.done", "text": "".join(deltas)})
