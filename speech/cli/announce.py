"""Saying where the page is and who can reach it, and opening it on a desktop."""

import os
import sys
import threading
import webbrowser
from urllib.parse import urlsplit

import segno

from speech.server.access import Access
from speech.server.certificate import AUTHORITY_PATH, network_addresses
from speech.server.login import is_loopback

NOT_A_DESKTOP = ("SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY", "CI", "SPACE_ID")


def announce(url: str, access: Access, made_up_login: bool) -> None:
    """`url` is the tunnel's if the app is shared, and else the one that this machine uses."""
    parts, shared = urlsplit(url), access.share
    addresses = (
        [url] if shared else [f"{parts.scheme}://{name}:{parts.port}/" for name in _outside(access.host)]
    )
    first, *others = addresses or [url]
    lines = [f"Antiphon is at {first} (Ctrl-C stops it)", *(f"  and at {other}" for other in others)]
    if addresses:
        lines.append(_reach("on the internet" if shared else "on this machine's networks", access))
    if parts.scheme == "https" and not shared:
        lines.append(
            "A browser will warn that it does not know the certificate. Go on, or install "
            f"{first.rstrip('/')}{AUTHORITY_PATH} on the device, which an iPhone may need."
        )
    elif addresses and not shared and "SPACE_ID" not in os.environ:
        lines.append("Other devices can use their microphone only over HTTPS: add --https.")
    print(*lines, sep="\n", file=sys.stderr, flush=True)
    if parts.scheme == "https":
        segno.make_qr(first).terminal(sys.stderr, border=2, compact=sys.stderr.encoding.lower() == "utf-8")
        sys.stderr.flush()
    if access.auth and made_up_login:
        print("Log in as {} with the password {}".format(*access.auth), file=sys.stderr, flush=True)
    if access.auth and not access.api_key:
        print("To let programs use the API, add --api-key KEY.", file=sys.stderr, flush=True)
    if wants_browser():
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # some browsers block


def wants_browser() -> bool:
    """`./run` asks for it, and so does a terminal."""
    asked = os.environ.get("ANTIPHON_OPEN_BROWSER", "1" if sys.stderr.isatty() else "0") == "1"
    display = sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return asked and display and not any(map(os.environ.get, NOT_A_DESKTOP))


def _outside(host: str) -> list[str]:
    """The names under which other machines find a server that listens on `host`."""
    if host == "0.0.0.0":
        return network_addresses()
    return [] if is_loopback(host) else [host]


def _reach(where: str, access: Access) -> str:
    if access.auth:
        return f"Anyone {where} can reach it, and needs the login to use it."
    if access.public:
        return f"Anyone {where} can use it, each with voices and history of their own."
    return f"Anyone {where} can use it, with your voices and history."
