"""From a recording to minutes that can be sent: speakers, corrections, meetings, files and examples."""

import json
import re

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.events import Word, Words
from speech.library.documents.transcript import words_record
from tests.support import browser as driver
from tests.support.browser import button, choose, download, free_port, open_page, running_app, show, shown
from tests.support.history import add
from tests.support.needs import SPEECH_CLIPS
from tests.support.speaker_model import speaker_model_folder
from tests.ui.test_transcribe import PLAYER, upload

pytestmark = pytest.mark.browser


def reopen(page):
    show(page, "History")
    page.locator(".entries label").first.click()
    button(page, "Open in Transcribe").click()
    expect(page.locator(".lines.editable")).to_be_visible()


def open_long_talk(visit, app, count):
    """Lines that lie two seconds apart. Ann and Bob take turns."""
    words = tuple(
        Word(f" {text}", 2 * line + index / 4, 2 * line + (index + 1) / 4, ("Ann", "Bob")[line % 2])
        for line in range(count)
        for index, text in enumerate(("Item", str(line), "on", "colour."))
    )
    silence = Clip(np.zeros(2 * count * 8000, np.float32), 8000)
    add(app.history, "transcript", [words_record(Words(words, (), 0, "en"))], clip=silence)
    reopen(page := visit())
    return page


def retype(page, line, text):
    page.locator(".final").nth(line).click()
    page.keyboard.press("Control+A")
    page.keyboard.type(text)


def rename(page, old, new):
    page.get_by_label(f"Name of {old}").click()
    page.keyboard.type(new)
    page.keyboard.press("Enter")
    expect(page.get_by_label(f"Name of {old}")).to_have_count(0)


def status(page):
    return page.locator(".live-transcribe [data-part=status]")


def test_lines_and_names_are_corrected_saved_and_undone(visit, app):
    page = open_long_talk(visit, app, 3)
    retype(page, 1, "<b>Yes</b> + e s")
    assert page.evaluate(f"[{PLAYER}.paused, {PLAYER}.playbackRate]") == [False, 1]
    assert "00:00:02,000 --> 00:00:03,000\nBob: <\u2060b>Yes" in download(page, "SRT").read_text()
    rename(page, "Ann", "<i>Ada")
    page.locator(".who").last.click()
    page.get_by_label("Someone else").press_sequentially("Cy")
    page.keyboard.press("Enter")
    page.get_by_text("Find and replace").click()
    page.get_by_label("Find", exact=True).press_sequentially("Colour")
    expect(page.locator(".live-transcribe output")).to_have_text("1 of 2")
    page.get_by_label("Replace with").fill("color")
    button(page, "Replace all").dblclick()
    expect(page.locator(".live-transcribe output")).to_have_text("Replaced 2")
    rename(page, "Cy", "Bob")
    expect(page.locator(".who")).to_have_text(["<i>Ada", "Bob", "Bob"])
    button(page, "Undo").click()
    retype(page, 0, "A slip")
    page.keyboard.press("Escape")

    for _ in range(2):
        expect(page.locator(".who")).to_have_text(["<i>Ada", "Bob", "Cy"])
        expect(page.locator(".final")).to_have_text(
            ["Item 0 on color.", "<b>Yes</b> + e s", "Item 2 on color."]
        )
        page.reload()
        show(page, "Transcribe")


def test_no_control_moves_away_under_the_click_that_ends_an_edit(visit, app):
    page = open_long_talk(visit, app, 2)
    page.add_style_tag(content=".saving:not(:empty) { min-width: 600px }")  # as if its row were full
    retype(page, 0, "Typed last")
    with page.expect_download() as started:
        page.locator(".foot").get_by_role("link", name="Download").click(delay=300)
    assert "Typed last" in started.value.path().read_text()
    expect(page.locator(".saving")).to_have_text("Saved")


@pytest.mark.slow
def test_an_edit_that_cannot_be_saved_says_so_and_is_not_lost(visit, app):
    page = open_long_talk(visit, app, 2)
    page.on("dialog", lambda dialog: dialog.accept())
    page.route("**/correct", lambda route: route.abort())
    retype(page, 0, "Keep me")
    page.keyboard.press("Enter")
    expect(page.locator(".live-transcribe .message")).to_contain_text("“Keep me” is not saved")
    page.reload()
    show(page, "Transcribe")
    expect(page.locator(".line.unsaved .final")).to_have_text("Keep me")
    page.unroute("**/correct")
    expect(page.locator(".saving")).to_have_text("Saved")
    assert app.history.list()[0].text.startswith("Keep me Item 1")

    page.locator(".final").last.fill("long " * 500)
    page.keyboard.press("Enter")
    expect(page.locator(".live-transcribe .message")).to_contain_text("the limit is 2,000")
    expect(page.locator(".final").last).to_contain_text("long long")
    button(page, "Discard the edit").click()
    expect(page.locator(".final").last).to_have_text("Item 1 on colour.")


@pytest.mark.slow
def test_the_list_follows_the_player_unless_the_user_scrolls_or_types(visit, app):
    page = open_long_talk(visit, app, 60)
    heard = page.locator(".line.playing")
    page.locator(".line").first.focus()
    page.keyboard.type("+++ ")
    page.evaluate(f"{PLAYER}.currentTime = 80")
    expect(heard).to_contain_text(re.compile("Item 4[1-9]"))
    expect(heard).to_be_in_viewport()
    assert page.evaluate(f"{PLAYER}.playbackRate") == 2

    page.locator(".lines").evaluate("list => list.scrollTop = 0")
    expect(heard).not_to_have_text(heard.text_content())
    expect(heard).not_to_be_in_viewport()
    page.keyboard.press("e")
    page.evaluate(f"{PLAYER}.currentTime = 100")
    expect(heard).to_contain_text(re.compile(r"Item 5\d"))
    expect(heard).not_to_be_in_viewport()
    page.keyboard.press("Control+Enter")
    assert page.evaluate(f"{PLAYER}.paused")


