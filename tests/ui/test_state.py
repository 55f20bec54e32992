"""The page keeps its state through a reload, a restart of the app and a lost login."""

import re

import pytest
import soundfile
from playwright.sync_api import expect

from speech.models.catalogue import find
from tests.library.samples import PASSAGE
from tests.support import browser as driver
from tests.support import stand_ins
from tests.support.browser import button, choose, download, free_port, open_page, running_app, show, shown
from tests.ui.test_speak import choose_model, remake, sentences, speak
from tests.ui.test_voices import card, save, upload

pytestmark = pytest.mark.browser
TYPED_VOICE = "en_GB-alan-low"


def test_edits_outlast_other_clicks_and_a_reload(visit):
    page = visit()
    choose(page, "Persona", "Teacher")
    expect(page.get_by_label("Instructions")).to_have_value(re.compile("teacher"))
    page.get_by_label("Instructions").fill("You are a pirate.")
    expect(shown(page, "Persona")).to_have_value("Your own")
    page.locator(".live-talk summary").click()
    page.get_by_label("Cancel echo").uncheck()
    shown(page, "Persona").click()
    shown(page, "Voice").fill(TYPED_VOICE)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="More").first.click()
    shown(page, "number input for Text top-k").fill("40")
    show(page, "Speak")
    page.get_by_placeholder("Type or paste").fill("Not <b>lost</b>.")
    choose_model(page, "VoxCPM2")
    shown(page, "Style").fill("Calm")

    for reloaded in (False, True):
        show(page, "Talk")
        if reloaded:
            page.get_by_role("button", name="More").first.click()
        expect(shown(page, "number input for Text top-k")).to_have_value("40")
        expect(page.get_by_label("Instructions")).to_have_value("You are a pirate.")
        expect(shown(page, "Voice")).to_have_value(TYPED_VOICE)
        expect(page.get_by_label("Cancel echo")).not_to_be_checked()
        show(page, "Speak")
        expect(shown(page, "Style")).to_have_value("Calm")
        expect(page.get_by_placeholder("Type or paste")).to_have_value("Not <b>lost</b>.")
        if not reloaded:
            page.reload()


def test_what_is_typed_while_the_page_loads_is_kept(visit):
    page, held = visit(), []
    page.evaluate("localStorage.setItem('antiphon.speak.speed', 1.5)")
    page.route("**/js/memory.js", lambda route: held.append(route))
    page.reload(wait_until="commit")
    show(page, "Speak")
    page.get_by_placeholder("Type or paste").fill("Typed early.")
    expect(shown(page, "number input for Speed")).to_have_value("1")
    for route in held:
        route.continue_()
    page.unroute("**/js/memory.js")
    expect(shown(page, "number input for Speed")).to_have_value("1.5")
    expect(page.get_by_placeholder("Type or paste")).to_have_value("Typed early.")


def test_a_persona_and_a_voice_that_are_chosen_while_the_page_loads_take_effect(visit):
    page, held = visit(), []
    page.evaluate("""localStorage.setItem('antiphon.talk.voices', '[{"voice": "", "language": ""}]')""")
    page.route("**/js/personas.js", lambda route: held.append(route))
    page.reload(wait_until="commit")
    choose(page, "Persona", "Teacher")
    shown(page, "Voice").fill(TYPED_VOICE)
    page.keyboard.press("Enter")
    for route in held:
        route.continue_()
    page.unroute("**/js/personas.js")
    expect(page.get_by_label("Instructions")).to_have_value(re.compile("teacher"))
    expect(button(page, "Hear this voice")).to_be_visible()  # the app has answered on these settings
    expect(shown(page, "Voice")).to_have_value(re.compile("alan", re.I))
    assert TYPED_VOICE in page.evaluate("localStorage.getItem('antiphon.talk.voices')")


