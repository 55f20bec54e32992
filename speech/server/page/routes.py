"""What the page's HTTP routes share: the login, the visitor, and the form of a refusal."""

import json
from collections.abc import Iterator
from typing import Annotated
from urllib.parse import quote

import soundfile
from fastapi import Depends, HTTPException, Request, Response

from speech.errors import AntiphonError, InputError, StorageError
from speech.library.storage import storage_errors
from speech.library.visitors import Visitor
from speech.server.guard import signed_in, visitor_of

PREFIX = "/gradio_api/antiphon"  # proxies in front of Gradio pass this folder on
UNCACHED = {"cache-control": "no-store"}


async def _require_login(request: Request) -> None:
    if not await signed_in(request):
        raise HTTPException(401, "Log in first.")


def _visitor(request: Request, _: Annotated[None, Depends(_require_login)]) -> Iterator[Visitor]:
    try:
        with storage_errors("The disk cannot be used"):
            yield visitor_of(request)
    except soundfile.LibsndfileError as error:  # its own message names the file's path
        raise HTTPException(404, "The recording is missing or damaged.") from error
    except InputError as error:
        raise HTTPException(404 if request.method == "GET" else 400, str(error)) from error
    except AntiphonError as error:
        raise HTTPException(507 if isinstance(error, StorageError) else 503, str(error)) from error


# A route's parameter. The app's errors in that route reach the page as JSON with a `detail`.
SignedIn = Annotated[Visitor, Depends(_visitor)]


def json_response(content: object) -> Response:
    """Never cached. Unlike FastAPI's own, it takes any stored text, also half of a surrogate pair."""
    return Response(json.dumps(content), media_type="application/json", headers=UNCACHED)


def download_headers(file_name: str) -> dict[str, str]:
    return {"content-disposition": f"attachment; filename*=utf-8''{quote(file_name)}", **UNCACHED}
