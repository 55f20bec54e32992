"""`serve`: the page and the API."""

import os
import threading
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Protocol

from speech.cli.arguments import add_chat_arguments, chat_endpoint
from speech.cli.console import download, warn
from speech.engine import Engine, ModelSettings, Settings
from speech.errors import AntiphonError, InputError
from speech.models import catalogue


class Launch(Protocol):
    def __call__(
        self,
        engine: Engine,
        *,
        host: str | None,
        port: int | None,
        auth: tuple[str, str] | None,
        api_key: str | None,
        public: bool,
    ) -> None: ...


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help="(default: 7860)")
    parser.add_argument("--auth", metavar="USER:PASSWORD", help="ask for this login")
    parser.add_argument(
        "--api-key", metavar="KEY", help="ask API clients for this (default: ANTIPHON_API_KEY)"
    )
    parser.add_argument("--public", action="store_true", help="keep each visitor's voices and history apart")
    group = parser.add_argument_group("models (each flag may be repeated)")
    for flag, value, text in (
        ("--model", "NAME", "make this the default for its job"),
        ("--model-dir", "NAME=FOLDER", "read a model from here"),
        ("--device", "[NAME=]DEVICE", "cpu, cuda, cuda:1 or mps, for one model or all"),
        ("--dtype", "[NAME=]DTYPE", "float32, bfloat16 or float16, for one model or all"),
        ("--quantize", "[NAME=]KIND", "int8, int4 or none (default: only if memory is short)"),
        ("--slots", "[NAME=]COUNT", "streams at once (default: what fits in memory)"),
    ):
        group.add_argument(flag, action="append", default=[], metavar=value, help=text)
    add_chat_arguments(parser)


def run(arguments: Namespace) -> int:
    auth = None
    if arguments.auth is not None:
        user, _, password = arguments.auth.partition(":")
        if not user or not password:
            raise InputError("--auth takes USER:PASSWORD.")
        auth = (user, password)
    if arguments.api_key is not None and not arguments.api_key.strip():
        raise InputError("--api-key is empty.")
    api_key = (arguments.api_key or os.environ.get("ANTIPHON_API_KEY", "")).strip() or None
    with Engine(settings_from(arguments)) as engine:
        listed = [catalogue.find(name).name for name in engine.settings.approved]
        threading.Thread(target=_fetch, args=(engine, listed), daemon=True).start()
        arguments.launch(
            engine,
            host=arguments.host,
            port=arguments.port,
            auth=auth,
            api_key=api_key,
            public=arguments.public,
        )
    return 0


def settings_from(arguments: Namespace) -> Settings:
    flags = [
        _by_model(getattr(arguments, flag)) for flag in ("model_dir", "device", "dtype", "slots", "quantize")
    ]
    folders, _, _, slots, _ = flags
    if None in folders:
        raise InputError("--model-dir takes NAME=FOLDER here, such as personaplex=/data/personaplex.")
    if not all(count.isdecimal() and int(count) > 0 for count in slots.values()):
        raise InputError("--slots takes a whole number from 1 up.")
    defaults = [catalogue.find(name) for name in arguments.model]
    models = {}
    for name in {*catalogue.CATALOGUE, *filter(None, folders)}:
        folder, device, dtype, count, quantize = (flag.get(name, flag.get(None)) for flag in flags)
        models[name] = ModelSettings(
            Path(folder) if folder else None, device, dtype, int(count) if count else None, quantize
        )
    return Settings(models, {entry.job: entry.name for entry in defaults}, chat=chat_endpoint(arguments))


def _by_model(values: list[str]) -> dict[str | None, str]:
    """`NAME=VALUE` by the model's name, and a bare value under None."""
    pairs = (value.partition("=") for value in values)
    return {catalogue.find(left).name if named else None: right or left for left, named, right in pairs}


def _fetch(engine: Engine, models: list[str]) -> None:
    for model in models:
        try:
            download(engine, model, consent=True)
        except AntiphonError as error:
            warn(error)