@pytest.mark.slow
def test_an_online_meeting_has_two_sides_also_after_a_drop(visit, app, say):
    page = visit("Transcribe")
    message = page.locator(".live-transcribe .message")
    for setup, advice in (
        ("navigator.mediaDevices.getDisplayMedia = undefined", "cannot share sound"),
        ("testAudio.offerSharing(false)", "No sound was shared"),
    ):
        page.evaluate(setup)
        button(page, "Online meeting").click()
        expect(message).to_contain_text(advice)
    page.evaluate("testAudio.offerSharing(true)")
    button(page, "Online meeting").click()
    expect(status(page)).to_contain_text("Listening to both sides")
    driver.say(page, say("The meeting starts in the garden."))
    page.wait_for_function("!testAudio.speaking")
    page.evaluate("testSocket.close(), testAudio.endSharing()")
    button(page, "Share again").click()
    driver.say(page, say("We planted potatoes this year."), far_side=True)
    page.wait_for_function("!testAudio.speaking")
    button(page, "Stop").click()
    assert re.fullmatch("You: .*garden.*\nOthers: .*potatoes.*\n", download(page, "TXT").read_text())
    assert soundfile.info(app.history.list()[0].audio).channels == 2


@pytest.mark.slow
def test_several_files_are_worked_through_past_a_bad_one_and_one_is_redone(visit, app, say, tmp_path):
    paths = [tmp_path / name for name in ("notes.mp3", "one.wav", "two.wav")]
    paths[0].write_text("These are only notes.")
    for path, text in zip(paths[1:], ("Good morning.", "We planted potatoes this year."), strict=True):
        soundfile.write(path, say(text).pcm, say(text).sample_rate)
    page = visit("Transcribe")
    upload(page, paths)
    expect(status(page)).to_contain_text("Transcribed 2 of 3")
    rows = page.locator(".batch button")
    expect(rows).to_have_text([re.compile("Failed.*is not an audio"), "one.wavDone", "two.wavDone"])
    assert [entry.title for entry in app.history.list()[:2]] == ["two", "one"]
    rows.nth(1).click()
    expect(page.locator(".editable")).to_contain_text("morning")

    page.get_by_text("Redo with a better model").click()
    expect(page.get_by_label("Redo with")).to_have_value("whisper-small")
    page.get_by_label("Redo with").select_option("whisper")
    page.get_by_label("Tell people apart").check()
    button(page, "Redo").click()
    expect(rows.nth(3)).to_contain_text(re.compile("one, with Whisper base.*Done"))
    expect(page.locator(".editable .line")).to_have_text(re.compile("Speaker 1.*morning"))


@pytest.mark.slow
def test_the_examples_take_one_click_each(visit):
    page = visit("Transcribe")
    button(page, "Try a short memo").click()
    expect(page.locator(".editable")).to_contain_text("posters")
    button(page, "Try a meeting of two").dblclick()
    expect(page.locator(".editable")).to_contain_text("summer party")
    speakers = re.findall("^Speaker (.):", download(page, "TXT").read_text(), re.M)
    assert speakers == ["1", "2", "1", "2"]


@pytest.mark.slow
def test_another_sound_track_is_offered_only_by_a_file_that_has_one(visit):
    path = SPEECH_CLIPS.parent / "cases" / "speech-on-track-2.mkv"
    if not path.exists():
        pytest.skip("needs the folder of cases")
    page = visit("Transcribe")
    expect(page.get_by_label("Sound track")).to_be_hidden()
    upload(page, path)
    expect(page.get_by_text("No speech found.")).to_be_visible()
    button(page, "1 more").click()
    expect(page.get_by_text("which you can choose by number")).to_be_visible()
    page.get_by_label("Sound track").select_option("2")
    button(page, "Transcribe the file again").click()
    expect(page.locator(".editable")).to_contain_text("For a full hour")


@pytest.mark.slow
def test_a_meeting_becomes_corrected_subtitles_that_outlast_a_restart(browser, tmp_path):
    parts = sorted((SPEECH_CLIPS / "meeting").glob("*.flac")) or pytest.skip("needs the meeting")
    pcm = np.concatenate([read_audio(part, 16_000).pcm for part in parts])
    soundfile.write(tmp_path / "meeting.flac", pcm, 16_000)
    flags, port = (f"--model-dir=speakers={speaker_model_folder()}",), free_port()
    with running_app(tmp_path, *flags, port=port) as app, open_page(browser, app.url, "Transcribe") as page:
        shown(page, "Speakers").check()
        choose(page, "How many people", re.compile("^2$"))
        upload(page, tmp_path / "meeting.flac")
        rename(page, "Speaker 1", "Ada")
        rename(page, "Speaker 2", "Grace")
        before = json.loads(download(page, "JSON").read_text())["lines"]
        retype(page, 2, "A corrected line.")
        subtitles = download(page, "SRT").read_text()
        assert set(re.findall(r"--> .*\n(\w+): ", subtitles)) == {"Ada", "Grace"}
        assert f"{before[2]['speaker']}: A corrected line.\n" in subtitles
        assert subtitles.count("-->") == len(before)
        texts = page.locator(".line").all_text_contents()
        app.interrupt()

        with running_app(tmp_path, *flags, port=port), open_page(browser, app.url) as later:
            reopen(later)
            assert later.locator(".line").all_text_contents() == texts
            assert download(later, "SRT").read_text() == download(page, "SRT").read_text() == subtitles
            expect(shown(later, "How many people")).to_have_value("2")
