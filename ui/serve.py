"""The server behind the page: its routes, and running it until Ctrl-C."""

import os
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
from speech.server.certificate import AUTHORITY_PATH, Certificate
from speech.server.guard import Guard
from speech.server.page.routes import PREFIX
from speech.server.scratch import own_temporary_folders
from ui import page
from ui.context import App
from ui.gradio_hooks import adjust_server
from ui.theme import THEME

WAKE_SECONDS = 0.2  # a signal that lands on another thread does not end the main one's sleep


@contextmanager
def serving(
    engine: Engine,
    *,
    host: str | None,
    port: int | None,
    auth: tuple[str, str] | None,
    guests: Guests | None,
    api_key: str | None = None,
    certificate: Certificate | None = None,
    share: bool = False,
) -> Iterator[tuple[str, App]]:
    """The page's address, while a thread serves it. With `guests` it is public."""
    if share and not auth:
        raise InputError("A shared app needs a login.")
    blocks, app = page.build(engine, public=guests is not None, login=bool(auth))
    scripts = Mount(f"{PREFIX}/js", _Scripts(directory=ASSETS / "js"))
    key_and_chain = str(certificate.server) if certificate else None
    try:
        _, url, shared_url = blocks.launch(
            server_name=host,
            server_port=port,
            auth=partial(login.matches, auth) if auth else None,
            auth_message="The terminal that runs Antiphon shows the login, unless its owner chose one.",
            share=share,  # never None, with which Gradio's own variables could open a tunnel
            ssl_certfile=key_and_chain,
            ssl_keyfile=key_and_chain,
            ssl_verify=False,  # of Gradio's first request, to itself
            app_kwargs={
                "routes": [
                    scripts,
                    # Gradio gives up unless this is answered in 3 s, and rendering the page may take longer.
                    Route("/", lambda request: Response(), methods=["HEAD"]),
                    *([_authority_route(certificate)] if certificate else []),
                    *app.router.routes,
                    *api.routes(engine, api_key, login=bool(auth)),
                ],
                "middleware": [Middleware(Guard, guests, host=host, login=bool(auth))],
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
        if share and not shared_url:
            raise AntiphonError(
                "Gradio's tunnel could not be opened. On your own network, --https needs none."
            )
        yield shared_url or url, app
    finally:
        blocks.close(verbose=False)


def launch(
    engine: Engine,
    *,
    host: str | None = None,
    port: int | None = None,
    auth: tuple[str, str] | None = None,
    api_key: str | None = None,
    public: bool = False,
    certificate: Certificate | None = None,
    share: bool = False,
    announce: Callable[[str], None] = print,
) -> None:
    """Serve the page until Ctrl-C. A Space is always public, and sets its own host and port."""
    asked_to_stop = _catch_signals()
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        stack.enter_context(own_temporary_folders())
        guests = stack.enter_context(closing(Guests())) if public or "SPACE_ID" in os.environ else None
        if not guests:
            threading.Thread(target=owner().history.recover, daemon=True).start()
        url, _ = stack.enter_context(
            serving(
                engine,
                host=host,
                port=port,
                auth=auth,
                guests=guests,
                api_key=api_key,
                certificate=certificate,
                share=share,
            )
        )
        announce(url)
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
