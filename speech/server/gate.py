"""Who may use a group of routes, and how many at once."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from starlette.requests import HTTPConnection

from speech.engine import Engine
from speech.errors import BusyError
from speech.library.visitors import Guest
from speech.server.errors import RequestError
from speech.server.guard import has_key, signed_in, visitor_of

MAX_OPEN = 64


class Gate:
    """With a `key`, a client needs that and no login. Without one, it needs the app's login, if any."""

    def __init__(self, engine: Engine, key: str | None = None, *, login: bool = True) -> None:
        self.engine = engine
        self.key = key
        self._login = login
        self._open = 0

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
        with ExitStack() as held:
            if isinstance(guest := visitor_of(connection), Guest):
                held.enter_context(guest.quota.holding(guest.identity, "requests and sockets"))
            if self._open >= MAX_OPEN:
                raise BusyError(f"The server is at its limit of {MAX_OPEN} open requests. Try again soon.")
            self._open += 1
            try:
                yield
            finally:
                self._open -= 1
