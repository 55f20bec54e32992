"""`/v1/audio/transcriptions` and `/v1/audio/translations`, as OpenAI has them."""

import math
from collections.abc import AsyncIterator, Sequence
from itertools import islice
from string import ascii_uppercase
from typing import Any, Literal

import numpy as np
from pydantic import Field
from starlette.responses import JSONResponse, Response

from speech.audio.clip import AudioSource
from speech.audio.decode import BLOCK_SECONDS
from speech.engine import Stream
from speech.events import Pcm, Word, Words, text_of
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library.documents.transcript import Transcript
from speech.models.options import Reference
from speech.server.api.http import Exchange, event_stream, prefetch_first
from speech.server.api.names import language_among, model_for, vocabulary_of
from speech.server.api.synthesis import data_of
from speech.server.errors import RequestError
from speech.server.tasks import in_thread
from speech.server.validation import Name, given_options, option_fields
from speech.text.subtitles import Line

MAX_KNOWN_SPEAKERS = 16
REFERENCE_SECONDS = 10  # that are read of a known speaker's clip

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
    languages: Sequence[Name] = ()
    prompt: str = ""
    keywords: Sequence[str] = ()
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json", "diarized_json"] = "json"
    timestamp_granularities: Sequence[Literal["word", "segment"]] = ("segment",)
    known_speaker_names: Sequence[Name] = Field((), max_length=MAX_KNOWN_SPEAKERS)
    known_speaker_references: Sequence[str] = ()
    stream: bool = False

    def options(self) -> dict[str, Any]:
        """Ours, with OpenAI's fields folded in."""
        options = given_options(self, TranscribeRequest)
        return options | {
            "language": language_among(self.language, self.languages),
            "vocabulary": vocabulary_of(options.get("vocabulary"), self.prompt, keywords=self.keywords),
            "speakers": options.get("speakers") or self.response_format == "diarized_json",
        }


async def create_translation(exchange: Exchange) -> Response:
    return await create_transcription(exchange, translate=True)


async def create_transcription(exchange: Exchange, translate: bool = False) -> Response:
    asked, upload = await exchange.form(TranscriptionForm, "file")
    recording = await exchange.audio(upload.file, upload.filename or "file")
    spec = await model_for(exchange.engine, "transcribe", asked.model)
    options, diarized = asked.options(), asked.response_format == "diarized_json"
    options["translate"] = translate = translate or bool(asked.translate)
    request = TranscribeRequest(
        model=spec.name,
        source=recording,
        word_times=asked.response_format not in ("json", "text") or bool(options["speakers"]),
        known_speakers=await _known_speakers(exchange, asked),
        **options,
    )
    stream = transcribe(exchange.engine, request, exchange.caller)
    updates = (event async for event in exchange.events(stream) if isinstance(event, Words))
    if asked.stream:
        deltas = await prefetch_first(_as_events(exchange, updates, stream, diarized))
        return event_stream(deltas, "error", exchange.headers(spec.name))

    seconds = 0.0
    async for update in updates:
        seconds = update.heard
    transcript = stream.result()
    headers = exchange.headers(spec.name)
    if asked.response_format in _FILES:
        format, media_type = _FILES[asked.response_format]
        return Response(await in_thread(transcript.export, format), 200, headers, media_type)
    body: dict[str, Any] = {
        "text": transcript.text,
        "usage": {"type": "duration", "seconds": math.ceil(seconds)},
    }
    if asked.response_format != "json":
        body |= {"task": "translate" if translate else "transcribe", "duration": round(seconds, 3)}
    if diarized:
        body["segments"] = await in_thread(_speaker_segments, transcript)
    elif asked.response_format == "verbose_json":
        body["language"] = "en" if translate else transcript.language or request.language or ""
        body |= await in_thread(_times, transcript, asked.timestamp_granularities)
    elif asked.languages and transcript.language:
        body["languages"] = [{"code": transcript.language}]
    return JSONResponse(exchange.with_warnings(body), headers=headers)


async def _known_speakers(exchange: Exchange, asked: TranscriptionForm) -> dict[str, Reference]:
    field = "known_speaker_references"
    if len(asked.known_speaker_names) != len(asked.known_speaker_references):
        raise RequestError(f"Each of known_speaker_names needs one of {field}.", param=field)
    known = {}
    for name, uri in zip(asked.known_speaker_names, asked.known_speaker_references, strict=True):
        file = await exchange.audio(await in_thread(data_of, uri, field), name)
        known[name] = Reference(await in_thread(_opening, file), file.sample_rate)
    return known


def _opening(source: AudioSource) -> Pcm:
    return np.concatenate(list(islice(source, round(REFERENCE_SECONDS / BLOCK_SECONDS))))


def _span(item: Word | Line) -> dict[str, Any]:
    speaker = {"speaker": item.speaker} if item.speaker else {}
    return {"start": round(item.start, 3), "end": round(item.end, 3), **speaker}


def _times(transcript: Transcript, granularities: Sequence[Literal["word", "segment"]]) -> dict[str, Any]:
    times = {}
    if "word" in granularities:
        words = (word for word in transcript.words if word.text.strip())
        times["words"] = [{"word": word.text.strip(), **_span(word)} for word in words]
    if "segment" in granularities:
        times["segments"] = [
            {"id": index, "text": f" {line.text}", **_span(line), **_UNMEASURED}
            for index, line in enumerate(transcript.lines)
        ]
    return times


def _speaker_segments(transcript: Transcript) -> list[dict[str, Any]]:
    """OpenAI calls the speakers that it does not know A, B and so on."""
    letters = {f"Speaker {number}": letter for number, letter in enumerate(ascii_uppercase, 1)}
    return [
        {"type": "transcript.text.segment", "id": f"seg_{index}", "text": f" {line.text}", **_span(line)}
        | {"speaker": letters.get(line.speaker or "", line.speaker or "A")}
        for index, line in enumerate(transcript.lines)
    ]


async def _as_events(
    exchange: Exchange, updates: AsyncIterator[Words], stream: Stream[Transcript], diarized: bool
) -> AsyncIterator[dict[str, Any]]:
    """Segments come last, since only the whole recording settles who spoke."""
    deltas: list[str] = []
    async for update in updates:
        if delta := text_of(update.final):
            deltas.append(delta if deltas else delta.lstrip())
            yield {"type": "transcript.text.delta", "delta": deltas[-1]}
    if diarized:
        for segment in await in_thread(_speaker_segments, stream.result()):
            yield segment
    yield exchange.with_warnings({"type": "transcript.text.done", "text": "".join(deltas)})
