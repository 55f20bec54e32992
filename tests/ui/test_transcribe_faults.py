"""The Transcribe tab loses no work to an outage, a reload or a second tab, and says what has happened."""

import re

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from speech.audio.clip import Clip
from speech.events import Word, Words
from speech.library.documents.transcript import words_record
from tests.support import browser as driver
from tests.support.browser import button, download, free_port, open_page, running_app, show, shown
from tests.support.dialogue import RATE, dialogue
from tests.support.history import add
from tests.ui.test_minutes import open_long_talk, rename, reopen, retype, status
from tests.ui.test_transcribe import CUT_OFF, PLAYER, TEXT, upload

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def speak(page, clip):
    driver.say(page, clip)
    page.wait_for_function("!testAudio.speaking")


def saved(path, clip, times=1):
    soundfile.write(path, np.tile(clip.pcm, times), clip.sample_rate)
    return path


def test_captions_keep_every_word_through_a_kill_and_a_reload_during_the_outage(browser, say, tmp_path):
    port = free_port()
    with running_app(tmp_path, port=port) as app, open_page(browser, app.url, "Transcribe") as page:
        page.on("dialog", lambda dialog: dialog.accept())
        button(page, "Start listening").click()
        expect(page.get_by_text("Listening with")).to_be_visible()
        speak(page, say("The meeting starts in the garden."))
        expect(page.locator(".lines")).to_contain_text("garden")
        app.process.kill()
        speak(page, say("We planted potatoes this year."))
        button(page, "Stop").click()
        expect(page.get_by_text("Microphone on")).to_be_hidden()
        with pytest.raises(Exception, match="ERR_CONNECTION_REFUSED"):
            page.reload()

        with running_app(tmp_path, port=port):
            page.goto(app.url)
            show(page, "Transcribe")
            words = re.findall(r"\w+", download(page, "TXT").read_text().lower())
            assert " ".join(words) == "the meeting starts in the garden we planted potatoes this year"
            assert [entry.state for entry in app.history.list()] == ["complete"]
            page.reload()
            show(page, "Transcribe")
            expect(status(page)).to_contain_text("was open last")


def test_cancel_during_an_outage_keeps_the_speech_until_it_is_transcribed(visit, say):
    page = visit("Transcribe")
    page.evaluate(CUT_OFF)
    button(page, "Start listening").click()
    expect(page.get_by_text("will be transcribed")).to_be_visible()
    speak(page, say("We planted potatoes."))
    button(page, "Stop").click()
    button(page, "Cancel").click()
    expect(page.get_by_text("will be transcribed")).to_be_hidden()
    page.evaluate("window.cutOff = false")
    button(page, "Transcribe it").click()
    expect(page.locator(".editable")).to_contain_text("planted potatoes")
    expect(button(page, "Transcribe it")).to_have_count(0)


def test_undo_spares_another_tabs_edit_and_a_rename_waits_for_the_app(visit, app):
    page = open_long_talk(visit, app, 2)
    reopen(other := visit())
    for tab, line in ((page, 0), (other, 1)):
        retype(tab, line, f"Edit {line}")
        tab.keyboard.press("Enter")
        expect(tab.locator(".saving")).to_have_text("Saved")
    button(page, "Undo").click()
    expect(page.locator(".final")).to_have_text(["Item 0 on colour.", "Edit 1"])

    page.route("**/correct", lambda route: route.abort())
    rename(page, "Ann", "Ada")
    expect(page.locator(".saving")).to_have_text("Not saved")
    page.unroute("**/correct")
    expect(page.locator(".saving")).to_have_text("Saved")
    assert app.history.list()[0].export("txt") == "Ada: Item 0 on colour.\nBob: Edit 1\n"


def test_files_go_on_after_a_reload_and_a_silent_one_is_not_counted(visit, say, tmp_path):
    paths = [
        saved(tmp_path / "one.wav", say(TEXT), 4),
        saved(tmp_path / "silent.wav", Clip(np.zeros(RATE, np.float32), RATE)),
        saved(tmp_path / "three.wav", say("Good morning.")),
    ]
    page = visit("Transcribe")
    upload(page, paths)
    expect(page.locator(".lines")).to_contain_text("garden")
    page.reload()
    show(page, "Transcribe")
    expect(status(page)).to_contain_text("Transcribed 2 of 3")
    rows = ["one.wavDone", re.compile("silent.wavNo speech"), "three.wavDone"]
    expect(page.locator(".batch button")).to_have_text(rows)


def test_the_redo_of_a_cancelled_file_takes_all_of_it(visit, app, say, tmp_path):
    page = visit("Transcribe")
    upload(page, path := saved(tmp_path / "long.wav", say(TEXT), 7))
    expect(page.locator(".lines")).to_contain_text("garden")
    button(page, "Cancel").click()
    page.get_by_text("Redo with a better model").click()
    page.get_by_label("Redo with").select_option("whisper")
    button(page, "Redo").click()
    expect(status(page)).to_contain_text("Done.")
    assert app.history.list()[0].seconds == pytest.approx(soundfile.info(path).duration, abs=0.1)


def test_doubtful_words_are_checked_by_key_and_speakers_are_added_afterwards(visit, app, say):
    said = [(" We", 1, 1), (" ate", 2, 0.2), (" there.", 3, 1), (" Oh", 8, 0.3), (" know.", 9, 0.4)]
    words = tuple(Word(text, start, start + 0.9, confidence=sure) for text, start, sure in said)
    clip = Clip(np.concatenate(dialogue(say)), RATE)
    add(app.history, "transcript", [words_record(Words(words, (), 0, "en"))], clip=clip)
    reopen(page := visit())
    assert page.evaluate("CSS.highlights.get('doubtful').size") == 3
    button(page, "Check 3 doubtful words").click()
    page.keyboard.type("met\n")
    for key in ("n", "Escape", "n"):
        page.keyboard.press(key)
    assert page.evaluate(f"{PLAYER}.currentTime") >= 7.5
    page.keyboard.type("no.\n")
    expect(page.locator(".final")).to_have_text(["We met there.", "Oh no."])
    assert page.evaluate("CSS.highlights.get('doubtful').size") == 0

    button(page, "Add speaker labels").click()
    expect(page.locator(".who")).to_have_text(["Speaker 1", "Speaker 2"])
    assert download(page, "TXT").read_text() == "Speaker 1: We met there.\nSpeaker 2: Oh no.\n"
    button(page, "Undo").click()
    expect(page.locator(".who")).to_have_text(["", ""])


@pytest.mark.parametrize("size", [(1280, 800), (390, 844)])
def test_a_file_is_dropped_on_the_empty_area_and_its_result_fills_the_first_screen(
    visit, say, tmp_path, size
):
    page = visit("Transcribe", viewport=dict(zip(("width", "height"), size, strict=True)))
    expect(shown(page, "Speakers")).to_be_checked()
    area = page.get_by_role("button", name="Drop audio or video files here")
    for control in (area, button(page, "Start listening"), shown(page, "Model")):
        expect(control).to_be_in_viewport(ratio=1)
    content = [*saved(tmp_path / "memo.wav", say("Good morning.")).read_bytes()]
    make = """data => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(data)], "memo.wav"));
      return transfer;
    }"""
    area.dispatch_event("drop", {"dataTransfer": page.evaluate_handle(make, content)})
    expect(page.locator(".editable")).to_contain_text("morning")
    expect(page.get_by_role("link", name="Download")).to_be_in_viewport(ratio=1)
    assert page.locator(".lines").bounding_box()["height"] > size[1] / 4
