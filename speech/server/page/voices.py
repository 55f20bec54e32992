"""The routes to a saved voice's files. Its name is a query parameter, since it may hold any character."""

import re
import tempfile
from pathlib import Path
from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from speech.server.page.routes import SignedIn, download_headers
from speech.server.page.tickets import PREFIX

router = APIRouter(prefix=PREFIX + "/voices")


def voice_url(route: str, name: str) -> str:
    """Relative to the page, so that it holds behind a proxy."""
    return f".{PREFIX}/voices/{route}?name={quote(name, safe='')}"


@router.get("/clip")
def clip(visitor: SignedIn, name: str) -> Response:
    return FileResponse(visitor.voices.get(name).clip_path, headers=download_headers(f"{_stem(name)}.wav"))


@router.get("/export")
def export(visitor: SignedIn, name: str) -> Response:
    with tempfile.TemporaryDirectory() as folder:
        visitor.voices.export(name, path := Path(folder) / "voice.zip")
        headers = download_headers(f"{_stem(name)}.voice.zip")
        return Response(path.read_bytes(), media_type="application/zip", headers=headers)


def _stem(name: str) -> str:
    return re.sub(r"\W+", "-", name)[:40].strip("-") or "saved"
