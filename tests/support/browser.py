"""The real app in a process of its own, and Chromium with a fake microphone."""

import base64
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
from playwright.sync_api import expect, sync_playwright

from speech.library.history import History
from tests.support.needs import missing

ROOT = Path(__file__).parents[2]
LIGHT_MODELS = ("--model", "cascade", "--model", "piper", "--model", "whisper")
# A first run downloads and converts the light models.
PATIENCE_SECONDS = float(os.environ.get("ANTIPHON_TEST_PATIENCE", 120))
INSECURE_HOST = "antiphon.test"  # Chromium finds the app under this name too, but does not trust it
AUDIBLE = 0.02


@dataclass
class RunningApp:
    url: str
    home: Path
    process: subprocess.Popen

    @property
    def history(self):
        return History(self.home / "history")

    def interrupt(self):
        """The app takes this signal as Ctrl-C."""
        self.process.terminate()
        return self.process.wait(30)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running_app(home, *flags, environment=None, program=("app.py",), port=None, models=LIGHT_MODELS):
    """`serve` with the light models as its defaults, on a free loopback port."""
    port = port or free_port()
    command = [sys.executable, *program, "serve", "--port", str(port), *models, *map(str, flags)]
    with tempfile.TemporaryDirectory() as uploads:
        variables = {**os.environ, "ANTIPHON_HOME": str(home), "GRADIO_TEMP_DIR": uploads}
        variables["GRADIO_TRUSTED_ORIGINS"] = f"https://{INSECURE_HOST}"  # its name is answered
        process = subprocess.Popen(command, cwd=ROOT, env=variables | (environment or {}))
        app = RunningApp(
            f"{'https' if '--https' in flags else 'http'}://127.0.0.1:{port}", Path(home), process
        )
        try:
            with httpx.Client(trust_env=False, verify=False, timeout=PATIENCE_SECONDS) as client:
                wait_until(lambda: _answers(app, client))
            yield app
        finally:
            try:
                app.interrupt()
            finally:
                process.kill()


def _answers(app, client):
    assert app.process.poll() is None, "the app exited before it served"
    try:
        return client.get(app.url).is_success
    except httpx.TransportError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


@contextmanager
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None) or missing("needs Chromium on the PATH")
    flags = [
        "--use-fake-device-for-media-stream",
        "--no-proxy-server",
        f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1",
    ]
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=flags) as browser,
    ):
        yield browser


@contextmanager
def open_page(browser, url, tab=None, **options):
    """A new visitor. The block fails if a script throws, or if the page asks another host for anything."""
    options = {"permissions": ["microphone"], "viewport": {"width": 1280, "height": 800}, **options}
    with browser.new_context(**options) as context:
        context.add_init_script(path=Path(__file__).with_name("browser_audio.js"))
        page = context.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error.stack or error.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        if tab:
            page.get_by_role("tab", name=tab).click()
        yield page
    assert not errors, errors
    outside = [address for address in requests if address.startswith("http") and not address.startswith(url)]
    assert not outside, outside


def show(page, tab):
    page.get_by_role("tab", name=tab).click()


def shown(page, label):
    """A control of the tab that is shown. Its label may go on with a hint."""
    return page.get_by_label(re.compile(rf"^\s*{label}")).locator("visible=true").first


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).locator("visible=true")


def choose(page, label, option):
    """Pick from a dropdown of the tab that is shown."""
    dropdown = page.get_by_label(label, exact=True).locator("visible=true")
    dropdown.click()
    page.get_by_role("option", name=option).click()


def say(page, clip, far_side=False):
    """Start to speak a clip into the open microphone or the shared sound, and return at once."""
    samples = base64.b64encode(clip.pcm.astype("<f4").tobytes()).decode()
    page.evaluate("parts => testAudio.say(...parts)", [samples, clip.sample_rate, far_side])


def speaking(page):
    """Whether the last clip is still being spoken."""
    return page.evaluate("testAudio.speaking")


@dataclass
class Playback:
    """What the page's latest audio context has played, and what its microphone gave at the same moments."""

    pcm: np.ndarray
    microphone: np.ndarray
    sample_rate: int


def playback(page):
    samples, sample_rate = page.evaluate("testAudio.recorded()")
    played, microphone = np.frombuffer(base64.b64decode(samples), "<f4").reshape(-1, 2).T
    return Playback(played.copy(), microphone.copy(), sample_rate)


def wait_for_sound(page):
    page.wait_for_function(f"testAudio.peak(0.3) > {AUDIBLE}", polling=50)


def wait_for_silence(page, seconds):
    page.wait_for_function(f"testAudio.peak({seconds}) < {AUDIBLE}", polling=50)


def start_call(page):
    page.get_by_role("button", name="Start talking").click()
    expect(page.get_by_role("button", name="Mute")).to_be_enabled()


def download(page, link):
    """The file behind a link, or in a format of the download control, once that is shown."""
    menu = page.get_by_label("Format", exact=True).locator("visible=true").first
    named = page.get_by_role("link", name=link)
    expect(named.or_(menu).first).to_be_visible()
    if not named.count():
        menu.select_option(link.lower())
        named = menu.locator("xpath=../a")
    with page.expect_download() as started:
        named.click()
    return started.value.path()
