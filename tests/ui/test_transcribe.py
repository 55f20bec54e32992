import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from speech.audio.encode import AudioWriter
from tests.support import browser
from tests.support.browser import button, choose, download, show

pytestmark = pytest.mark.browser
TEXT = "The meeting starts in the garden. We planted potatoes this year. Then come the budget and the party."
PLAYER = "document.querySelector('.live-transcribe .player')"
# While `cutOff` holds, every new socket fails.
CUT_OFF = """() => {
  const send = WebSocket.prototype.send;
  WebSocket.prototype.send = function (data) { window.cutOff ? this.close() : send.call(this, data); };
  window.cutOff = true;
}"""


def upload(page, path):
    page.locator(".live-transcribe input[type=file]").set_input_files(path)


def test_words_appear_while_the_microphone_is_still_speaking(visit, app, say):
    clip = say(TEXT)
    page = visit("Transcribe", permissions=["microphone", "clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Start listening").click()
    expect(page.get_by_text("Listening with Whisper base")).to_be_visible()
    browser.say(page, clip)
    expect(page.get_by_role("meter")).not_to_have_attribute("aria-valuenow", "-60")
    expect(page.locator(".tentative")).to_have_css("font-style", "italic")
    assert browser.speaking(page)
    expect(page.locator("[data-part=lag]")).to_have_text(re.compile(r"\d\.\d s"))
    with page.expect_response(re.compile("excerpt")) as excerpt:  # the whole recording is not stored yet
        page.locator(".line").first.click()
    assert excerpt.value.ok
    page.wait_for_function("!testAudio.speaking")
    page.get_by_role("button", name="Stop").click()

    text = download(page, "TXT").read_text()
    assert re.search("meeting.*potatoes.*budget.*party", text, re.S | re.I)
    assert " ".join(page.locator(".final").all_inner_texts()).split() == text.split()
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()").split() == text.split()
    assert app.history.list()[0].settings["source"] == "Microphone"


@pytest.mark.slow
def test_captions_lose_no_word_to_a_slow_start_a_drop_a_file_or_a_quick_stop(visit, app, say, tmp_path):
    page = visit("Transcribe")
    earlier = len(app.history.list())

    def speak(text):
        browser.say(page, say(text))
        page.wait_for_function("!testAudio.speaking")

    page.evaluate(CUT_OFF)
    button(page, "Start listening").click()
    expect(page.get_by_text("Microphone on")).to_be_visible()
    speak("The meeting starts in the garden.")
    page.evaluate("window.cutOff = false")
    expect(page.locator(".lines")).to_contain_text("garden")

    page.evaluate("window.cutOff = true, testSocket.close()")
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    speak("We planted potatoes this year.")
    page.evaluate("window.cutOff = false")
    expect(page.locator(".lines")).to_contain_text("potatoes")

    with AudioWriter(tmp_path / "memo.wav", say(TEXT).sample_rate) as writer:
        writer.write(say("Good morning.").pcm)
    upload(page, tmp_path / "memo.wav")
    expect(button(page, "Stop and go on")).to_be_visible()
    speak("Then comes the party.")
    button(page, "Stop and go on").click()
    expect(page.locator(".lines")).to_contain_text("morning")
    expect(page.get_by_text("Done.")).to_be_visible()
    _, captions, *others = app.history.list()
    assert (len(others), captions.state) == (earlier, "complete")
    assert re.findall("meeting|garden|potatoes|party", captions.text.lower()) == [
        "meeting",
        "garden",
        "potatoes",
        "party",
    ]


def test_a_file_is_transcribed_exported_and_heard_line_by_line(visit, app, say, tmp_path):
    clip, path = say(TEXT), tmp_path / "<b>memo.opus"
    with AudioWriter(path, clip.sample_rate) as writer:
        writer.write(clip.pcm)
    page = visit("Transcribe")
    choose(page, "Language", "English")
    upload(page, path)

    transcript = json.loads(download(page, "JSON").read_text())
    assert re.search("meeting.*potatoes.*budget.*party", transcript["text"], re.I)
    page.locator("[data-part=speed]").select_option("2")
    expect(page.locator(".final")).to_have_text([line["text"] for line in transcript["lines"]])
    assert download(page, "SRT").read_text().startswith("1\n00:00:0")
    assert download(page, "VTT").read_text().startswith("WEBVTT")
    assert app.history.list()[0].settings["language"] == "en"

    page.locator(".editable .line").first.focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.wait_for_function(f"{PLAYER}.ended")
    assert page.evaluate(f"{PLAYER}.played.start(0)") == pytest.approx(
        transcript["lines"][1]["start"], abs=0.2
    )
    expect(page.locator(".line.playing .final")).to_have_text(transcript["lines"][-1]["text"])
    expect(page.locator(".live-transcribe .message")).to_have_count(0)


@pytest.mark.slow
def test_a_long_file_shows_progress_and_keeps_its_words_when_cancelled(visit, say, tmp_path):
    clip, path = say(TEXT), tmp_path / "long.wav"
    with AudioWriter(path, clip.sample_rate) as writer:
        writer.write(np.tile(clip.pcm, 60))
    page = visit("Transcribe")
    upload(page, path)
    expect(page.locator(".live-transcribe progress")).to_have_attribute("value", re.compile(r"0\.\d+"))
    page.get_by_role("button", name="Cancel").dblclick(delay=100)
    assert 1 <= download(page, "TXT").read_text().lower().count("meeting") < 60
    expect(page.locator(".live-transcribe [data-part=status]")).to_contain_text("Stopped")
    expect(page.get_by_text("Microphone on")).to_be_hidden()
    show(page, "History")
    expect(page.locator(".entries label").first).to_contain_text(re.compile("ended early.*long"))


@pytest.mark.slow
def test_a_document_is_refused_and_only_the_models_own_controls_show(visit, tmp_path):
    (tmp_path / "notes.mp3").write_text("These are only notes.")
    page = visit("Transcribe")
    upload(page, tmp_path / "notes.mp3")
    expect(page.locator(".live-transcribe .message")).to_contain_text("'notes.mp3' is not an audio")
    button(page, re.compile("^More")).click()
    expect(page.get_by_label("Delay")).to_be_hidden()
    expect(page.get_by_label("Vocabulary")).to_be_visible()
    page.get_by_text(re.compile(r"On this machine: about \d+ min")).click()
    expect(page.locator(".costs dt", has_text="turbo")).to_be_visible()
    choose(page, "Model", "Voxtral")
    expect(page.locator(".costs summary")).to_have_text("What each model costs on this machine")
    expect(page.get_by_label("Delay")).to_have_value("480 ms")
    expect(page.get_by_label("Language")).to_be_hidden()
