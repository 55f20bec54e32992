"""The chat server and the chat model that the owner has chosen. Choosing a model keeps the server."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from speech.errors import InputError
from speech.library.storage import read_json, storage_errors, write_json
from speech.models import catalogue
from speech.models.chat import ChatChoice
from speech.models.options import ChatEndpoint
from speech.paths import home

FORMAT = 1
KEY_VARIABLE = "ANTIPHON_CHAT_KEY"


@dataclass(frozen=True)
class Shown:
    """All that may be displayed of the stored server."""

    url: str
    model: str
    options: Mapping[str, Any]
    has_key: bool


def _server_file() -> Path:
    return home() / "chat-server.json"


def _model_file() -> Path:
    """It exists while a model that the app runs is chosen."""
    return home() / "chat-model.json"


def stored() -> ChatEndpoint | None:
    def build(fields: dict[str, Any]) -> ChatEndpoint:
        return ChatEndpoint(fields["url"], fields["model"].strip(), fields["key"], fields["options"])

    file = _server_file()
    return read_json(file, FORMAT, build, "The saved chat server") if file.exists() else None


def chosen() -> ChatChoice | None:
    if (file := _model_file()).exists():
        return read_json(file, FORMAT, lambda fields: fields["model"].strip(), "The saved chat model") or None
    return stored()


def choose_model(name: str) -> None:
    """An empty name leaves the choice to the app."""
    write_json(_model_file(), FORMAT, {"model": name})


def choose_server() -> None:
    with storage_errors():
        _model_file().unlink(missing_ok=True)


def shown() -> Shown | None:
    return Shown(found.url, found.model, found.options, bool(found.key)) if (found := stored()) else None


def endpoint(
    url: str, model: str = "", key: str | None = None, options: str | Mapping[str, Any] = ""
) -> ChatEndpoint:
    """From what the owner typed. A `key` of None means the stored one, if that is for this very address."""
    typed = ChatEndpoint(url.strip(), model.strip(), (key or "").strip() or None, parse_options(options))
    try:
        old = stored()
    except InputError:  # it is about to be replaced, or not needed
        return typed
    return replace(typed, key=old.key) if key is None and old and old.same_address(typed) else typed


def save(server: ChatEndpoint) -> None:
    if not server.model:
        raise InputError("Choose one of the chat server's models.")
    fields = {"url": server.url, "model": server.model, "key": server.key, "options": dict(server.options)}
    write_json(_server_file(), FORMAT, fields)
    choose_server()


def forget() -> None:
    with storage_errors("The chat server cannot be forgotten"):
        _server_file().unlink(missing_ok=True)


def named(url: str | None, model: str | None, options: str | Mapping[str, Any] | None) -> ChatChoice | None:
    """What flags or arguments name. Options alone are laid over those of the stored server."""
    if url and not model:
        raise InputError("--chat-url and --chat-model go together: name one of the server's models.")
    if url and model:
        return endpoint(url, model, os.environ.get(KEY_VARIABLE), options or "")
    if not (given := parse_options(options or "")):
        return catalogue.find(model, "chat").name if model else None
    if model or not (server := stored()):
        raise InputError("--chat-options are for a chat server: name one with --chat-url and --chat-model.")
    return replace(server, options={**server.options, **given})


def parse_options(options: str | Mapping[str, Any]) -> dict[str, Any]:
    try:
        text = options if isinstance(options, str) else json.dumps(dict(options))
        parsed = json.loads(text) if text.strip() else {}
        json.dumps(parsed, allow_nan=False)  # Python reads NaN, which no server does
    except (ValueError, TypeError):
        parsed = None
    if not isinstance(parsed, dict):
        raise InputError('The chat options must be a JSON object, such as {"max_tokens": 200}.')
    return parsed
