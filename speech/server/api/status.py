"""What the server has, and how it is doing."""

from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from speech.models.catalogue import CATALOGUE, Entry
from speech.server.api.http import Exchange
from speech.server.api.names import listed_model
from speech.server.errors import RequestError


async def health(request: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def metrics(exchange: Exchange) -> Response:
    return Response(generate_latest(exchange.engine.metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def list_models(exchange: Exchange) -> Response:
    models = [_described(entry) for entry in CATALOGUE.values() if not entry.helper]
    return JSONResponse({"object": "list", "data": models})


async def describe_model(exchange: Exchange) -> Response:
    name = exchange.request.path_params["name"]
    if (entry := listed_model(name)) is None:
        raise RequestError(f"There is no model named {name!r}.", "model_not_found", 404, "model")
    return JSONResponse(_described(entry))


async def unknown_route(exchange: Exchange) -> Response:
    request = exchange.request
    raise RequestError(f"This server has no {request.method} {request.url.path!r}.", "unknown_url", 404)


def _described(entry: Entry) -> dict[str, Any]:
    owner = entry.repo.partition("/")[0] or "antiphon"
    return {"id": entry.name, "object": "model", "created": 0, "owned_by": owner, "job": entry.job}
