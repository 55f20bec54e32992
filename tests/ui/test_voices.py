"""A voice's life in the page."""

import os
import re
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from speech.jobs.examples import VOICE
from speech.library.reference import prepare_reference
from speech.library.voices import VoiceLibrary
from tests.audio.media import write_media
from tests.library.samples import PASSAGE
from tests.support import browser as driver
from tests.support.browser import button, choose, open_page, running_app, start_call, wait_for_sound
from ui.voices import PASSAGES

pytestmark = pytest.mark.browser
NAME = "<b>Zoë"


@pytest.fixture
def library(app):
    yield VoiceLibrary(app.home / "voices")
    shutil.rmtree(app.home / "voices", ignore_errors=True)


def upload(page, label, path):
    with page.expect_file_chooser() as chooser:
        button(page, label).click()
    chooser.value.set_files(path)


def card(page, name):
    return page.locator(".voice").filter(has=page.get_by_text(name, exact=True)).locator("visible=true")


def answer(page, choice):
    page.get_by_role("dialog").get_by_role("button", name=choice).click()


def save(page, name):
    page.locator(".live-record").get_by_label("Name", exact=True).fill(name)
    page.locator(".live-record").get_by_label("the speaker agreed").check()
    button(page, "Save voice").click()


@pytest.mark.slow
def test_a_recorded_voice_survives_a_restart_speaks_and_takes_a_call(browser, say, tmp_path):
    library, port = VoiceLibrary(tmp_path / "voices"), driver.free_port()
    speech = say(PASSAGES["en"], "en_US-john-medium")
    with ExitStack() as pages:
        with running_app(tmp_path, port=port) as app:
            page = pages.enter_context(open_page(browser, app.url, "Voices"))
            button(page, "Record a voice").click()
            expect(page.get_by_text("Recording.")).to_be_visible()
            expect(page.get_by_text(PASSAGES["en"])).to_be_in_viewport()
            driver.say(page, speech)
        driver.wait_until(lambda: not driver.speaking(page))
        button(page, "Stop").click()
        expect(button(page, "Try again")).to_be_visible()  # the app is down, and the recording is held

        with running_app(tmp_path, port=port, environment={"PATH": os.devnull}) as app:  # with no FFmpeg
            button(page, "Try again").click()
            expect(page.get_by_label("What is said")).to_have_value(PASSAGES["en"])
            button(page, "Record a voice").click()
            answer(page, "Cancel")
            page.locator(".live-record").get_by_label("Name", exact=True).fill(NAME)
            button(page, "Save voice").click()
            expect(page.get_by_text("confirm that the speaker agreed")).to_be_visible()
            assert not library.list()
            save(page, NAME)
            for label in ("The clip", "The saved voice"):
                expect(player := page.get_by_label(label, exact=True)).to_be_in_viewport()
                driver.wait_until(lambda: player.evaluate("player => player.duration > 2"))
            assert library.resolve(NAME).transcript == PASSAGES["en"]
            assert (library.get(NAME).folder / "cache" / "piper.safetensors").exists()

            driver.show(page, "Speak")
            choose(page, "Voice", NAME)
            expect(page.get_by_text("An approximate voice match:")).to_be_visible()
            page.get_by_placeholder("Type or paste").fill("Good morning.")
            button(page, "Speak").click()
            wait_for_sound(page)

            driver.show(page, "Talk")
            choose(page, "Voice", NAME)
            start_call(page)
            driver.say(page, say("What is the capital of France?"))
            wait_for_sound(page)
            button(page, "Stop").click()
            call = driver.wait_until(lambda: [each for each in app.history.list() if each.kind == "call"])[0]
            assert (call.settings["voice"], call.request["voice"]) == (NAME, library.get(NAME).id)


