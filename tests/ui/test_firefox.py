"""The main call in Firefox, which Playwright drives only in a build of its own."""

import base64
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.support.browser import AUDIBLE, PATIENCE_SECONDS, wait_until
from tests.support.needs import missing
from tests.ui.test_talk import ASKER, words_in

pytestmark = [pytest.mark.browser, pytest.mark.slow]
TEST_AUDIO = Path(__file__).parents[1] / "support" / "browser_audio.js"
NOTE_ERRORS = """
window.testErrors = [];
addEventListener("error", (event) => testErrors.push(event.message));
Object.defineProperty(AudioContext.prototype, "outputLatency", {
  get: () => testErrors.push("outputLatency was read, which now and then deadlocks Firefox"),
});
addEventListener("unhandledrejection", (event) => testErrors.push(String(event.reason)));
"""


@pytest.fixture
def null_sink(monkeypatch):
    """Without a sound device, Firefox never starts an audio context."""
    program = shutil.which("pulseaudio") or missing("needs PulseAudio")
    with tempfile.TemporaryDirectory() as folder:  # short enough for a socket's path
        socket = Path(folder) / "socket"
        modules = (
            f"module-native-protocol-unix socket={socket} auth-anonymous=1",
            "module-null-sink norewinds=1",
        )
        command = [program, "-n", "--daemonize=no", "--exit-idle-time=-1", *(f"--load={m}" for m in modules)]
        with subprocess.Popen(command, env={"HOME": folder, "XDG_RUNTIME_DIR": folder}) as server:
            try:
                wait_until(socket.exists)
                monkeypatch.setenv("PULSE_SERVER", f"unix:{socket}")
                yield
            finally:
                server.terminate()


@pytest.fixture
def firefox(null_sink, monkeypatch, tmp_path):
    binary, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (binary and driver):
        missing("needs Firefox and geckodriver on the PATH")
    monkeypatch.setenv("SE_OFFLINE", "true")
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    options.add_argument("-headless")
    for name in ("media.navigator.streams.fake", "media.navigator.permission.disabled"):
        options.set_preference(name, True)
    options.set_preference("network.proxy.type", 0)
    options.set_preference("network.dns.disabled", True)  # or it would call Mozilla's services
    # A wake lock makes it ask D-Bus about the battery, and freeze on a machine that has no such bus.
    options.set_preference("dom.screenwakelock.enabled", False)
    options.set_preference("browser.download.folderList", 2)  # the folder below
    options.set_preference("browser.download.dir", str(tmp_path))
    service = webdriver.FirefoxService(driver, log_output=str(tmp_path / "firefox.log"))
    with webdriver.Firefox(options, service) as firefox:
        firefox.command_executor.client_config.timeout = PATIENCE_SECONDS
        yield firefox


def test_a_question_asked_aloud_is_answered_aloud(firefox, app, engine, say, tmp_path):
    def text(selector):
        return " ".join(found.text for found in firefox.find_elements(By.CSS_SELECTOR, selector))

    def button(name):
        return wait_until(lambda: firefox.find_elements(By.XPATH, f"//button[normalize-space()='{name}']"))[0]

    question = say("What is the capital of France?", ASKER)
    firefox.get(app.url)
    start = button("Start talking")
    firefox.execute_script(TEST_AUDIO.read_text() + NOTE_ERRORS)
    try:
        start.click()
        wait_until(button("Mute").is_enabled)
        samples = base64.b64encode(question.pcm.astype("<f4").tobytes()).decode()
        firefox.execute_script("testAudio.say(...arguments)", samples, question.sample_rate)
        wait_until(lambda: "capital of france" in text(".turn.user").lower())
        wait_until(lambda: "Paris" in text(".turn.agent"))
        wait_until(lambda: firefox.execute_script("return testAudio.peak(60)") > AUDIBLE)
        wait_until(lambda: firefox.execute_script("return testAudio.peak(1.5)") < AUDIBLE)
    finally:
        firefox.save_screenshot(tmp_path / "call.png")
    samples, rate = firefox.execute_script("return testAudio.recorded()")
    button("Stop").click()
    wait_until(lambda: "kept in History" in text(".live-talk [data-part=status]"))
    assert "paris" in words_in(engine, np.frombuffer(base64.b64decode(samples), "<f4")[::2].copy(), rate)
    assert app.history.list()[0].kind == "call"
    wait_until(lambda: firefox.find_elements(By.LINK_TEXT, "Download"))[0].click()
    wait_until(lambda: any("Paris" in path.read_text() for path in tmp_path.glob("*.txt")))
    assert not firefox.execute_script("return testErrors") and not text(".live-talk .message.error")
