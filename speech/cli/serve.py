"""`serve`: the page and the API."""

import os
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from speech.cli import arguments as shared
from speech.cli.announce import announce
from speech.cli.console import download, shown, warn
from speech.engine import Engine, ModelSettings, Settings
from speech.errors import AntiphonError, InputError
from speech.models import catalogue
from speech.runtime import heap
from speech.server import login
from speech.server.access import Access
from speech.server.certificate import certificate_for, machine_names

EVERYWHERE = "0.0.0.0"

Launch: TypeAlias = Callable[[Engine, Access, Callable[[str], None]], None]  # the last gets the address


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1, or all with --https)")
    parser.add_argument("--port", type=int, help="(default: 7860)")
    reach = parser.add_mutually_exclusive_group()  # the tunnel brings its own certificate
    reach.add_argument(
        "--https", action="store_true", help="serve your network, as a phone's microphone needs"
    )
    reach.add_argument(
        "--share", action="store_true", help="serve the internet by Gradio's tunnel, with a login"
    )
    access = parser.add_mutually_exclusive_group()
    access.add_argument(
        "--auth", metavar="USER:PASSWORD", help="ask for this login (default: a made-up one, off loopback)"
    )
    access.add_argument(
        "--no-login", action="store_true", help="let anyone who reaches the page use your voices and history"
    )
    parser.add_argument(
        "--api-key", metavar="KEY", help="ask API clients for this (default: ANTIPHON_API_KEY)"
    )
    parser.add_argument("--public", action="store_true", help="keep each visitor's voices and history apart")
    group = parser.add_argument_group("models (each flag may be repeated; without NAME= it is for all)")
    flags = {"model": ("NAME", "make this the default for its job")}
    flags["model_dir"] = ("NAME=FOLDER", "read a model from here")
    flags |= {name: (f"[NAME=]{value}", text) for name, (value, text) in shared.PLACEMENT_FLAGS.items()}
    for name, (value, text) in flags.items():
        group.add_argument(
            f"--{name.replace('_', '-')}", action="append", default=[], metavar=value, help=text
        )
    shared.add_chat_arguments(parser)


def run(arguments: Namespace) -> int:
    if arguments.api_key is not None and not arguments.api_key.strip():
        raise InputError("--api-key is empty.")
    api_key = (arguments.api_key or os.environ.get("ANTIPHON_API_KEY", "")).strip() or None
    settings = settings_from(arguments)
    usual = EVERYWHERE if arguments.https else "127.0.0.1"
    host = arguments.host or os.environ.get("GRADIO_SERVER_NAME") or usual
    public = arguments.public or "SPACE_ID" in os.environ
    auth = _login(arguments, exposed=not (public or login.is_loopback(host)))
    named = [] if host == EVERYWHERE else [host.strip("[]")]
    certificate = certificate_for([*machine_names(), *named]) if arguments.https else None
    access = Access(host, arguments.port, auth, api_key, public, certificate, arguments.share)

    def on_serving(url: str) -> None:
        announce(url, access, made_up_login=not arguments.auth)
        threading.Thread(target=_prepare_models, args=(engine,), daemon=True).start()

    heap.claim()
    with Engine(settings) as engine:
        for name in engine.settings.approved:
            catalogue.find(name)  # a misspelt one stops the start
        arguments.launch(engine, access, on_serving)
    return 0


def _login(arguments: Namespace, *, exposed: bool) -> tuple[str, str] | None:
    """`exposed` says that other machines can reach the owner's voices and history."""
    if arguments.share and arguments.no_login:
        raise InputError("--share always has a login, so it cannot go with --no-login.")
    if arguments.auth is None:
        if arguments.share:  # its address is new each time, and so is its password
            return login.USER, login.new_password()
        return (login.USER, login.kept_password()) if exposed and not arguments.no_login else None
    user, _, password = arguments.auth.partition(":")
    if not user or not password:
        raise InputError("--auth takes USER:PASSWORD.")
    return user, password


def settings_from(arguments: Namespace) -> Settings:
    folders = {name: Path(folder) for name, folder in _by_model(arguments.model_dir).items()}
    if None in folders:
        raise InputError("--model-dir takes NAME=FOLDER here, such as personaplex=/data/personaplex.")
    flags = {flag: _by_model(getattr(arguments, flag)) for flag in shared.PLACEMENT_FLAGS}

    def of(name: str | None) -> ModelSettings:
        words = {flag: values.get(name, values.get(None)) for flag, values in flags.items()}
        return shared.model_settings(words, folders.get(name))

    models = {name: of(name) for name in chain(folders, *flags.values()) if name}
    defaults: dict[str, str] = {spec.job: spec.name for spec in map(catalogue.find, arguments.model)}
    return Settings(models, defaults, chat=shared.chat_endpoint(arguments), common=of(None))


def _by_model(values: list[str]) -> dict[str | None, str]:
    """`NAME=VALUE` by the model's name, and a bare value under None."""
    pairs = (value.partition("=") for value in values)
    return {catalogue.find(left).name if named else None: right or left for left, named, right in pairs}


def _prepare_models(engine: Engine) -> None:
    """Fetch those that the owner has listed, then load the large defaults, before any call begins."""
    for name in engine.settings.approved:
        with _warning():
            download(engine, name, consent=True)
    with _warning():
        for _ in shown(engine.preload()):
            pass


@contextmanager
def _warning() -> Iterator[None]:
    try:
        yield
    except AntiphonError as error:
        warn(error)