@pytest.mark.slow
def test_upload_replace_export_delete_and_import(visit, library, say, tmp_path):
    speech = say(PASSAGE)
    first = library.add("Ada", prepare_reference(speech).clip, "The first recording.")
    page = visit("Voices", permissions=[])
    button(page, "Record a voice").click()
    expect(page.locator(".live-record .message")).to_contain_text("The microphone is blocked. Allow it")
    (tmp_path / "notes.txt").write_text("Not a sound.")
    upload(page, "Upload", tmp_path / "notes.txt")
    expect(page.get_by_text("'notes.txt' is not an audio or video file")).to_be_visible()

    other = say("This is the wrong recording, which nobody wants to keep as a voice at all.")
    upload(page, "Upload", write_media(tmp_path / "first", other.pcm, other.sample_rate, "ipod", "aac"))
    expect(page.get_by_label("What will be saved")).to_be_visible()  # and it is still being transcribed
    pcm = speech.pcm[: 5 * speech.sample_rate]
    upload(page, "Upload", write_media(tmp_path / "memo", pcm, speech.sample_rate, "ipod", "aac"))
    expect(page.get_by_label("What is said")).to_have_value(re.compile(PASSAGE.split()[1], re.I))
    expect(page.locator(".live-record").get_by_text("The clip is short")).to_be_visible()
    save(page, "ADA")
    answer(page, "Cancel")
    assert library.get("Ada") == first
    save(page, "ADA")
    answer(page, "Replace")
    expect(page.get_by_label("Saved name")).to_have_value("ADA")
    assert "wrong" not in library.get(first.id).transcript
    assert library.resolve("Ada").transcript is None

    page.get_by_label("The transcript is exact").check()
    page.get_by_label("Saved name").fill("Grace/1")
    button(page, "Save changes").click()
    expect(card(page, "Grace/1")).to_have_attribute("aria-pressed", "true")
    with page.expect_download() as download:
        page.get_by_text("Export", exact=True).click()
    assert download.value.suggested_filename == "Grace-1.voice.zip"
    assert library.resolve("Grace/1").transcript
    fingerprint = library.resolve("Grace/1").fingerprint

    button(page, "Delete").click()
    answer(page, "Cancel")
    upload(page, "Import", download.value.path())
    expect(card(page, "Grace/1 (2)")).to_have_attribute("aria-pressed", "true")
    assert library.resolve("Grace/1 (2)").fingerprint == fingerprint
    expect(page.get_by_text("Saved “Grace/1 (2)”.")).to_be_visible()

    library.get("Grace/1").clip_path.unlink()
    button(page, "Delete").click()
    answer(page, "Delete")
    expect(card(page, "Grace/1 (2)")).to_have_count(0)
    card(page, "Grace/1").click()
    expect(page.get_by_text("The voice 'Grace/1' cannot be used")).to_be_visible()
    assert not library.list()

    button(page, "Try a sample").click()
    button(page, "Save voice").click()
    expect(page.get_by_label("Saved name")).to_have_value(VOICE.title)
    assert library.get(VOICE.title).synthetic and "harbour" in library.resolve(VOICE.title).transcript
    assert "Example" not in library


def test_an_edit_outlasts_a_tab_and_a_reload_and_a_deletion_counts_as_a_correction(visit, library, say):
    voice = library.add("सुनीता", prepare_reference(say(PASSAGE)).clip, "Wrong words.", accepted=False)
    voice.clip_path.rename(aside := voice.folder / "aside")  # while it is clicked, so that it is not fitted
    page = visit("Voices")
    card(page, voice.name).click()
    aside.rename(voice.clip_path)
    driver.show(page, "History")
    driver.show(page, "Voices")
    (transcript := page.get_by_label("Saved transcript")).press("ControlOrMeta+End")
    transcript.press("Backspace")
    driver.show(page, "History")
    driver.show(page, "Voices")
    expect(transcript).to_have_value("Wrong words")
    page.reload()
    driver.show(page, "Voices")
    card(page, voice.name).click()
    button(page, "Save changes").click()
    expect(page.get_by_text("The changes are saved.")).to_be_visible()
    assert library.resolve(voice.id).transcript == "Wrong words"
    with page.expect_download() as download:
        page.get_by_text("Export", exact=True).click()
    assert download.value.suggested_filename == "सुनीता.voice.zip"


@pytest.mark.parametrize(
    "viewport",
    [{"width": 1280, "height": 800}, pytest.param({"width": 390, "height": 844}, marks=pytest.mark.slow)],
)
def test_a_preset_is_found_heard_and_used_from_the_first_screen(visit, app, viewport):
    page, entries = visit("Voices", viewport=viewport), len(app.history.list())
    page.get_by_label("Language of the voices").select_option(label="French")
    expect(page.locator(".voice:visible")).to_have_count(2)
    page.get_by_label("Language of the voices").select_option(label="All languages")
    page.get_by_label("Find a voice").fill("male piper")
    expect(page.locator(".voice:visible b")).to_have_text(["John"])
    card(page, "John").click()
    wait_for_sound(page)
    for name in ("Record a voice", "Speak in this voice"):
        expect(button(page, name)).to_be_in_viewport(ratio=1)
    assert len(app.history.list()) == entries
    for tab in ("Talk", "Speak"):
        driver.show(page, "Voices")
        button(page, f"{tab} in this voice").click()
        expect(page.get_by_role("tab", name=tab)).to_have_attribute("aria-selected", "true")
        expect(driver.shown(page, "Voice$")).to_have_value(re.compile("^John"))
