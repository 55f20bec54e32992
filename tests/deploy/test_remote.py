"""The page from elsewhere: over HTTPS, through a stand-in for Gradio's tunnel, and from Colab."""

import json
import re
import ssl
import subprocess
import sys
import zipfile
from unittest.mock import Mock

import httpx
import pytest
import soundfile
from gradio import networking, tunneling
from playwright.sync_api import Error as BrowserError
from playwright.sync_api import expect

from speech.errors import AntiphonError
from speech.library.reference import prepare_reference
from speech.library.voices import VoiceLibrary
from speech.server.access import Access
from speech.server.certificate import AUTHORITY_PATH
from tests.deploy.conftest import copy_files, project_files
from tests.library.samples import PASSAGE
from tests.support.browser import (
    INSECURE_HOST,
    PATIENCE_SECONDS,
    ROOT,
    download,
    free_port,
    open_page,
    running_app,
    show,
    start_call,
    wait_for_sound,
)
from tests.support.browser import say as speak_into
from tests.support.history import add_call
from tests.ui.test_voices import card
from ui.serve import serving

PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
KEEP_ALIVE_SECONDS = 5  # after which uvicorn closes an idle connection
TUNNEL = "https://stand-in.invalid"


@pytest.fixture(scope="module")
def secure_app(tmp_path_factory):
    with running_app(
        tmp_path_factory.mktemp("home"), "--https", "--host", "127.0.0.1", "--auth", "ada:pw"
    ) as app:
        yield app


def log_in(page):
    page.get_by_label("username").fill("ada")
    page.get_by_label("password").fill("pw")
    page.get_by_role("button", name="Login").click()


@pytest.mark.slow
def test_a_client_that_trusts_the_authority_accepts_the_server(secure_app):
    authority = secure_app.home / "https" / "authority.crt"
    context = ssl.create_default_context(cafile=authority)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with httpx.Client(verify=context, trust_env=False) as http:
        assert http.get(secure_app.url + AUTHORITY_PATH).content == authority.read_bytes()


