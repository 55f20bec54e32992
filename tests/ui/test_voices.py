"""A voice's life in the page."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect

from speech.library.voices import VoiceLibrary
from tests.audio.media import write_media
from tests.library.samples import PASSAGE
from tests.support import browser as driver
from tests.support.browser import button, choose, open_page, running_app, start_call, wait_for_sound

pytestmark = pytest.mark.browser
NAME = "<b>Zoë"


def upload(page, label, path):
    with page.expect_file_chooser() as chooser:
        button(page, label).click()
    chooser.value.set_files(path)


def save(page, name):
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("the speaker agreed").check()
    button(page, "Save voice").click()
    expect(page.get_by_label("Saved name")).to_have_value(name)


@pytest.mark.slow
def test_a_recorded_voice_survives_a_restart_speaks_and_takes_a_call(browser, say, tmp_path):
    library = VoiceLibrary(tmp_path / "voices")
    speech = say(PASSAGE, "en_US-john-medium")
    no_ffmpeg = {"PATH": os.devnull}
    with running_app(tmp_path, environment=no_ffmpeg) as app, open_page(browser, app.url, "Voices") as page:
        button(page, "Record").click()
        expect(page.get_by_text("Recording.")).to_be_visible()
        driver.say(page, speech)
        driver.wait_until(lambda: not driver.speaking(page))
        button(page, "Stop").click()
        expect(button(page, "Save voice")).to_be_enabled()
        assert "brother" in page.get_by_label("What is said").input_value()
        page.get_by_label("What is said").fill(PASSAGE)

        button(page, "Save voice").click()
        expect(page.get_by_text("confirm that the speaker agreed")).to_be_visible()
        assert not library.list()
        save(page, NAME)
    assert library.get(NAME).transcript == PASSAGE

    with running_app(tmp_path) as app, open_page(browser, app.url, "Speak") as page:
        choose(page, "Voice", NAME)
        expect(page.get_by_text("An approximate voice match:")).to_be_visible()
        page.get_by_placeholder("Type or paste").fill("Good morning.")
        button(page, "Speak").click()
        wait_for_sound(page)
        assert (library.get(NAME).folder / "cache" / "piper.safetensors").exists()

        page.get_by_role("tab", name="Talk").click()
        choose(page, "Voice", NAME)
        start_call(page)
        driver.say(page, say("What is the capital of France?"))
        wait_for_sound(page)
        button(page, "Stop").click()
        call = driver.wait_until(lambda: [entry for entry in app.history.list() if entry.kind == "call"])[0]
        assert call.settings["voice"] == NAME


def test_upload_rename_export_delete_and_import(visit, app, say, tmp_path, request):
    library = VoiceLibrary(app.home / "voices")
    request.addfinalizer(lambda: shutil.rmtree(library.folder))
    speech = say(PASSAGE)
    page = visit("Voices", permissions=[])
    button(page, "Record").click()
    expect(page.locator(".live-record .message")).to_contain_text("The microphone is blocked. Allow it")
    (tmp_path / "notes.txt").write_text("Not a sound.")
    upload(page, "Upload audio or video", tmp_path / "notes.txt")
    expect(page.get_by_text("'notes.txt' is not an audio or video file")).to_be_visible()

    other = say("This is the wrong recording, which nobody wants to keep as a voice at all.")
    upload(
        page,
        "Upload audio or video",
        write_media(tmp_path / "first", other.pcm, other.sample_rate, "ipod", "aac"),
    )
    expect(page.get_by_label("What will be saved")).to_be_visible()  # and it is still being transcribed
    pcm = speech.pcm[: 5 * speech.sample_rate]
    upload(
        page, "Upload audio or video", write_media(tmp_path / "memo", pcm, speech.sample_rate, "ipod", "aac")
    )
    expect(page.get_by_label("What is said")).to_have_value(re.compile(PASSAGE.split()[1], re.I))
    expect(page.get_by_text("The clip is short")).to_be_visible()
    save(page, "Ada")
    assert "wrong" not in library.get("Ada").transcript
    assert library.resolve("Ada").transcript is None
    page.get_by_label("These are exactly the words").locator("visible=true").check()

    page.get_by_label("Saved name").fill("Grace/1")
    button(page, "Save changes").click()
    expect(page.get_by_role("radio", name="Grace/1")).to_be_checked()
    with page.expect_download() as download:
        page.get_by_text("Export", exact=True).click()
    assert download.value.suggested_filename == "Grace-1.voice.zip"
    assert library.resolve("Grace/1").transcript
    fingerprint = library.resolve("Grace/1").fingerprint

    page.once("dialog", lambda dialog: dialog.dismiss())
    with page.expect_response("**/queue/join*"):
        button(page, "Delete").click()
    upload(page, "Import an exported voice", download.value.path())
    expect(page.get_by_role("radio", name="Grace/1 (2)")).to_be_checked()
    assert library.resolve("Grace/1 (2)").fingerprint == fingerprint

    library.get("Grace/1").clip_path.unlink()
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Delete").click()
    expect(page.get_by_text("The voice 'Grace/1' cannot be used")).to_be_visible()
    assert not library.list()

    button(page, "No clip at hand? Try an example").click()
    button(page, "Save voice").click()
    expect(page.get_by_label("Saved name")).to_have_value("Example")
    assert library.get("Example").synthetic and "harbour" in library.resolve("Example").transcript

    for tab in ("Talk", "Speak"):
        driver.show(page, "Voices")
        button(page, f"{tab} in this voice").click()
        expect(page.get_by_role("tab", name=tab)).to_have_attribute("aria-selected", "true")
        expect(driver.shown(page, "Voice$")).to_have_value("Example (approximate voice match)")
