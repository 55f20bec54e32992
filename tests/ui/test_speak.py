import shutil

import av
import pytest
from playwright.sync_api import expect

from speech.audio.pcm import level_db
from speech.library.voices import VoiceLibrary
from tests.support.browser import button, choose, playback, shown, wait_for_sound

pytestmark = pytest.mark.browser

CHAPTER = "The harbour lay quiet under the first light, and not one boat had left it yet. " * 400


@pytest.fixture(scope="module", autouse=True)
def voices(app, say):
    voices = VoiceLibrary(app.home / "voices")
    voices.add("<b>Ada", say(CHAPTER[:78]), CHAPTER[:78])
    yield voices
    shutil.rmtree(voices.folder)


def speak(page, text):
    page.get_by_placeholder("Type or paste").fill(text)
    button(page, "Speak").click()


def test_piper_previews_plays_remakes_compares_and_downloads(visit, app):
    page = visit("Speak")
    speak(page, "🎉")
    expect(page.locator(".live-speech")).to_contain_text("nothing to speak")
    page.get_by_placeholder("Type or paste").fill("It costs $5. Come **in**.")
    button(page, "Preview").click()
    expect(page.locator(".preview li")).to_have_text(["It costs five dollars.", "Come in."])

    button(page, "Speak").click()
    wait_for_sound(page)
    page.get_by_text("Remake one sentence").click()
    choose(page, "Sentence", "2. Come in.")
    expect(shown(page, "Wording")).to_have_value("Come in.")
    shown(page, "Wording").fill("Please come in.")
    button(page, "Remake it").click()
    expect(shown(page, "Sentence")).to_have_value("2. Please come in.")

    page.get_by_text("Compare models").click()
    button(page, "Speak with VoxCPM2").click()
    expect(page.get_by_text("Save this voice")).to_be_visible()
    expect(page.locator(".comparison audio[src]")).to_have_count(2)

    with page.expect_download() as download:
        page.get_by_role("link", name="MP3").click()
    assert download.value.suggested_filename == "It-costs-5-Come-in.mp3"
    with av.open(download.value.path()) as file:
        assert file.format.name == "mp3"

    players = page.locator(".comparison audio")
    for player in players.all():
        player.evaluate("(audio) => Object.assign(audio, { loop: true }).play()")
    assert players.evaluate_all("(all) => all.map((audio) => audio.paused)") == [True, False]

    speak(page, "And " * 200)  # one long sentence
    button(page, "Stop").click()
    expect(page.locator(".live-speech")).to_contain_text("Stopped.")
    expect(page.locator(f'a[href*="{download.value.url.split("/")[-3]}"]')).to_be_hidden()
    assert players.evaluate_all("(all) => all.every((audio) => audio.paused)")


def test_the_controls_follow_the_model_and_a_renamed_voice_still_remakes(visit, app, voices):
    page = visit("Speak")
    choose(page, "Voice", "<b>Ada (approximate voice match)")
    expect(page.get_by_text("An approximate voice match").locator("visible=true")).to_be_visible()
    expect(shown(page, "Style")).to_be_hidden()
    page.get_by_placeholder("Type or paste").fill("Hello.")
    button(page, "Speak").dblclick()
    page.get_by_text("Remake one sentence").click()
    voices.edit("<b>Ada", new_name="Grace")
    shown(page, "Wording").fill("Goodbye.")
    button(page, "Remake it").click()
    expect(shown(page, "Sentence")).to_have_value("1. Goodbye.")
    assert [entry.request["voice"] for entry in app.history.list() if entry.text == "Hello."] == [
        "Grace",
        "<b>Ada",
    ]

    choose(page, "Model", "VoxCPM2")
    expect(shown(page, "Style")).to_be_visible()
    expect(page.get_by_text("Cloned from the saved clip")).to_be_visible()
    expect(shown(page, "Voice")).to_have_value("Grace (saved)")


def test_the_keyboard_passes_through_the_dropdowns_and_leaves_none_open(visit):
    page = visit("Speak")
    button(page, "Open a file").focus()
    for label in ("Model", "Voice"):
        page.keyboard.press("Tab")
        expect(page.get_by_label(label, exact=True).locator("visible=true")).to_be_focused()
        expect(page.get_by_role("listbox")).to_have_count(1)
    page.keyboard.press("Tab")
    expect(shown(page, "number input for Speed")).to_be_focused()
    expect(page.get_by_role("listbox")).to_have_count(0)


@pytest.mark.parametrize(
    "model", ["Piper (light)", "VoxCPM2", pytest.param("CosyVoice3", marks=pytest.mark.slow)]
)
def test_audio_is_heard_before_generation_ends(visit, app, model):
    page = visit("Speak")
    earlier = len(app.history.list())
    dropdown = page.get_by_label("Model", exact=True).locator("visible=true")
    expect(dropdown).not_to_have_value("")
    dropdown.click()
    page.get_by_role("option", name=model).first.click()
    if model == "CosyVoice3":
        expect(page.get_by_text("Cloned from the saved clip")).to_be_visible()
    speak(page, CHAPTER)
    wait_for_sound(page)
    assert level_db(playback(page).pcm) > -60
    expect(page.locator(".live-speech")).to_contain_text("left")  # the time estimate
    assert len(app.history.list()) == earlier
    button(page, "Stop").click()
    expect(page.locator(".live-speech")).to_contain_text("Stopped.")
    assert all(entry.state == "ended early" for entry in app.history.list() if entry.text == CHAPTER)
