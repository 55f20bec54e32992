"""Failures as a client is told them: a status, and a body in OpenAI's shape."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.responses import JSONResponse

from speech.errors import AntiphonError, InputError

_STATUSES = {"input": 400, "name_taken": 409, "quota": 413, "busy": 429, "consent": 503, "gated": 503}

log = logging.getLogger(__name__)


class RequestError(InputError):
    """A client's mistake that its protocol has a code or a status for."""

    def __init__(
        self, message: str, code: str = "input", status: int = 400, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.status, self.param = code, status, param


def status_of(error: AntiphonError) -> int:
    return error.status if isinstance(error, RequestError) else _STATUSES.get(error.code, 500)


def described(error: AntiphonError) -> dict[str, str | None]:
    status = status_of(error)
    kind = "rate_limit" if status == 429 else "invalid_request" if status < 500 else "server"
    param = error.param if isinstance(error, RequestError) else None
    return {"message": str(error), "type": f"{kind}_error", "param": param, "code": error.code}


def error_response(error: AntiphonError) -> JSONResponse:
    status = status_of(error)
    headers = {"retry-after": "1"} if status == 429 else {"x-should-retry": "false"}
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    return JSONResponse({"error": described(error)}, status, headers)


@contextmanager
def explained() -> Iterator[None]:
    """Turns any failure into one that a client can be told."""
    try:
        yield
    except AntiphonError:
        raise
    except OSError as error:
        raise AntiphonError(f"The server cannot use its disk: {error.strerror}.") from error
    except Exception as error:
        log.exception("A request failed")
        raise AntiphonError(f"The server failed ({type(error).__name__}). See its log.") from error
