"""Calls with real models."""

import re

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from speech.audio.clip import Clip
from speech.events import Words
from tests.support import browser, jobs
from tests.support.browser import AUDIBLE, choose, download, start_call

pytestmark = pytest.mark.browser
ASKER = "en_US-john-medium"


def words_in(engine, pcm, sample_rate):
    events = jobs.transcribe(engine, source=Clip(pcm, sample_rate))
    text = "".join(word.text for event in events if isinstance(event, Words) for word in event.final)
    return set(re.findall(r"\w+", text.lower()))


def more(page):
    page.locator("#tab-talk .settings").get_by_role("button", name="More").click()


def start_greedy_call(page):
    more(page)
    page.get_by_label("number input for Text temperature").fill("0")
    start_call(page)


def test_a_question_asked_aloud_is_answered_aloud(visit, app, engine, say):
    question = say("What is the capital of France?", ASKER)
    page = visit()
    start_greedy_call(page)
    expect(page.locator("[data-part=model]")).to_contain_text("Whisper")
    browser.say(page, question)
    expect(page.locator(".turn.user").first).to_contain_text("capital of France", ignore_case=True)
    expect(page.locator(".turn.agent").first).to_contain_text("Paris")
    browser.wait_for_silence(page, 1)
    expect(page.locator("[data-part=delay]")).to_have_text(re.compile(r"\d+ ms"))
    played = browser.playback(page)
    browser.say(page, say("Thank you and goodbye.", ASKER))
    page.wait_for_function("!testAudio.speaking")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".turn.user").last).to_contain_text("bye")

    assert re.match(r"user: .*France.*\nagent: .*Paris", download(page, "TXT").read_text(), re.I)
    assert "paris" in words_in(engine, played.pcm, played.sample_rate)
    stereo, rate = soundfile.read(download(page, "WAV"), dtype="float32")
    assert "what" in words_in(engine, stereo[:, 0].copy(), rate)
    user_starts, agent_starts = np.argmax(np.abs(stereo) > AUDIBLE, axis=0) / rate
    assert agent_starts > user_starts + question.duration / 2
    entry = app.history.list()[0]
    assert (entry.kind, entry.request["model"]) == ("call", "cascade")


@pytest.mark.slow
def test_speaking_over_the_reply_stops_it(visit, say):
    request = say("Tell me a long story about a dragon.", ASKER)
    objection = say(
        "Wait, stop, I have changed my mind and would rather hear about the weather today.", ASKER
    )
    page = visit()
    page.get_by_label("Instructions").fill("You are a storyteller. You tell long stories, in many sentences.")
    start_greedy_call(page)
    browser.say(page, request)
    browser.wait_for_sound(page)
    browser.say(page, objection)
    expect(page.locator(".turn.user").last).to_contain_text("weather")

    played = browser.playback(page)
    reply_starts = np.argmax(np.abs(played.pcm) > AUDIBLE)
    objection_ends = np.flatnonzero(np.abs(played.microphone) > AUDIBLE)[-1]
    last_seconds = played.pcm[objection_ends - 2 * played.sample_rate : objection_ends]
    assert reply_starts < objection_ends - 3 * played.sample_rate
    assert np.abs(last_seconds).max() < AUDIBLE
    assert not page.locator(".turn.agent p").first.inner_text().endswith("."), "the reply ended by itself"


@pytest.mark.slow
def test_personaplex_runs_through_the_same_tab_and_hears_an_example(visit, app, say):
    greeting = say("Good morning, how are you?", ASKER)
    page = visit()
    choose(page, "Model", "PersonaPlex")
    expect(page.locator(".room")).to_contain_text(re.compile(r"take \d+% of the prompt's room"))
    page.get_by_role("button", name="Hear this voice").click()
    page.wait_for_function("document.querySelector('.call_setup audio').currentTime > 0")
    more(page)
    expect(page.get_by_text("Audio temperature")).to_be_visible()
    expect(page.get_by_text("Speaks with")).to_be_hidden()
    for label in ("Push to talk", "Talk in", "number input for Patience"):
        expect(page.get_by_label(label)).to_be_hidden()
    expect(page.get_by_label("Chat model")).to_be_hidden()
    page.get_by_label("Seed").first.fill("7")
    page.get_by_label("number input for Text top-k").fill("2.5")
    page.get_by_role("button", name="Why is the sky blue?").click()
    expect(page.locator("[data-part=model]")).to_contain_text("PersonaPlex")
    expect(page.locator(".turn.user").first).to_contain_text("sky")
    page.get_by_role("button", name="Use microphone").click()
    expect(page.get_by_text("Microphone on")).to_be_visible()
    browser.say(page, greeting)
    expect(page.locator(".turn.user", has_text="morning")).to_be_attached()
    expect(page.locator(".turn.agent p").first).not_to_be_empty()
    assert np.abs(browser.playback(page).pcm).max() > 0
    page.get_by_role("button", name="Stop").click()

    transcript = download(page, "TXT").read_text(encoding="utf-8")
    assert {line.partition(":")[0] for line in transcript.splitlines()} >= {"user", "agent"}
    assert app.history.list()[0].settings["seed"] == 7
    assert app.history.list()[0].settings["text_top_k"] in (2, 3)
