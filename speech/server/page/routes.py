"""What the page's HTTP routes share: the login, the visitor, and the form of a refusal."""

from collections.abc import Iterator
from typing import Annotated
from urllib.parse import quote

import soundfile
from fastapi import Depends, HTTPException, Request

from speech.errors import AntiphonError, InputError
from speech.library.visitors import Visitor
from speech.server.guard import signed_in, visitor_of

PREFIX = "/gradio_api/antiphon"  # proxies in front of Gradio pass this folder on
UNCACHED = {"cache-control": "no-store"}


async def _require_login(request: Request) -> None:
    if not await signed_in(request):
        raise HTTPException(401, "Log in first.")


def _visitor(request: Request, _: Annotated[None, Depends(_require_login)]) -> Iterator[Visitor]:
    try:
        yield visitor_of(request)
    except (InputError, soundfile.LibsndfileError) as error:
        raise HTTPException(404 if request.method == "GET" else 400, str(error)) from error
    except AntiphonError as error:
        raise HTTPException(503, str(error)) from error
    except OSError as error:
        raise HTTPException(507, f"The disk cannot be used: {error.strerror}.") from error


# A route's parameter. The app's errors in that route reach the page as JSON with a `detail`.
SignedIn = Annotated[Visitor, Depends(_visitor)]


def download_headers(file_name: str) -> dict[str, str]:
    return {"content-disposition": f"attachment; filename*=utf-8''{quote(file_name)}", **UNCACHED}
