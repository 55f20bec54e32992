"""Who may use a group of routes, and how many at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import HTTPConnection

from speech.engine import Engine
from speech.errors import BusyError
from speech.runtime.quota import Identity, check_one_more
from speech.server.errors import RequestError
from speech.server.guard import has_key, signed_in, visitor_of

MAX_OPEN = 64


class Gate:
    """With a `key`, a client needs that and no login. Without one, it needs the app's login, if any."""

    def __init__(self, engine: Engine, key: str | None = None, *, login: bool = True) -> None:
        self.engine = engine
        self.key = key
        self._login = login
        self._open: list[Identity | None] = []

    async def check_access(self, connection: HTTPConnection) -> None:
        if self.key and not has_key(connection, self.key):
            refusal = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        elif not self.key and self._login and not await signed_in(connection):
            refusal = "This server needs a login. A program needs an API key, which the owner can set."
        else:
            return
        raise RequestError(refusal, "invalid_api_key", 401)

    @contextmanager
    def counted(self, connection: HTTPConnection) -> Iterator[None]:
        who = visitor_of(connection).identity
        if limits := self.engine.limits:
            check_one_more(who, self._open, limits.connections, "requests and sockets")
        if len(self._open) >= MAX_OPEN:
            raise BusyError(f"The server is at its limit of {MAX_OPEN} open requests. Try again soon.")
        self._open.append(who)
        try:
            yield
        finally:
            self._open.remove(who)
