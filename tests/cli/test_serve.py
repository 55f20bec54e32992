"""What `serve` asks of the server, and what it tells the user."""

import io
import re
import sys
import threading

import pytest
import segno

from speech.cli import announce, serve
from speech.cli.main import main
from speech.engine import Engine, Settings
from speech.errors import ModelError
from speech.events import Progress
from speech.server import login
from speech.server.access import Access
from tests.support.browser import ROOT

LAN = "192.168.1.20"


@pytest.fixture
def served(monkeypatch, capsys):
    """Gives the arguments of the launch, and what was printed."""
    monkeypatch.setattr(announce, "network_addresses", lambda: [LAN])
    monkeypatch.setattr(serve.heap, "claim", lambda: None)
    monkeypatch.setenv("ANTIPHON_OPEN_BROWSER", "0")
    monkeypatch.setattr(serve, "_prepare_models", lambda engine: None)

    def served(*flags):
        given = {}

        def launch(engine, access, announce):
            given.update(vars(access))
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
    assert f"is at https://{LAN}:7860/" in printed and "needs the login" in printed
    segno.make_qr(f"https://{LAN}:7860/").terminal(code := io.StringIO(), border=2, compact=True)
    assert code.getvalue() in printed
    assert "with your voices and history" in served("--https", "--no-login")[1]
    given, printed = served("--https", "--host", "127.0.0.1")
    assert given["host"] == "127.0.0.1" and "Anyone" not in printed and LAN not in printed


@pytest.mark.parametrize("flags", ["--https", "--host 0.0.0.0", "--host [::]", "--host desk.lan --api-key k"])
def test_off_loopback_there_is_a_login_whose_password_is_printed_and_kept(served, flags):
    given, printed = served(*flags.split())
    assert re.search(r"Log in as (\S+) with the password (\S{16,})", printed).groups() == given["auth"]
    assert served(*flags.split())[0]["auth"] == given["auth"]
    assert login.password_path().stat().st_mode & 0o777 == 0o600
    assert ("add --api-key" in printed) == ("--api-key" not in flags)
    assert [served(*flags.split(), flag)[0]["auth"] for flag in ("--no-login", "--public")] == [None, None]


def test_the_docker_image_has_a_login_and_a_space_has_none(served, monkeypatch):
    monkeypatch.setenv(*re.search(r"(GRADIO_SERVER_NAME)=(\S+)", (ROOT / "Dockerfile").read_text()).groups())
    assert served()[0]["auth"]
    monkeypatch.setenv("SPACE_ID", "someone/antiphon")
    assert served()[0]["auth"] is None


def test_the_owner_may_edit_or_empty_the_password_file(served):
    _, first = served("--https")[0]["auth"]
    login.password_path().write_text("\ufeffopen sesame\r\n", "utf-8")
    assert served("--https")[0]["auth"] == ("antiphon", "open sesame")
    login.password_path().write_text("")
    assert served("--https")[0]["auth"][1] not in ("", first, "open sesame")


def test_the_listed_models_are_fetched_and_then_loaded_and_a_failure_is_a_warning(monkeypatch, capsys):
    def download(engine, name, consent):
        raise ModelError(f"No {name}.")

    def preload():
        return engine.run(lambda context: context.emit(Progress("Loading VoxCPM2")))

    with Engine(Settings(approved=("piper", "whisper"))) as engine:
        monkeypatch.setattr(serve, "download", download)
        monkeypatch.setattr(engine, "preload", preload)
        serve._prepare_models(engine)
    assert capsys.readouterr().err == "warning: No piper.\nwarning: No whisper.\nLoading VoxCPM2\n"


def test_sharing_always_has_a_login(served):
    (first, printed), (second, _) = served("--share"), served("--share")
    assert re.search(r"Log in as (\S+) with the password (\S{16,})", printed).groups() == first["auth"]
    assert first["auth"] != second["auth"] and first["host"] == "127.0.0.1"
    given, printed = served("--share", "--auth", "ada:sesame")
    assert given["auth"] == ("ada", "sesame") and "sesame" not in printed
    given, printed = served("--share", "--no-login")
    assert not given and "always has a login" in printed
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
        announce.announce("http://127.0.0.1:7860/", Access("127.0.0.1"), made_up_login=False)
    assert opened == ["http://127.0.0.1:7860/"] * opens
