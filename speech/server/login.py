"""The login that is made up for an app which other machines can reach."""

import secrets
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from speech.library.storage import storage_errors
from speech.paths import atomic_path, home

USER = "antiphon"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def matches(login: tuple[str, str], user: str, password: str) -> bool:
    """A phone's keyboard capitalises the user's name."""
    right_password = secrets.compare_digest(password.encode(), login[1].encode())
    return right_password and user.casefold() == login[0].casefold()


def new_password() -> str:
    return secrets.token_hex(8)


def password_path() -> Path:
    return home() / "password.txt"


def kept_password() -> str:
    """The same at each start. The owner may edit the file, or delete it to get a new password."""
    path = password_path()
    with suppress(UnicodeError), storage_errors("The password cannot be read"):
        if path.exists() and (password := path.read_text("utf-8-sig").strip()):
            return password
    with storage_errors("The password cannot be saved"), atomic_path(path) as draft:
        draft.touch(0o600)
        draft.write_text(f"{(password := new_password())}\n")
    return password