@pytest.mark.slow
@pytest.mark.browser
@pytest.mark.parametrize("device", [{}, PHONE], ids=["computer", "phone"])
def test_a_whole_call_over_https_between_logging_in_and_out(browser, secure_app, say, device, tmp_path):
    url = secure_app.url.replace("127.0.0.1", INSECURE_HOST)  # over HTTP, this name gets no microphone
    question = say("What is the capital of France?", "en_US-john-medium")
    with open_page(browser, url, ignore_https_errors=True, **device) as page:
        log_in(page)
        start_call(page)
        speak_into(page, question)
        expect(page.locator(".turn.user").first).to_contain_text("capital of France", ignore_case=True)
        wait_for_sound(page)
        expect(page.locator(".turn.agent").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        page.screenshot(path=tmp_path / "call.png")
        page.get_by_role("button", name="Stop").click()
        assert re.match(r"user: .*France.*\nagent: \w", download(page, "TXT").read_text(), re.I)
        page.get_by_role("link", name="Log out").click()
        expect(page.get_by_role("button", name="Login")).to_be_visible()


@pytest.mark.slow
@pytest.mark.browser
def test_past_the_certificates_warning_a_download_works_on_a_new_connection(browser, secure_app, say):
    add_call(secure_app.history, "Ahoy")
    VoiceLibrary(secure_app.home / "voices").add("Ada", prepare_reference(say(PASSAGE)).clip, PASSAGE)

    def file_behind(name):
        expect(page.get_by_role("link", name=name)).to_be_visible()
        page.wait_for_timeout((KEEP_ALIVE_SECONDS + 1) * 1000)
        return download(page, name)

    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        with pytest.raises(BrowserError, match="ERR_CERT_AUTHORITY_INVALID"):
            page.goto(secure_app.url)
        page.locator("#details-button").click()
        page.locator("#proceed-link").click()
        log_in(page)
        show(page, "History")
        expect(page.get_by_role("radio", name="Ahoy")).to_be_checked()
        # The page's polling would keep a connection open.
        page.route(re.compile(r"/login_check|/history\?"), lambda route: route.abort())
        assert "Ahoy" in file_behind("Download").read_text()
        show(page, "Voices")
        card(page, "Ada").click()
        assert zipfile.is_zipfile(file_behind("Export"))


def test_no_tunnel_is_opened_without_a_login_and_a_failed_one_is_an_error(engine, monkeypatch):
    asked = []

    def refuse(**arguments):
        asked.append(arguments["local_port"])
        raise RuntimeError("no relay")

    monkeypatch.setattr(networking, "setup_tunnel", refuse)
    port = free_port()
    for auth, cause in ((None, "needs a login"), (("a", "b"), "tunnel could not be opened")):
        shared = serving(engine, Access("127.0.0.1", port, auth, share=True))
        with pytest.raises(AntiphonError, match=cause), shared:
            pass
    assert asked == [port]


def stand_in_tunnel(folder):
    """The variables with which Gradio runs a script of ours as its client, and asks no server."""
    client = folder / "gradio" / "frpc" / tunneling.BINARY_FILENAME
    assert tunneling.BINARY_FOLDER.parts[-2:] == client.parent.parts[-2:]
    client.parent.mkdir(parents=True)
    client.write_text(f"#!/bin/sh\necho 'start proxy success: {TUNNEL}'\nexec sleep 600\n")
    client.chmod(0o755)
    return {"HF_HOME": str(folder), "HF_HUB_OFFLINE": "1", "GRADIO_SHARE_SERVER_ADDRESS": "127.0.0.1:0"}


@pytest.mark.slow
def test_the_notebook_uses_the_python_api_and_serves_the_page_only_when_asked(tmp_path, monkeypatch):
    source, port = tmp_path / "source", free_port()
    copy_files([name for name in project_files() if not name.startswith("tests/")], source)
    for words in ("init", "add .", "-c user.name=a -c user.email=a@a -c commit.gpgsign=false commit -m All"):
        subprocess.run(["git", *words.split()], cwd=source, check=True, capture_output=True)
    monkeypatch.setitem(sys.modules, "IPython.display", display := Mock())
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "notebooks/colab.ipynb").read_text())["cells"]
    assert "free tier forbids" in "".join(cells[0]["source"])
    form, clone, install, *examples, serve = (
        "".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"
    )
    shown, statuses = [], []

    def note(line, **_):
        """Logs in as soon as the cell says how, and then stops the cell."""
        shown.append(line)
        if login := re.match(r"Log in as (\S+) with the password (\S+)", line):
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http:
                statuses.extend(http.get(path).status_code for path in ("/config", "/v1/models"))
                http.post("/login", data={"username": login[1], "password": login[2]})
                statuses.extend(http.get(path).status_code for path in ("/config", "/v1/models"))
            raise KeyboardInterrupt

    names = {"print": note}
    exec(form, names)
    with pytest.raises(ValueError, match="Fill in REPOSITORY"):
        exec(clone, names)
    names |= {"REPOSITORY": source.as_uri(), "FLAGS": f"--port {port}"}
    exec(clone, names)
    run = names["run"]
    names["run"] = lambda *command: "pip" in command or run(*command)  # this environment has the libraries
    for cell in (install, *examples, serve):
        exec(cell, names)
    subtitles, answer = shown[-2:]
    assert "capital of France" in subtitles and re.search("Paris|France", answer) and not statuses
    assert [soundfile.info(call.args[0]).duration > 1 for call in display.Audio.call_args_list] == [
        True,
        True,
    ]

    for name, value in stand_in_tunnel(tmp_path / "hub").items():
        monkeypatch.setenv(name, value)
    names["SERVE_PAGE"] = True
    with pytest.raises(KeyboardInterrupt):
        exec(serve, names)
    assert "personaplex" in "".join(shown) and f"Antiphon is at {TUNNEL}" in "".join(shown)
    assert statuses == [401, 401, 200, 200]
