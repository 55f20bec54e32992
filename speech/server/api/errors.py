"""Failures in OpenAI's shape, and the check of a client's fields."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.responses import JSONResponse

from speech.errors import AntiphonError, InputError

Fields = TypeVar("Fields", bound=BaseModel)

_STATUSES = {"input": 400, "quota": 413, "busy": 429, "consent": 503, "gated": 503}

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


def checked(fields: type[Fields], given: bytes | Mapping[str, Any]) -> Fields:
    """From JSON, or from values that are already parsed. Unknown fields are ignored."""
    try:
        return fields.model_validate_json(given) if isinstance(given, bytes) else fields.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        param = str(first["loc"][0]) if first["loc"] else None
        where = ".".join(map(str, first["loc"])) or "The request"
        raise RequestError(f"{where}: {first['msg']}.", param=param) from error
