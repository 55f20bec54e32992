"""Who may ask. Gradio's login does not cover added routes, and it checks no Host and no socket's Origin."""

import os
import secrets
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from speech.library.visitors import Guests, Visitor, owner
from speech.server.certificate import machine_names
from speech.server.uploads import serve_within_quota

POLICY_VIOLATION = 1008
VISITOR_COOKIE = "antiphon-visitor"
KEY_PROTOCOL = "openai-insecure-api-key."  # and then the key
FOREIGN_ORIGIN = (
    "This request comes from another site. To allow it, list it in GRADIO_TRUSTED_ORIGINS, "
    "or send the key that the server was given with --api-key."
)
FOREIGN_HOST = (
    "This app has no login, so it answers only to its machine's own names. To allow this one, list its "
    "origin in GRADIO_TRUSTED_ORIGINS, or start the app with --auth or --api-key."
)
CONTAINER_HOSTS = ("host.docker.internal", "host.containers.internal")  # this machine, from a container


async def signed_in(connection: HTTPConnection) -> bool:
    """Whether the app that serves this connection has no login, or the caller has passed it."""
    return await connection.app.is_authenticated(connection)


def origin_allowed(connection: HTTPConnection) -> bool:
    """A script sends no Origin. A page must be our own, the Space's, or one that the owner trusts."""
    origin = connection.headers.get("origin")
    if origin is None:
        return True
    try:
        host = urlsplit(origin).netloc
    except ValueError:
        return False
    own_hosts = [connection.headers.get("host"), *_listed("SPACE_HOST")]
    return host in own_hosts or any(fnmatchcase(origin, item) for item in _listed("GRADIO_TRUSTED_ORIGINS"))


def host_allowed(connection: HTTPConnection, own_names: Collection[str]) -> bool:
    """A site that points its name at this machine is its own Origin, so only the Host gives it away."""
    if not (name := _hostname(connection.headers.get("host", ""))):
        return False
    with suppress(ValueError):
        return bool(ip_address(name))  # nobody can point an address elsewhere
    listed = (_hostname(origin.rpartition("//")[2]) for origin in _listed("GRADIO_TRUSTED_ORIGINS"))
    return any(fnmatchcase(name, known) for known in (*own_names, "*.localhost", *CONTAINER_HOSTS, *listed))


def _hostname(host_and_port: str) -> str:
    with suppress(ValueError):
        return (urlsplit(f"//{host_and_port}").hostname or "").removesuffix(".")
    return ""


def _listed(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()


def has_key(connection: HTTPConnection, key: str) -> bool:
    scheme, _, offered = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        offered = ""
        if connection.scope["type"] == "websocket":  # a browser cannot give a socket headers
            protocols = (name.strip() for name in connection.scope.get("subprotocols", ()))
            keys = (name.removeprefix(KEY_PROTOCOL) for name in protocols if name.startswith(KEY_PROTOCOL))
            offered = connection.query_params.get("api_key") or next(keys, "")
    return secrets.compare_digest(offered.strip().encode(), key.encode())


def _key_of_route(scope: Scope) -> str | None:
    """The key that guards the route asked for. The API's endpoints have a gate, and the page's do not."""
    for route in scope["app"].routes:
        if route.matches(scope)[0] != Match.NONE:
            return gate.key if (gate := getattr(getattr(route, "endpoint", None), "gate", None)) else None
    return None


def address_of(connection: HTTPConnection) -> str:
    """The last public address on the way here, since only a private one can be our own proxy's."""
    peer = connection.client.host if connection.client else ""
    for hop in reversed([*",".join(connection.headers.getlist("x-forwarded-for")).split(","), peer]):
        with suppress(ValueError):
            address = ip_address(hop.strip())
            address = getattr(address, "ipv4_mapped", None) or address
            if address.is_global:  # one IPv6 subscriber has a whole /64
                return str(address if address.version == 4 else ip_network((address, 64), strict=False))
    return peer


def visitor_of(connection: HTTPConnection) -> Visitor:
    return connection.state.visitor


class KeyedCors:
    """Middleware that lets any site's script ask the routes that a key guards, and read their answers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._open = CORSMiddleware(
            app, ["*"], ["*"], ["*"], allow_private_network=True, expose_headers=["*"]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        keyed = scope["type"] == "http" and not origin_allowed(HTTPConnection(scope)) and _key_of_route(scope)
        await (self._open if keyed else self._app)(scope, receive, send)


class Guard:
    """Middleware that turns other sites away, unless they have the API's key, and tells visitors apart.

    Without `guests`, everyone is the owner. `host` is the name that the server listens on. A `login` makes
    the check of the Host needless, since another site has no cookie of ours.
    """

    def __init__(
        self, app: ASGIApp, guests: Guests | None = None, *, host: str | None = None, login: bool = False
    ) -> None:
        self._app = app
        self._guests = guests
        self._any_host = login or "SPACE_ID" in os.environ  # a Space's proxy passes on only its own names
        self._names = [*machine_names(), _hostname(host or "")]
        self._with_cors = KeyedCors(self._serve)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._with_cors(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        connection, is_http = HTTPConnection(scope), scope["type"] == "http"
        reason = self._objection(connection)
        if reason and not ((key := _key_of_route(scope)) and has_key(connection, key)):
            refusal = PlainTextResponse(reason, 403) if is_http else WebSocketClose(POLICY_VIOLATION)
            return await refusal(scope, receive, send)
        if self._guests is None:
            connection.state.visitor = owner()
            return await self._app(scope, receive, send)
        secret = cookie = connection.cookies.get(VISITOR_COOKIE)
        if not secret:
            secret = secrets.token_urlsafe()
            send = _setting_cookie(send, connection, secret)
        with self._guests.present(secret, address_of(connection), returning=bool(cookie)) as guest:
            connection.state.visitor = guest
            if is_http:
                return await serve_within_quota(self._app, guest, scope, receive, send)
            return await self._app(scope, receive, send)

    def _objection(self, connection: HTTPConnection) -> str:
        if not (
            self._any_host or connection.scope["path"] == "/health" or host_allowed(connection, self._names)
        ):
            return FOREIGN_HOST
        return "" if origin_allowed(connection) else FOREIGN_ORIGIN


def _setting_cookie(send: Send, connection: HTTPConnection, secret: str) -> Send:
    https = connection.headers.get("x-forwarded-proto", connection.url.scheme) == "https"
    # A Space is shown in a frame of another site, where only a partitioned cookie is kept.
    reach = "SameSite=None; Secure; Partitioned" if https else "SameSite=Lax"

    async def send_with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            cookie = f"{VISITOR_COOKIE}={secret}; Path=/; HttpOnly; {reach}"
            MutableHeaders(scope=message).append("set-cookie", cookie)
        await send(message)

    return send_with_cookie
