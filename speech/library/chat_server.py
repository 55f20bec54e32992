"""The chat server that the owner has chosen. Visitors use it, but never see or change it."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from speech.errors import InputError
from speech.models.options import ChatEndpoint
from speech.paths import atomic_path, home

FORMAT = 1
KEY_VARIABLE = "ANTIPHON_CHAT_KEY"


@dataclass(frozen=True)
class Shown:
    """All that may be displayed of the stored server."""

    url: str
    model: str
    options: Mapping[str, Any]
    has_key: bool


def _file() -> Path:
    return home() / "chat-server.json"


def stored() -> ChatEndpoint | None:
    try:
        fields = json.loads(_file().read_bytes())
        if fields["format"] == FORMAT:
            return ChatEndpoint(fields["url"], fields["model"], fields["key"], fields["options"])
        cause = "was written by a newer version of Antiphon"
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        cause = "cannot be read"
    raise InputError(f"{_file().name} in the app's data folder {cause}. Choose the chat server again.")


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
    with atomic_path(_file()) as draft:
        draft.touch(mode=0o600)
        draft.write_text(json.dumps({"format": FORMAT, **fields}, indent=1), encoding="utf-8")


def forget() -> None:
    _file().unlink(missing_ok=True)


def named(url: str | None, model: str | None, options: str | Mapping[str, Any] | None) -> ChatEndpoint | None:
    """The server that flags or arguments name. Options alone are laid over those of the stored one."""
    if bool(url) != bool(model):
        raise InputError("--chat-url and --chat-model go together.")
    if url and model:
        return endpoint(url, model, os.environ.get(KEY_VARIABLE), options or "")
    if not (given := parse_options(options or "")):
        return None
    if not (server := stored()):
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
        raise InputError(
            'The chat options (--chat-options) must be a JSON object, such as {"max_tokens": 200}.'
        )
    return parsed
