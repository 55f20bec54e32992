import re
import shutil
import zipfile

import av
import pytest
from playwright.sync_api import expect

from speech.audio.pcm import level_db
from speech.library.documents.speech import Speech
from speech.library.voices import VoiceLibrary
from tests.cli.test_books import OPENING, assert_is_the_book, book, cues
from tests.support.browser import (
    button,
    choose,
    download,
    free_port,
    open_page,
    playback,
    running_app,
    show,
    shown,
    wait_for_sound,
    wait_until,
)
from tests.ui.test_voices import upload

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

    with page.expect_download() as started:
        page.get_by_role("link", name="MP3").click()
    assert started.value.suggested_filename == "It-costs-5-Come-in.mp3"
    with av.open(started.value.path()) as file:
        assert file.format.name == "mp3"

    players = page.locator(".comparison audio")
    for player in players.all():
        player.evaluate("(audio) => Object.assign(audio, { loop: true }).play()")
    assert players.evaluate_all("(all) => all.map((audio) => audio.paused)") == [True, False]

    speak(page, "And " * 200)  # one long sentence
    button(page, "Stop").click()
    expect(page.locator(".live-speech")).to_contain_text("Stopped.")
    expect(page.locator(f'a[href*="{started.value.url.split("/")[-3]}"]')).to_be_hidden()
    assert players.evaluate_all("(all) => all.every((audio) => audio.paused)")


@pytest.mark.slow
def test_one_click_gives_speech_in_a_saved_voice(visit, app, voices):
    page = visit("Speak")
    button(page, "A saved voice").dblclick()
    wait_for_sound(page)
    expect(shown(page, "Voice$")).to_have_value("Example (approximate voice match)")
    expect(page.get_by_role("link", name="WAV")).to_be_visible()
    assert app.history.list()[0].request["voice"] == "Example"
    assert [voice.name for voice in voices.list() if voice.synthetic] == ["Example"]


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_book_is_ticked_corrected_reloaded_spoken_and_mended(visit, app, tmp_path):
    page = visit("Speak")
    text = page.get_by_placeholder("Type or paste")
    upload(page, "Open a file", book(tmp_path, ["Ask Ng."]))
    expect(page.locator(".book h3")).to_contain_text("Tides Ada Li · 2 chapters")
    text.fill("# Ebb\n\nIt was over.")
    choose(page, "Read or correct a chapter", "2. The Flood")
    expect(text).to_have_value(re.compile("Ask Ng"))
    page.get_by_label("2. The Flood").uncheck()
    page.reload()
    show(page, "Speak")
    expect(page.get_by_label("1. Ebb")).to_be_checked()
    button(page, "Speak").click()
    assert re.findall(r"--> .*\n(.*)", download(page, "SRT").read_text()) == ["Ebb", "It was over."]

    button(page, "All").click()
    page.get_by_text("Pronunciations", exact=True).click()
    shown(page, "Word or phrase").fill("Ng")
    shown(page, "Say it as").fill("Ing")
    button(page, "Save it").dblclick()
    expect(page.get_by_label("Ng → Ing")).to_be_visible()
    button(page, "Speak").click()
    expect(page.locator(".live-speech")).to_contain_text("Made 2 of 4 pieces")
    assert_is_the_book(download(page, "M4B"))
    assert zipfile.ZipFile(download(page, "ZIP")).namelist() == ["01-Ebb.mp3", "02-The-Flood.mp3"]
    assert app.history.list()[0].document(Speech).pieces[-1].text == "Ask Ing."

    button(page, "Close the book").click()
    button(page, "Two speakers").click()
    expect(text).to_have_value(re.compile("Only the wind"))
    wait_until(lambda: "Only the wind" in app.history.list()[0].text)
    count = len(app.history.list())
    button(page, "Hear this voice").click()
    wait_for_sound(page)
    expect(page.locator(".live-speech")).to_contain_text("Spoken by")
    assert len(app.history.list()) == count


@pytest.mark.slow
def test_a_book_goes_on_after_the_app_is_killed(browser, tmp_path):
    sentences, port = [f"Boat {number} is in." for number in range(60)], free_port()
    with running_app(tmp_path, port=port) as app, open_page(browser, app.url, "Speak") as page:
        upload(page, "Open a file", book(tmp_path, sentences))
        expect(page.locator(".book h3")).to_be_visible()
        button(page, "Speak").click()
        expect(page.locator(".live-speech")).to_contain_text("chapter 2 of 2")
        app.process.kill()
        with running_app(tmp_path, port=port):
            page.on("dialog", lambda dialog: dialog.accept())
            page.reload()
            show(page, "Speak")
            button(page, "Continue").dblclick()
            expect(button(page, "Continue")).to_be_hidden()
            assert cues(download(page, "SRT")) == [*OPENING, *sentences]
            assert [entry.state for entry in app.history.list()] == ["complete"]


def test_the_keyboard_passes_through_the_dropdowns_and_leaves_none_open(visit):
    page = visit("Speak")
    button(page, "Open a file").focus()
    for label in ("Model", "Voice"):
        page.keyboard.press("Tab")
        expect(page.get_by_label(label, exact=True).locator("visible=true")).to_be_focused()
        expect(page.get_by_role("listbox")).to_have_count(1)
    page.keyboard.press("Tab")
    expect(button(page, "Hear this voice")).to_be_focused()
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
