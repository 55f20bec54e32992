"""What the server has, and how it is doing."""

from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from speech.models.catalogue import CATALOGUE
from speech.models.spec import ModelSpec
from speech.server.api.http import Exchange
from speech.server.api.names import listed_model
from speech.server.errors import RequestError


async def health(request: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def metrics(exchange: Exchange) -> Response:
    return Response(generate_latest(exchange.engine.metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def list_models(exchange: Exchange) -> Response:
    models = [_described(spec) for spec in CATALOGUE.values() if not spec.helper]
    return JSONResponse({"object": "list", "data": models})


async def describe_model(exchange: Exchange) -> Response:
    name = exchange.request.path_params["name"]
    if (spec := listed_model(name)) is None:
        raise RequestError(f"There is no model named {name!r}.", "model_not_found", 404, "model")
    return JSONResponse(_described(spec))


async def unknown_route(exchange: Exchange) -> Response:
    request = exchange.request
    raise RequestError(f"This server has no {request.method} {request.url.path!r}.", "unknown_url", 404)


def _described(spec: ModelSpec) -> dict[str, Any]:
    owner = spec.repo.partition("/")[0] or "antiphon"
    return {"id": spec.name, "object": "model", "created": 0, "owned_by": owner, "job": spec.job}
