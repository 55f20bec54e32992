"""Counts what a public visitor sends against their storage, before it reaches the disk."""

import asyncio
import time

from starlette.formparsers import MultiPartException
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from speech.library.quota import QuotaError
from speech.library.visitors import Guest

FREE_BYTES = 2**16  # of a body that is not kept, so that a visitor who is full can still delete
STEP_BYTES = 2**20  # between two checks of a body that states no length
KEPT_SECONDS = 35 * 60  # by when Gradio has deleted an upload
GRADIO_UPLOAD = "/gradio_api/upload"
# The page sends no files to these routes of Gradio's, which would never delete them.
UNSWEPT = ("/gradio_api/process_recording", "/gradio_api/component_server")


async def serve_within_quota(app: ASGIApp, guest: Guest, scope: Scope, receive: Receive, send: Send) -> None:
    headers, path = HTTPConnection(scope).headers, scope["path"].rstrip("/")
    if path.endswith(UNSWEPT) and "multipart" in headers.get("content-type", "").lower():
        return await PlainTextResponse("This route takes no files.", 415)(scope, receive, send)
    kept, length = path.endswith(GRADIO_UPLOAD), headers.get("content-length", "")
    declared, received, allowed = int(length) if length.isdecimal() else 0, 0, 0 if kept else FREE_BYTES

    async def receive_counted() -> Message:
        nonlocal received, allowed
        message = await receive()
        received += len(message.get("body", b""))
        if (size := max(declared, received)) > allowed:
            upload.size, allowed = size, declared or size + STEP_BYTES
            await asyncio.to_thread(guest.check_storage)
        return message

    async def receive_upload() -> Message:
        """Gradio deletes the part that has arrived only after this one kind of error."""
        try:
            message = await receive_counted()
        except QuotaError as error:
            raise MultiPartException(str(error)) from error
        if message["type"] == "http.disconnect":
            raise MultiPartException("The upload was broken off.")
        if not message.get("more_body"):
            upload.size, upload.expires = received, time.monotonic() + KEPT_SECONDS
        return message

    with guest.quota.uploading(guest.identity) as upload:
        try:
            await app(scope, receive_upload if kept else receive_counted, send)
        except QuotaError as error:
            await PlainTextResponse(str(error), 413)(scope, receive, send)
