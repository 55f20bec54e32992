"""`/v1/audio/voices`: the caller's saved voices, in replies that suit vLLM-Omni's clients and OpenAI's."""

import uuid
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from starlette.responses import JSONResponse, Response

from speech.audio.clip import AudioSource, Clip
from speech.errors import InputError, ModelError
from speech.library.reference import prepare_reference
from speech.library.voices import SavedVoice, VoiceLibrary
from speech.library.voices_format import one_line
from speech.models.options import Reference
from speech.models.references import transcript_of
from speech.server.api.errors import RequestError
from speech.server.api.http import Exchange
from speech.server.api.names import Name, model_for
from speech.server.api.tasks import in_thread


class NewVoice(BaseModel):
    name: Name
    consent: Name  # the caller's word that the speaker agrees
    ref_text: Name | None = None


async def list_voices(exchange: Exchange) -> Response:
    entry = await model_for(exchange.engine, "speak", exchange.request.query_params.get("model"))
    saved = await in_thread(lambda: [_described(voice) for voice in exchange.voices.list()])
    names = [*entry.presets, *(voice["name"] for voice in saved)]
    return JSONResponse({"voices": names, "uploaded_voices": saved})


async def add_voice(exchange: Exchange) -> Response:
    asked, recording = await exchange.form(NewVoice, "audio_sample")
    reference = await reference_from(exchange, recording, asked.ref_text)
    clip = Clip(reference.pcm, reference.sample_rate, list(exchange.warnings))
    transcript = await _transcript(exchange, reference)
    voice = _described(await in_thread(_save, exchange.voices, asked.name, clip, transcript))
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


async def reference_from(exchange: Exchange, recording: AudioSource, transcript: str | None) -> Reference:
    prepared = await in_thread(prepare_reference, recording)
    exchange.warnings += prepared.clip.warnings
    if transcript and prepared.cut:
        exchange.warnings.append("ref_text was not used, because it does not fit the part that was kept.")
        transcript = None
    return Reference(prepared.clip.pcm, prepared.clip.sample_rate, transcript)


async def _transcript(exchange: Exchange, reference: Reference) -> str:
    stream = exchange.engine.run(lambda context: transcript_of(context, reference))
    try:
        async for _ in exchange.events(stream):
            pass
    except ModelError as error:
        exchange.warnings.append(f"The voice is saved without a transcript. {error}")
        return ""
    return stream.result()


def _save(library: VoiceLibrary, name: str, clip: Clip, transcript: str) -> SavedVoice:
    """A voice of the same name is replaced, but only once the new one is safely on disk."""
    if one_line(name).casefold() not in {voice.name.casefold() for voice in library.list()}:
        return library.add(name, clip, transcript)
    draft = library.add(uuid.uuid4().hex, clip, transcript)
    library.remove(name)
    return library.edit(draft.name, new_name=name)


def _described(voice: SavedVoice) -> dict[str, Any]:
    created = 0
    with suppress(ValueError, OverflowError):  # an imported voice may state anything
        created = int(datetime.fromisoformat(voice.created).timestamp())
    return {
        "name": voice.name,
        "created_at": created,
        "mime_type": "audio/wav",
        "file_size": voice.clip_path.stat().st_size,
        "ref_text": voice.transcript,
    }
