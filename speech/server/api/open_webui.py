"""Open WebUI's lists of models and voices. Under `/v1` the voices are strings, which it cannot read."""

from starlette.responses import JSONResponse, Response

from speech.server.api import status, synthesis, transcriptions
from speech.server.api.http import Exchange
from speech.server.api.names import speakers
from speech.server.tasks import in_thread

PREFIX = "/open-webui/v1"


async def list_models(exchange: Exchange) -> Response:
    models = [{"id": spec.name, "name": spec.title} for spec in await speakers(exchange.engine)]
    return JSONResponse({"models": models})


async def list_voices(exchange: Exchange) -> Response:
    """It asks once for all models, so a preset's name says whose it is."""
    saved = await in_thread(exchange.voices.list)
    names = {"default": "The model's own voice"}
    for spec in await speakers(exchange.engine):
        names |= {preset.name: f"{preset.name} ({spec.name})" for preset in spec.voices.listed}
    names |= {voice.name: voice.name for voice in saved}
    return JSONResponse({"voices": [{"id": voice, "name": name} for voice, name in names.items()]})


ROUTES = (
    ("GET", f"{PREFIX}/audio/models", list_models),
    ("GET", f"{PREFIX}/audio/voices", list_voices),
    ("GET", f"{PREFIX}/models", status.list_models),
    ("POST", f"{PREFIX}/audio/speech", synthesis.create_speech),
    ("POST", f"{PREFIX}/audio/transcriptions", transcriptions.create_transcription),
)
