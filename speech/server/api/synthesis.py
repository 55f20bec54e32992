"""`/v1/audio/speech`: OpenAI's fields, and vLLM-Omni's for cloning."""

import base64
import io
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AliasPath, Field
from starlette.responses import Response, StreamingResponse

from speech.audio.encode import FORMATS, AudioEncoder, Format, StreamEncoder
from speech.events import Audio, Event
from speech.jobs.narration.plan import NoWordsError
from speech.jobs.speak import SpeakRequest, speak
from speech.jobs.voice_model import model_for_voice
from speech.library.pronunciations import MAX_ENTRIES, parse_pronunciations
from speech.server.api.http import Exchange, event_stream, prefetch_first
from speech.server.api.names import named, named_model, voice_for
from speech.server.errors import RequestError
from speech.server.tasks import in_thread
from speech.server.validation import Name, given_options, option_fields
from speech.text.language import CODES

PCM_RATE = 24_000  # nothing in a `pcm` reply states it
NO_WORDS_SECONDS = 0.25
FILE_CHUNK_BYTES = 2**18

_FORMATS = {
    "mp3": ("audio/mpeg", FORMATS["mp3"]),
    "opus": ("audio/ogg", FORMATS["opus"]),
    "aac": ("audio/aac", Format("adts", "aac", FORMATS["mp3"].rates, 96_000)),
    "flac": ("audio/flac", FORMATS["flac"]),
    "wav": ("audio/wav", FORMATS["wav"]),
    "pcm": ("audio/pcm", Format("s16le", "pcm_s16le", (PCM_RATE,))),
}
_OPENAI_FIELDS = {"model", "input", "voice", "instructions", "speed", "response_format", "stream_format"}
_LANGUAGES = {"Auto": None, **CODES}  # vLLM-Omni names them


class SpeechBody(option_fields(SpeakRequest)):  # type: ignore[misc]
    input: str
    model: Name | None = None
    voice: Name | None = named(AliasPath("voice", "id"), "voice", "speaker")
    instructions: Annotated[str, Field(max_length=4096)] | None = None  # OpenAI's name for the style
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] | None = None
    stream_format: Literal["audio", "sse"] | None = None
    stream: bool | None = None
    language: Name | None = None
    say: dict[Name, Name] | list[Name] | None = Field(None, max_length=MAX_ENTRIES)  # or of WORD=SPOKEN
    sample_rate: Annotated[int, Field(ge=8000, le=48_000)] | None = None
    ref_audio: str | None = named("ref_audio", AliasPath("references", 0, "audio_path"))
    ref_text: Name | None = named("ref_text", AliasPath("references", 0, "text"))

    @property
    def format(self) -> str:
        """The two protocols have different defaults."""
        is_openai = {"model", "voice"} <= self.model_fields_set <= _OPENAI_FIELDS
        return self.response_format or ("mp3" if is_openai else "wav")


async def create_speech(exchange: Exchange) -> Response:
    asked = await exchange.json(SpeechBody)
    ours = named_model(asked.model, "speak")
    options = {"style": asked.instructions or None, **given_options(asked, SpeakRequest)}
    if asked.language:
        options["language"] = _LANGUAGES.get(asked.language.title(), asked.language)
    delivery = asked.stream_format or ("sse" if asked.stream else None)
    # libsndfile, and so most Python programs, cannot read a FLAC file whose header states no length.
    live = bool(delivery) or asked.format != "flac"
    options |= await _voice(exchange, asked)
    voice = options.get("clip") or options.get("voice")
    spec = ours or await in_thread(model_for_voice, exchange.engine, exchange.voices, voice)
    say = parse_pronunciations(asked.say) if isinstance(asked.say, list) else asked.say or {}
    request = SpeakRequest(text=asked.input, model=spec.name, say=say, live=live, **options)
    audio = _audio(exchange.events(speak(exchange.engine, request, exchange.caller)))

    media_type, kind = _FORMATS[asked.format]
    if asked.sample_rate and asked.format in ("pcm", "wav", "flac"):
        kind = replace(kind, rates=(asked.sample_rate,))
    encode = _streamed if live else _whole
    chunks = await prefetch_first(encode(exchange, audio, kind))
    headers = exchange.headers(spec.name)
    if delivery == "sse":
        return event_stream(_as_events(exchange, chunks, asked.format), "speech.audio.error", headers)
    return StreamingResponse(chunks, headers={**headers, "x-accel-buffering": "no"}, media_type=media_type)


async def _audio(events: AsyncIterator[Event]) -> AsyncIterator[Audio]:
    """A client that sends a reply line by line must not be stopped by a rule or an emoji."""
    try:
        async for event in events:
            if isinstance(event, Audio):
                yield event
    except NoWordsError:
        yield Audio(np.zeros(round(NO_WORDS_SECONDS * PCM_RATE), np.float32), PCM_RATE)


async def _voice(exchange: Exchange, asked: SpeechBody) -> dict[str, Any]:
    if asked.ref_audio:
        return {
            "clip": await exchange.audio(await in_thread(data_of, asked.ref_audio, "ref_audio"), "ref_audio")
        }
    return {"voice": await in_thread(voice_for, exchange.voices, asked.voice)}


def data_of(uri: str, field: str) -> io.BytesIO:
    header, _, data = uri.partition(",")
    if not (header.lower().startswith("data:") and header.lower().endswith(";base64")):
        raise RequestError(
            f"{field} must be a URI like data:audio/wav;base64,... The server opens no URL or path.",
            param=field,
        )
    try:
        return io.BytesIO(base64.b64decode(data))
    except ValueError as error:
        raise RequestError(f"The data in {field} is not base64.", param=field) from error


async def _first(audio: AsyncIterator[Audio]) -> Audio:
    if (first := await anext(audio, None)) is None:
        raise RequestError("The model made no sound of this text.", param="input")
    return first


async def _streamed(exchange: Exchange, audio: AsyncIterator[Audio], kind: Format) -> AsyncIterator[bytes]:
    first = await _first(audio)
    encoder = exchange.cleanup.enter_context(StreamEncoder(kind, first.sample_rate, synthetic=True))
    yield await in_thread(encoder.encode, first.pcm)
    async for chunk in audio:
        yield await in_thread(encoder.encode, chunk.pcm)
    yield await in_thread(encoder.finish)


async def _whole(exchange: Exchange, audio: AsyncIterator[Audio], kind: Format) -> AsyncIterator[bytes]:
    first, path = await _first(audio), exchange.temporary_path()
    with AudioEncoder(path.open("wb"), kind, first.sample_rate, synthetic=True) as encoder:
        await in_thread(encoder.write, first.pcm)
        async for chunk in audio:
            await in_thread(encoder.write, chunk.pcm)
    file = exchange.cleanup.enter_context(path.open("rb"))
    while data := await in_thread(file.read, FILE_CHUNK_BYTES):
        yield data


async def _as_events(
    exchange: Exchange, chunks: AsyncIterator[bytes], format: str
) -> AsyncIterator[dict[str, Any]]:
    async for chunk in chunks:
        if chunk:
            audio = base64.b64encode(chunk).decode()
            yield {"type": "speech.audio.delta", "audio": audio, "response_format": format}
    usage = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
    yield exchange.with_warnings({"type": "speech.audio.done", "usage": usage})
