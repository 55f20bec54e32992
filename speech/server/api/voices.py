"""`/v1/audio/voices`: the caller's saved voices, in replies that suit vLLM-Omni's clients and OpenAI's."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from starlette.responses import JSONResponse, Response

from speech.errors import InputError
from speech.jobs.enrol import EnrolRequest, enrol
from speech.library.voices import SavedVoice
from speech.server.api.http import Exchange
from speech.server.api.names import speakers
from speech.server.errors import RequestError
from speech.server.tasks import in_thread
from speech.server.validation import Name, given_options, option_fields


class VoiceForm(option_fields(EnrolRequest)):  # type: ignore[misc]
    name: Name
    consent: Name  # the caller's word that the speaker agrees
    ref_text: Name | None = None


async def list_voices(exchange: Exchange) -> Response:
    specs = await speakers(exchange.engine, exchange.request.query_params.get("model"))
    saved = await in_thread(lambda: [_described(voice) for voice in exchange.voices.list()])
    names = [
        *(preset.name for spec in specs for preset in spec.voices.listed),
        *(voice["name"] for voice in saved),
    ]
    return JSONResponse({"voices": names, "uploaded_voices": saved})


async def add_voice(exchange: Exchange) -> Response:
    asked, upload = await exchange.form(VoiceForm, "audio_sample")
    recording = await exchange.audio(upload.file, upload.filename or "audio_sample")
    request = EnrolRequest(name=asked.name, source=recording, **given_options(asked, EnrolRequest))
    voice = _described(await exchange.result(enrol(exchange.engine, request, exchange.caller)))
    openai = {"id": voice["name"], "object": "audio.voice", "type": "audio_sample", **voice}
    omni = {"success": True, "voice": {**voice, "consent": asked.consent}}
    return JSONResponse(exchange.with_warnings(openai | omni))


async def remove_voice(exchange: Exchange) -> Response:
    name = exchange.request.path_params["name"]
    try:
        await in_thread(exchange.voices.remove, name)
    except InputError as error:
        raise RequestError(str(error), "voice_not_found", 404) from error
    return JSONResponse({"success": True, "message": f"The voice {name!r} was deleted."})


def _described(voice: SavedVoice) -> dict[str, Any]:
    created = 0
    with suppress(ValueError, OverflowError):  # an imported voice may state anything
        created = int(datetime.fromisoformat(voice.created).timestamp())
    size = 0
    with suppress(FileNotFoundError):  # another request has just replaced or deleted it
        size = voice.clip_path.stat().st_size
    return {
        "name": voice.name,
        "created_at": created,
        "mime_type": "audio/wav",
        "file_size": size,
        "ref_text": voice.transcript,
    }