@pytest.mark.slow
def test_a_page_left_open_works_after_a_restart_and_its_captions_go_on(browser, say, tmp_path):
    clip, port = say(PASSAGE), free_port()
    soundfile.write(tmp_path / "voice.wav", clip.pcm, clip.sample_rate)
    with running_app(tmp_path, port=port) as app, open_page(browser, app.url, "Voices") as page:
        for name in ("Ada", None):
            upload(page, "Upload", tmp_path / "voice.wav")
            expect(button(page, "Save voice")).to_be_enabled()
            if name:
                save(page, name)
        show(page, "Speak")
        choose(page, "Voice", "Ada (saved)")
        speak(page, "Good morning.")
        expect(page.get_by_role("link", name="Download")).to_be_visible()
        show(page, "Transcribe")
        button(page, "Start listening").click()
        expect(page.get_by_text("Listening with")).to_be_visible()
        driver.say(page, say("The meeting starts in the garden."))
        expect(page.locator(".lines")).to_contain_text("garden")
        app.process.kill()
        expect(page.locator(".banner").first).to_contain_text("connection to the app was lost")
        driver.say(page, say("We planted potatoes this year. " + PASSAGE))

        with running_app(tmp_path, port=port):
            expect(page.locator(".lines")).to_contain_text("brother")
            page.wait_for_function("!testAudio.speaking")
            button(page, "Stop").click()
            text = download(page, "TXT").read_text().lower()
            assert re.search("meeting starts in the garden.*planted potatoes.*brother", text, re.S), text
            assert text.count("garden") == 1 + PASSAGE.count("garden")
            assert [(entry.kind, entry.state) for entry in app.history.list()] == [
                ("transcript", "complete"),
                ("speech", "complete"),
            ]
            expect(page.locator(".banner").first).to_be_empty()

            show(page, "Speak")
            assert soundfile.info(download(page, "WAV")).duration > 0.5
            sentences(page).first.click()
            shown(page, "Wording").fill("Good evening.")
            remake(page, takes=2)
            expect(sentences(page)).to_have_text(["Good evening."])
            speak(page, "Good night.")
            expect(sentences(page)).to_have_text(["Good night."])
            assert driver.wait_until(lambda: app.history.list()[0].text == "Good night.")
            assert app.history.list()[0].settings["voice"] == "Ada"
            show(page, "Voices")
            card(page, "Ada").click()
            assert download(page, "Export").stat().st_size
            save(page, "Grace")  # the draft from before the restart
            page.reload()
            show(page, "Speak")
            expect(page.get_by_placeholder("Type or paste")).to_have_value("Good night.")
            expect(page.locator(".live-speech")).to_be_attached()


@pytest.mark.slow
def test_a_public_app_names_a_missing_model_and_an_expired_login(browser, tmp_path):
    flags = ("--public", "--auth", "ada:sesame", "--model", "echo")
    with running_app(tmp_path, *flags, program=stand_ins.PROGRAM) as app, open_page(browser, app.url) as page:
        page.request.post(f"{app.url}/login", form={"username": "ada", "password": "sesame"})
        page.reload()
        choose(page, "Model", "PersonaPlex")
        button(page, "Start talking").click()
        expect(page.locator(".live-talk .message")).to_contain_text("needs a download of 17.1 GB")
        expect(button(page, "Start talking")).to_be_visible()
        expect(page.locator(".live-talk .message")).to_be_visible()

        page.reload()
        choose(page, "Model", "Echo")
        driver.start_call(page)
        page.request.get(f"{app.url}/logout")
        expect(page.locator(".live-talk .message")).to_contain_text("login has expired")
        expect(page.get_by_role("link", name="Log in again")).to_be_visible()
        expect(page.get_by_text("Microphone on")).to_be_hidden()


@pytest.mark.slow
def test_the_lists_are_filled_and_a_choice_holds_before_the_server_has_answered(browser, tmp_path):
    with running_app(tmp_path, models=()) as app, open_page(browser, app.url) as page:
        expect(shown(page, "Model")).to_have_value(re.compile("Turn-based"))
        held = []
        page.route("**/gradio_api/run/*", lambda route: held.append(route))
        page.reload()
        expect(shown(page, "Model")).to_have_value("Best for this machine")
        expect(shown(page, "Voice")).not_to_have_value("")
        choose(page, "Model", "PersonaPlex")
        for route in held:
            route.continue_()
        page.unroute("**/gradio_api/run/*")
        expect(shown(page, "Voice")).to_have_value(f"Default ({find('personaplex').voices.listed[0].label})")
        expect(shown(page, "Model")).to_have_value(re.compile("PersonaPlex"))
