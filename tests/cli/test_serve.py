"""What `serve` asks of the server, and what it tells the user."""

import io
import re
import sys
import threading

import pytest
import segno

from speech.cli import announce, serve
from speech.cli.main import main

LAN = "192.168.1.20"


@pytest.fixture
def served(monkeypatch, capsys):
    """Gives the arguments of the launch, and what was printed."""
    monkeypatch.setattr(announce, "network_addresses", lambda: [LAN])
    monkeypatch.setattr(serve.heap, "claim", lambda: None)
    monkeypatch.setenv("ANTIPHON_OPEN_BROWSER", "0")

    def served(*flags):
        given = {}

        def launch(engine, announce, **arguments):
            given.update(arguments)
            local = f"http{'s' * bool(given['certificate'])}://localhost:7860/"
            announce("https://made-up.gradio.live" if given["share"] else local)

        main(launch, flags or ["serve"])
        return given, capsys.readouterr().err

    return served


def test_by_default_only_this_machine_is_served(served):
    given, printed = served()
    assert (given["host"], given["share"], given["auth"]) == ("127.0.0.1", False, None)
    assert printed == "Antiphon is at http://localhost:7860/ (Ctrl-C stops it)\n"


def test_https_serves_the_network_says_so_and_shows_the_code_of_its_address(served):
    given, printed = served("--https")
    assert given["host"] == "0.0.0.0" and given["certificate"].server.exists()
    assert f"is at https://{LAN}:7860/" in printed and "with your voices and history" in printed
    segno.make_qr(f"https://{LAN}:7860/").terminal(code := io.StringIO(), border=2, compact=True)
    assert code.getvalue() in printed
    assert "needs the login" in served("--https", "--auth", "a:b")[1]
    given, printed = served("--https", "--host", "127.0.0.1")
    assert given["host"] == "127.0.0.1" and "Anyone" not in printed and LAN not in printed


def test_sharing_always_has_a_login(served):
    (first, printed), (second, _) = served("--share"), served("--share")
    assert re.search(r"Log in as (\S+) with the password (\S{16,})", printed).groups() == first["auth"]
    assert first["auth"] != second["auth"] and first["host"] == "127.0.0.1"
    given, printed = served("--share", "--auth", "ada:sesame")
    assert given["auth"] == ("ada", "sesame") and "sesame" not in printed
    given, printed = served("--share", "--https")
    assert not given and "not allowed with" in printed


@pytest.mark.parametrize(
    ("platform", "variables", "opens"),
    [
        ("linux", "DISPLAY", True),
        ("linux", "WAYLAND_DISPLAY", True),
        ("darwin", "", True),
        ("linux", "", False),
        *(("win32", f"DISPLAY {name}", False) for name in ("SSH_CONNECTION", "CI", "SPACE_ID")),
    ],
)
def test_the_browser_opens_only_on_a_desktop(monkeypatch, platform, variables, opens):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", *announce.NOT_A_DESKTOP):
        monkeypatch.delenv(name, raising=False)
    for name in ("ANTIPHON_OPEN_BROWSER", *variables.split()):
        monkeypatch.setenv(name, "1")
    opened = []
    monkeypatch.setattr(announce.webbrowser, "open", opened.append)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.setattr(threading.Thread, "start", threading.Thread.run)
        announce.announce("http://127.0.0.1:7860/", host="127.0.0.1", login=False, public=False, shared=False)
    assert opened == ["http://127.0.0.1:7860/"] * opens
