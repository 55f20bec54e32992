"""The protocols that existing speech clients speak. docs/api.md describes them."""

from starlette.routing import BaseRoute, Route, WebSocketRoute

from speech.engine import Engine
from speech.server.api import minutes, moshi, open_webui, realtime, status, synthesis, transcriptions, voices
from speech.server.api.http import HttpEndpoint
from speech.server.gate import Gate
from speech.server.sockets import SocketEndpoint

_HTTP = (
    ("POST", "/v1/audio/speech", synthesis.create_speech),
    ("POST", "/v1/audio/transcriptions", transcriptions.create_transcription),
    ("POST", "/v1/audio/translations", transcriptions.create_translation),
    ("POST", "/v1/audio/minutes", minutes.create_minutes),
    ("GET", "/v1/audio/voices", voices.list_voices),
    ("POST", "/v1/audio/voices", voices.add_voice),
    ("DELETE", "/v1/audio/voices/{name:path}", voices.remove_voice),
    *open_webui.ROUTES,
    ("GET", "/v1/models", status.list_models),
    ("GET", "/v1/models/{name:path}", status.describe_model),
)
_SOCKETS = (("/v1/realtime", realtime.serve), ("/api/chat", moshi.serve))


def routes(engine: Engine, key: str | None = None, *, login: bool = False) -> list[BaseRoute]:
    """For an app behind `Guard`. `login` says that it has Gradio's, which stands in for a missing key."""
    gate = Gate(engine, key, login=login)
    return [
        Route("/health", status.health),
        Route("/metrics", HttpEndpoint(gate, status.metrics, counted=False), methods=["GET"]),
        *(Route(path, HttpEndpoint(gate, handler), methods=[verb]) for verb, path, handler in _HTTP),
        Route("/v1/{rest:path}", HttpEndpoint(gate, status.unknown_route)),
        *(WebSocketRoute(path, SocketEndpoint(gate, handler)) for path, handler in _SOCKETS),
    ]
