"""The server behind the page: its routes, and running it until Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from starlette.middleware import Middleware
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from assets import ASSETS
from speech.audio.decode import MAX_BYTES
from speech.engine import Engine
from speech.errors import AntiphonError, InputError
from speech.library.visitors import Guests, owner
from speech.server import api, login
from speech.server.access import Access
from speech.server.certificate import AUTHORITY_PATH, Certificate
from speech.server.guard import Guard
from speech.server.page import page_routes
from speech.server.page.routes import PREFIX
from speech.server.scratch import own_temporary_folders
from ui import page
from ui.gradio_hooks import adjust_server
from ui.theme import THEME

WAKE_SECONDS = 0.2  # a signal that lands on another thread does not end the main one's sleep


@contextmanager
def serving(engine: Engine, access: Access, guests: Guests | None = None) -> Iterator[str]:
    """The page's address, while a thread serves it. A public app has `guests`."""
    auth, certificate, public = access.auth, access.certificate, guests is not None
    if access.share and not auth:
        raise InputError("A shared app needs a login.")
    blocks = page.build(engine, public=public, login=bool(auth))
    scripts = Mount(f"{PREFIX}/js", _Scripts(directory=ASSETS / "js"))
    key_and_chain = str(certificate.server) if certificate else None
    try:
        _, url, shared_url = blocks.launch(
            server_name=access.host,
            server_port=access.port,
            auth=partial(login.matches, auth) if auth else None,
            auth_message="The terminal that runs Antiphon shows the login, unless its owner chose one.",
            share=access.share,  # never None, with which Gradio's own variables could open a tunnel
            ssl_certfile=key_and_chain,
            ssl_keyfile=key_and_chain,
            ssl_verify=False,  # of Gradio's first request, to itself
            app_kwargs={
                "routes": [
                    scripts,
                    # Gradio gives up unless this is answered in 3 s, and rendering the page may take longer.
                    Route("/", lambda request: Response(), methods=["HEAD"]),
                    *([_authority_route(certificate)] if certificate else []),
                    *page_routes(engine, public=public),
                    *api.routes(engine, access.api_key, login=bool(auth)),
                ],
                "middleware": [Middleware(Guard, guests, host=access.host, login=bool(auth))],
            },
            max_file_size=MAX_BYTES,
            theme=THEME,
            css_paths=sorted((ASSETS / "css").glob("*.css")),
            favicon_path=ASSETS / "icon.svg",
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,  # its proxy does not pass WebSockets on
            prevent_thread_lock=True,
            quiet=True,
        )
    except (OSError, OverflowError) as error:
        raise InputError("Cannot listen there: the port may be in use. Check --port and --host.") from error
    adjust_server(blocks)
    try:
        if access.share and not shared_url:
            raise AntiphonError(
                "Gradio's tunnel could not be opened. On your own network, --https needs none."
            )
        yield shared_url or url
    finally:
        blocks.close(verbose=False)


def launch(engine: Engine, access: Access, announce: Callable[[str], None]) -> None:
    """Serve the page until Ctrl-C."""
    asked_to_stop = _catch_signals()
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        stack.enter_context(own_temporary_folders())
        guests = stack.enter_context(closing(Guests())) if access.public else None
        if not guests:
            threading.Thread(target=owner().history.recover, daemon=True).start()
        announce(stack.enter_context(serving(engine, access, guests)))
        while not asked_to_stop():
            time.sleep(WAKE_SECONDS)
            if guests:
                guests.sweep()


def _authority_route(certificate: Certificate) -> Route:
    """With this type, a phone offers to install it. It is no secret: every handshake sends it."""
    media_type = "application/x-x509-ca-cert"
    return Route(AUTHORITY_PATH, lambda request: FileResponse(certificate.authority, media_type=media_type))


def _catch_signals() -> Callable[[], bool]:
    """Only notes the first Ctrl-C or SIGTERM, since a library may swallow an exception. A second raises."""
    caught: list[int] = []

    def note(number: int, frame: object) -> None:
        caught.append(number)
        signal.signal(number, signal.default_int_handler)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, note)
    # A closed terminal may send this twice. Under `nohup` it stays ignored, and Windows has none.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda number, frame: caught.append(number))
    return lambda: bool(caught)


class _Scripts(StaticFiles):
    """Browsers ask each time whether these have changed, so that an update never mixes old with new."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["cache-control"] = "no-cache"
        return response
