"""What the Talk tab does around a call, and when things go wrong. No model is needed."""

import re
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from speech.audio.clip import Clip
from speech.models.catalogue import CATALOGUE
from tests.support import browser, stand_ins
from tests.support.browser import AUDIBLE, INSECURE_HOST, choose, download, running_app, start_call

pytestmark = pytest.mark.browser
MARKUP = '<img src="x" onerror="throw 1"><b>${1}</b> {{value}}'
TONE = Clip((0.3 * np.sin(np.arange(60 * 8000) / 4)).astype(np.float32), 8000)

# Firefox feeds a microphone only to a context at the device's own rate.
LIKE_FIREFOX = """() => {
  const create = AudioContext.prototype.createMediaStreamSource;
  AudioContext.prototype.createMediaStreamSource = function (stream) {
    if (this.sampleRate === 24000) throw new DOMException("Different sample rates", "NotSupportedError");
    return create.call(this, stream);
  };
}"""

LIKE_A_PHONE = """() => {
  window.awake = 0;
  navigator.audioSession = { type: "auto" };
  navigator.wakeLock.request = async () => (awake++, { release: () => awake-- });
}"""


class GatedHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(403)
        self.send_header("X-Error-Code", "GatedRepo")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_HEAD = do_POST = do_GET


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """An app with no model downloaded, whose hub refuses everything."""
    home = tmp_path_factory.mktemp("home")
    with ThreadingHTTPServer(("127.0.0.1", 0), GatedHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(home / "hub"),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        with running_app(
            home, "--model", "scripted", program=stand_ins.PROGRAM, environment=environment
        ) as app:
            yield app
        hub.shutdown()


def message(page, code):
    return page.locator(f".live-talk .message[data-code={code}]")


@pytest.mark.slow
def test_the_transcript_is_in_time_order_and_markup_stays_text(visit):
    page = visit()
    choose(page, "Persona", "Teacher")
    expect(page.get_by_label("Instructions")).to_have_value(re.compile("teacher"))
    page.get_by_label("Instructions").fill(MARKUP)
    start_call(page)
    expect(message(page, "too_slow")).to_have_text(stand_ins.TOO_SLOW)
    expect(page.locator(".turn p")).to_have_text(["Who are you?", MARKUP])

    expect(page.get_by_text("Microphone on")).to_be_visible()
    page.get_by_role("tab", name="Transcribe").click()
    expect(page.get_by_text("Microphone on")).to_be_hidden()
    page.get_by_role("tab", name="Talk").click()
    assert download(page, "TXT").read_text().endswith(f"user: Who are you?\nagent: {MARKUP}\n")


def test_a_call_by_keyboard_at_phone_width_survives_fast_presses_and_mutes(visit):
    page = visit(viewport={"width": 360, "height": 740})
    for first_screen in (page.get_by_label("Voice", exact=True).first, page.get_by_role("log")):
        expect(first_screen).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Start talking").focus()
    for pause in (0, 0, 50, 0, 150, 0, 0):
        page.keyboard.press("Enter")
        page.wait_for_timeout(pause)
    # A call that got as far as its socket takes one more press to stop, so either state may result.
    settled = page.locator(".live-talk:is([data-state=idle], [data-state=running])")
    if settled.get_attribute("data-state") == "idle":
        page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Mute")).to_be_enabled()
    browser.say(page, TONE)
    browser.wait_for_sound(page)
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    browser.wait_for_silence(page, 0.5)
    assert browser.speaking(page)
    expect(page.get_by_role("button", name="Muted", pressed=True)).to_be_visible()
    expect(page.get_by_role("status").filter(has_text="Muted. You are not heard.")).to_be_visible()
    expect(page.get_by_text("Microphone muted")).to_be_visible()
    page.keyboard.press("Space")
    browser.wait_for_sound(page)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    expect(page.get_by_role("tab", name="History")).to_be_visible()


@pytest.mark.slow
def test_a_blocked_microphone_a_long_persona_and_an_insecure_origin_say_what_to_do(visit, app):
    page = visit(permissions=[])
    page.get_by_role("button", name="Start talking").click()
    expect(message(page, "sound")).to_contain_text("The microphone is blocked. Allow it")

    page.context.grant_permissions(["microphone"])
    page.get_by_label("Instructions").fill("a" * 4001)
    for _ in range(2):
        page.get_by_role("button", name="Start talking").click()
        expect(message(page, "input")).to_contain_text("the limit is 4,000")
    page.get_by_label("Type a turn").fill("Not lost.")
    page.keyboard.press("Enter")
    expect(page.locator(".live-talk[data-state=idle]").get_by_label("Type a turn")).to_have_value("Not lost.")

    page = visit(url=app.url.replace("127.0.0.1", INSECURE_HOST))
    page.get_by_role("button", name="Start talking").click()
    expect(message(page, "sound")).to_contain_text("ssh -L")


@pytest.mark.slow
def test_a_gated_model_asks_for_consent_then_offers_the_cascade(visit):
    page = visit()
    choose(page, "Model", "PersonaPlex")
    page.get_by_role("button", name="Start talking").click()
    expect(message(page, "consent")).to_contain_text("17.1 GB")
    expect(page.get_by_text("Microphone on")).to_be_hidden()
    page.get_by_role("button", name="Download it").click()
    expect(message(page, "gated")).to_contain_text("HF_TOKEN")
    expect(page.get_by_role("link", name="personaplex-7b")).to_be_visible()
    page.get_by_role("button", name="Use the light model instead").click()
    expect(page.get_by_label("Model", exact=True).first).to_have_value(
        re.compile(CATALOGUE["cascade"].title.split()[0])
    )
    assert (
        not page.get_by_text("kept in History").count() and not page.get_by_label("Format").first.is_visible()
    )


@pytest.mark.slow
def test_a_phone_stays_awake_and_audible_and_a_stall_is_said(visit, app):
    page = visit()
    page.evaluate(LIKE_A_PHONE)
    start_call(page)
    page.wait_for_function("awake === 1 && navigator.audioSession.type === 'play-and-record'")
    app.process.send_signal(signal.SIGSTOP)
    try:
        expect(message(page, "stalled")).to_contain_text("not answering")
    finally:
        app.process.send_signal(signal.SIGCONT)
    expect(message(page, "stalled")).to_be_hidden()
    page.get_by_role("button", name="Stop").dblclick(delay=50)
    expect(page.get_by_text("The call has ended.")).to_be_visible()
    assert page.evaluate("awake") == 0


@pytest.mark.slow
def test_stopping_the_app_in_mid_call_tells_the_user_and_keeps_the_recording(visit, app):
    """This ends the module's app, so it comes last."""
    page = visit()
    page.evaluate(LIKE_FIREFOX)
    start_call(page)
    browser.say(page, TONE)
    browser.wait_for_sound(page)
    before = len(app.history.list())
    assert app.interrupt() == 0
    expect(message(page, "dropped")).to_contain_text("Check that it is still running")
    expect(page.get_by_role("button", name="Start talking")).to_be_visible()
    assert len(app.history.list()) == before + 1
    stereo, _ = soundfile.read(app.history.list()[0].audio)
    assert np.abs(stereo).max(axis=0).min() > AUDIBLE
