import re
import shutil
import zipfile

import av
import pytest
from playwright.sync_api import expect

from speech.audio.decode import read_audio
from speech.audio.pcm import level_db
from speech.jobs.examples import VOICE
from speech.library.documents.speech import Speech
from speech.library.visitors import Visitor
from speech.library.voices import VoiceLibrary
from tests.audio.media import likeness
from tests.cli.test_books import OPENING, assert_is_the_book, book, cues
from tests.support.browser import (
    ROOT,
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
from tests.support.kokoro import kokoro_folder
from tests.ui.test_voices import upload

pytestmark = pytest.mark.browser

CHAPTER = "The harbour lay quiet under the first light, and not one boat had left it yet. " * 400


@pytest.fixture(scope="module", autouse=True)
def voices(app, say):
    voices = VoiceLibrary(app.home / "voices")
    voices.add("<b>Ada", say(CHAPTER[:78]), CHAPTER[:78])
    yield voices
    shutil.rmtree(voices.folder)


def draft(page):
    return page.get_by_placeholder("Type or paste")


def speak(page, text):
    draft(page).fill(text)
    button(page, "Speak").click()


def panel(page):
    return page.locator(".live-speech")


def sentences(page):
    return page.locator(".sentence .text")


def remake(page, takes):
    """With what the editor holds. The sentence then has so many takes."""
    button(page, "Remake").click()
    expect(page.get_by_role("radio", name=f"Take {takes}")).to_be_checked()


def choose_model(page, model):
    if not shown(page, "Model").count():
        page.get_by_role("button", name="More").locator("visible=true").click()
    choose(page, "Model", re.compile(rf"^{model}(?! RL)"))


def test_a_text_is_previewed_played_reworded_respelled_and_downloaded(visit, app):
    page = visit("Speak")
    speak(page, "🎉")
    expect(panel(page)).to_contain_text("nothing to speak")
    draft(page).fill("It costs $5. Come **in**.")
    button(page, "Preview").click()
    expect(page.locator(".preview li")).to_have_text(["It costs five dollars.", "Come in."])

    button(page, "Speak").click()
    wait_for_sound(page)
    expect(page.locator(".sentence[aria-current] .text")).to_have_text("Come in.")
    expect(page.get_by_role("link", name="Download")).to_be_in_viewport()
    sentences(page).last.click()
    shown(page, "Wording").fill("Please come in.")
    remake(page, takes=2)
    expect(draft(page)).to_have_value("It costs $5. Please come in.")
    shown(page, "Say it as").fill("Pleez come in.")
    remake(page, takes=3)
    assert (
        cues(download(page, "SRT"))
        == sentences(page).all_inner_texts()
        == ["It costs $5.", "Please come in."]
    )
    assert app.history.list()[0].document(Speech).timeline[1].text == "Pleez come in."

    shown(page, "Wording").fill("Not remade yet.")
    page.reload()
    show(page, "Speak")
    sentences(page).last.click()
    expect(shown(page, "Wording")).to_have_value("Not remade yet.")
    page.get_by_role("radio", name="Take 1").check()
    expect(draft(page)).to_have_value("It costs $5. Come **in**.")
    page.get_by_label("Result").evaluate("(audio) => Object.assign(audio, { currentTime: 0 }).play()")
    expect(page.locator(".sentence[aria-current] .text")).to_have_text("It costs $5.")
    page.get_by_label("Format", exact=True).locator("visible=true").select_option("mp3")
    with page.expect_download() as started:
        page.get_by_role("link", name="Download").click()
    assert started.value.suggested_filename == "It-costs-5-Come-in.mp3"
    with av.open(started.value.path()) as file:
        assert file.format.name == "mp3"

    speak(page, "And " * 200)  # one long sentence
    button(page, "Stop").click()
    expect(panel(page)).to_contain_text("Stopped.")
    assert page.locator(".live-speech audio").evaluate_all("(all) => all.every((audio) => audio.paused)")


@pytest.mark.slow
def test_a_script_in_two_kokoro_voices_is_after_a_restart_what_its_editor_shows(browser, tmp_path):
    lines, port = ["The boats are in.", "We sail at dawn tomorrow.", "Bring the old map."], free_port()
    flags = ("--model-dir", f"kokoro={kokoro_folder()}")
    with running_app(tmp_path, *flags, port=port) as app, open_page(browser, app.url, "Speak") as page:
        speak(page, "af_heart: {}\nbm_george: {}\naf_heart: {}".format(*lines))
        expect(panel(page)).to_contain_text("switches to the voices")
        first = read_audio(download(page, "WAV"))
        sentences(page).nth(1).click()
        remake(page, takes=2)
        shown(page, "Wording").fill("We stay at home.")
        remake(page, takes=3)
        assert cues(download(page, "SRT"))[1] == "We stay at home."
        download(page, "MP3")  # which must not be given again
        page.get_by_role("radio", name="Take 1").check()
        expect(sentences(page)).to_have_text(lines)
        app.interrupt()
        with running_app(tmp_path, *flags, port=port):
            page.reload()
            show(page, "Speak")
            expect(sentences(page)).to_have_text(lines)
            sentences(page).nth(1).click()
            expect(page.get_by_role("radio", name="Take 1")).to_be_checked()
            assert cues(download(page, "SRT")) == lines
            mp3 = read_audio(download(page, "MP3"))
    assert mp3.duration == pytest.approx(first.duration, abs=0.01) and likeness(mp3.pcm, first.pcm) > 0.99
    takes = [piece.take for piece in app.history.list()[0].document(Speech).pieces]
    assert [(take.model, take.voice) for take in takes] == [
        ("kokoro", name) for name in ("af_heart", "bm_george", "af_heart")
    ]


@pytest.mark.slow
def test_one_click_gives_speech_in_a_saved_voice(visit, app, voices):
    page = visit("Speak")
    button(page, "A saved voice").dblclick()
    wait_for_sound(page)
    expect(shown(page, "Voice$")).to_have_value(re.compile(re.escape(VOICE.title)))
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    assert voices.name_of(app.history.list()[0].request["voice"]) == VOICE.title
    assert [voice.name for voice in voices.list() if voice.synthetic] == [VOICE.title]


@pytest.mark.slow
def test_the_controls_follow_the_model_and_a_renamed_voice_still_remakes(visit, app, voices):
    page = visit("Speak")
    choose(page, "Voice", "<b>Ada")
    expect(page.get_by_text("An approximate voice match").locator("visible=true")).to_be_visible()
    expect(shown(page, "Style")).to_be_hidden()
    draft(page).fill("Hello.")
    button(page, "Speak").dblclick()
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    sentences(page).click()
    voices.edit("<b>Ada", new_name="Grace")
    shown(page, "Wording").fill("Goodbye.")
    remake(page, takes=2)
    shown(page, "Voice of this sentence").select_option("en_US-john-medium")
    remake(page, takes=3)
    takes = app.history.list()[0].document(Speech).pieces[0].takes
    assert [voices.name_of(take.voice) for take in takes] == ["Grace", "Grace", "en_US-john-medium"]

    choose_model(page, "VoxCPM2")
    expect(shown(page, "Style")).to_be_visible()
    expect(page.get_by_text("Cloned from the saved clip")).to_be_visible()
    expect(shown(page, "Voice$")).to_have_value(re.compile("Grace"))
    choose(page, "Voice", re.compile("Default|A new voice"))
    speak(page, "Ahoy.")
    expect(page.get_by_text("Save this voice")).to_be_visible()


@pytest.mark.slow
def test_a_book_is_ticked_corrected_reloaded_spoken_and_mended(visit, app, tmp_path):
    page = visit("Speak")
    draft(page).fill("My draft.")
    upload(page, "Open a file", book(tmp_path, ["Ask Ng."]))
    expect(page.locator(".book h3")).to_contain_text("Tides Ada Li · 2 chapters")
    page.get_by_role("listitem").filter(has_text="1. Ebb").get_by_role("button").click()
    shown(page, "Text of the chapter").fill("# Ebb\n\nIt was over.")
    button(page, "None").click()
    button(page, "Speak").click()
    expect(panel(page)).to_contain_text("Choose at least one chapter")
    page.get_by_label("1. Ebb").check()
    page.reload()
    show(page, "Speak")
    expect(page.get_by_label("1. Ebb")).to_be_checked()
    button(page, "Speak").click()
    assert cues(download(page, "SRT")) == ["Ebb", "It was over."]

    button(page, "All").click()
    page.get_by_text("Pronunciations", exact=True).click()
    shown(page, "Word or phrase").fill("Ng")
    shown(page, "Always say it as").fill("Ing")
    button(page, "Save it").dblclick()
    expect(page.get_by_label("Ng → Ing")).to_be_visible()
    button(page, "Speak").click()
    expect(panel(page)).to_contain_text("Made 2 of 4 pieces")
    assert_is_the_book(download(page, "M4B"))
    assert app.history.list()[0].document(Speech).timeline[-1].text == "Ask Ing."
    page.get_by_label("Chapter title").last.fill("High Water")
    page.keyboard.press("Enter")
    expect(page.get_by_label("2. High Water")).to_be_checked()
    page.get_by_label("Ng → Ing").click()
    expect(shown(page, "Always say it as")).to_have_value("Ing")
    button(page, "Forget it").click()
    expect(page.get_by_label("Ng → Ing")).to_have_count(0)
    assert zipfile.ZipFile(download(page, "ZIP")).namelist() == ["01-Ebb.mp3", "02-High-Water.mp3"]

    button(page, "Close the book").click()
    expect(draft(page)).to_have_value("My draft.")
    button(page, "Tides").click()
    page.get_by_role("listitem").filter(has_text="1. Ebb").get_by_role("button").click()
    expect(shown(page, "Text of the chapter")).to_have_value("# Ebb\n\nIt was over.")
    button(page, "Close the book").click()
    (short := tmp_path / "short.txt").write_text("From a file.")
    upload(page, "Open a file", short)
    button(page, "Cancel").click()
    expect(draft(page)).to_have_value("My draft.")

    show(page, "History")
    page.locator(".entries").get_by_text("Tides").nth(1).click()
    button(page, "Open in Speak").click()
    expect(sentences(page)).to_have_text(["Ebb", "It was over."])
    expect(page.get_by_label("2. The Flood")).not_to_be_checked()

    button(page, "Close the book").click()
    speak(page, "Run it.\n```sh\nmake all\n```")
    button(page, "List them").click()
    page.get_by_label("left out as code").check()
    button(page, "Speak").click()
    expect(sentences(page)).to_have_text(["Run it.", "make all"])

    wait_until(lambda: "make all" in app.history.list()[0].text and app.history.list()[0].title)
    count = len(app.history.list())
    button(page, "Hear this voice").click()
    wait_for_sound(page)
    expect(panel(page)).to_contain_text("Spoken by")
    assert len(app.history.list()) == count


@pytest.mark.slow
def test_a_designed_voice_is_checked_like_a_recording_before_it_is_saved(visit):
    choose_model(page := visit("Speak"), "VoxCPM2")
    speak(page, "The harbour lay quiet under the first light, and not one boat had left it yet.")
    page.get_by_text("Save this voice").click()
    panel(page).get_by_label("Name", exact=True).fill("Designed")
    button(page, "Save the voice").click()
    expect(panel(page)).to_contain_text("A voice needs at least 1.5 s of speech")  # seeded weights make noise


@pytest.mark.slow
def test_a_books_unsaved_change_outlasts_a_reload_and_goes_with_the_book(visit, app, tmp_path):
    page = visit("Speak")
    upload(page, "Open a file", book(tmp_path, ["A book to delete."]))
    first = page.locator(".book label:not(.left-out) [type=checkbox]").first
    expect(first).to_be_checked()
    page.route(
        "**/books/*", lambda route: route.abort() if route.request.method == "POST" else route.fallback()
    )
    first.uncheck()
    expect(panel(page)).to_contain_text("not saved yet")
    page.reload()
    show(page, "Speak")
    expect(first).not_to_be_checked()
    page.unroute("**/books/*")
    expect(panel(page)).not_to_contain_text("not saved yet")
    book_id = page.evaluate("JSON.parse(localStorage.getItem('antiphon.speak.book'))")
    wait_until(lambda: not Visitor(app.home).books.get(book_id).chapters[0].spoken)
    button(page, "Close the book").click()
    button(page, "Delete Tides").first.click()
    button(page, "Delete").click()
    wait_until(lambda: book_id not in Visitor(app.home).books.titles())


@pytest.mark.slow
def test_a_book_goes_on_after_the_app_is_killed_with_the_chapters_that_are_ticked(browser, tmp_path):
    boats, port = [f"Boat {number} is in." for number in range(60)], free_port()
    with running_app(tmp_path, port=port) as app, open_page(browser, app.url, "Speak") as page:
        upload(page, "Open a file", book(tmp_path, boats))
        expect(page.locator(".book h3")).to_be_visible()
        button(page, "Speak").click()
        expect(sentences(page).nth(5)).to_be_attached()
        app.process.kill()
        with running_app(tmp_path, port=port):
            page.on("dialog", lambda dialog: dialog.accept())
            page.reload()
            show(page, "Speak")
            expect(button(page, "Continue")).to_be_visible()
            page.get_by_label("1. Ebb").uncheck()
            button(page, "Continue").dblclick()
            expect(panel(page)).to_contain_text("kept the others")
            assert cues(download(page, "SRT")) == [*OPENING[3:], *boats]
            expect(button(page, "Continue")).to_be_hidden()
            assert [entry.state for entry in app.history.list()] == ["complete", "ended early"]


@pytest.mark.slow
def test_a_book_that_6b656db_had_open_keeps_its_ticks_and_its_unsaved_correction(visit, app):
    (shelved,) = (ROOT / "tests/library/released/6b656db/books").iterdir()
    shutil.copytree(shelved.parent, app.home / "books", dirs_exist_ok=True)
    page = visit()
    remembered = {"book": shelved.stem, "chapters": [2], "chapter": 2, "text": "Higher."}
    for name, value in remembered.items():
        page.evaluate(
            "([key, value]) => localStorage.setItem(key, JSON.stringify(value))",
            [f"antiphon.speak.{name}", value],
        )
    page.reload()
    show(page, "Speak")
    expect(page.locator(".book").get_by_role("checkbox").first).not_to_be_checked()
    button(page, "Speak").click()
    expect(sentences(page)).to_have_text(["Higher."])


@pytest.mark.slow
def test_a_second_tab_shows_the_edits_of_the_first(visit, app):
    page = visit("Speak")
    speak(page, "It is on Monday.")
    expect(panel(page)).to_contain_text("Spoken by")
    other = page.context.new_page()
    other.goto(app.url)
    show(other, "Speak")
    sentences(other).click()
    shown(other, "Wording").fill("It is cancelled.")
    remake(other, takes=2)
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(sentences(page)).to_have_text(["It is cancelled."])


def test_on_a_phone_the_first_screen_has_it_all_and_the_keyboard_leaves_no_list_open(visit):
    page = visit("Speak", viewport={"width": 390, "height": 760})
    button(page, "Numbers").click()
    for part in (
        shown(page, "Voice$"),
        button(page, "Speak"),
        page.get_by_label("Result"),
        sentences(page).first,
    ):
        expect(part).to_be_in_viewport()
    draft(page).focus()
    page.keyboard.press("Shift+Tab")
    expect(shown(page, "Voice$")).to_be_focused()
    expect(page.get_by_role("listbox")).to_have_count(1)
    page.keyboard.press("Tab")
    expect(draft(page)).to_be_focused()
    expect(page.get_by_role("listbox")).to_have_count(0)


@pytest.mark.parametrize("model", ["Piper", "VoxCPM2", pytest.param("CosyVoice3", marks=pytest.mark.slow)])
def test_audio_is_heard_before_generation_ends(visit, app, model):
    page = visit("Speak")
    earlier = len(app.history.list())
    choose_model(page, model)
    if model == "CosyVoice3":
        choose(page, "Voice", re.compile(r"(Ada|Grace) \(saved\)"))
        expect(page.get_by_text("Cloned from the saved clip")).to_be_visible()
    speak(page, CHAPTER)
    wait_for_sound(page)
    assert level_db(playback(page).pcm) > -60
    expect(page.locator(".live-speech")).to_contain_text("left")  # the time estimate
    assert len(app.history.list()) == earlier
    button(page, "Stop").click()
    expect(page.locator(".live-speech")).to_contain_text("Stopped.")
    assert all(entry.state == "ended early" for entry in app.history.list() if entry.text == CHAPTER)
