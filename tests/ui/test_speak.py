import av
import pytest
from playwright.sync_api import expect

from speech.audio.pcm import level_db
from speech.library.history import History
from speech.library.voices import VoiceLibrary
from tests.support.browser import choose, download, playback, running_app, wait_for_sound
from tests.support.cases import case
from tests.support.history import add_call

pytestmark = pytest.mark.browser

CHAPTER = "The harbour lay quiet under the first light, and not one boat had left it yet. " * 400


@pytest.fixture(scope="module")
def app(tmp_path_factory, say):
    """Piper, the smallest checkpoints of the two large models, and a saved voice."""
    home = tmp_path_factory.mktemp("home")
    VoiceLibrary(home / "voices").add("<b>Ada", say(CHAPTER[:78]), CHAPTER[:78])
    folders = [f"--model-dir={model}={case(model, 'tiny').folder}" for model in ("voxcpm2", "cosyvoice3")]
    with running_app(home, *folders, "--device", "cpu") as app:
        yield app


def shown(page, label):
    return page.get_by_label(label).locator("visible=true").first


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).locator("visible=true")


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

    with av.open(download(page, "MP3")) as file:
        assert file.format.name == "mp3"


def test_the_controls_follow_the_model(visit):
    page = visit("Speak")
    choose(page, "Voice", "<b>Ada (approximate voice match)")
    expect(page.get_by_text("An approximate voice match").locator("visible=true")).to_be_visible()
    expect(shown(page, "Style")).to_be_hidden()
    choose(page, "Model", "VoxCPM2")
    expect(shown(page, "Style")).to_be_visible()
    expect(page.get_by_text("Cloned from the saved clip")).to_be_visible()


def test_the_keyboard_passes_through_the_dropdowns_and_leaves_none_open(visit):
    page = visit("Speak")
    expect(page.get_by_label("Voice", exact=True).locator("visible=true")).not_to_have_value("")
    button(page, "Open a file").focus()
    for label in ("Model", "Voice"):
        page.keyboard.press("Tab")
        expect(page.get_by_label(label, exact=True).locator("visible=true")).to_be_focused()
        expect(page.get_by_role("listbox")).to_have_count(1)
    page.keyboard.press("Tab")
    expect(shown(page, "number input for Speed")).to_be_focused()
    expect(page.get_by_role("listbox")).to_have_count(0)


@pytest.mark.parametrize("model", ["Piper (light)", "VoxCPM2", "CosyVoice3"])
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


def test_history_survives_a_restart_and_can_be_deleted(visit, tmp_path):
    with running_app(tmp_path) as first:
        page = visit("Speak", first.url)
        speak(page, "Remember <me>.")
        expect(page.get_by_role("link", name="WAV")).to_be_visible()
        page.close()
    history = History(tmp_path / "history")
    add_call(history, "Hello", {"persona": "<i>A pirate</i>"})

    with running_app(tmp_path) as second:
        page = visit("History", second.url)
        expect(page.locator(".card dl")).to_contain_text("<i>A pirate</i>")
        page.locator(".entries").get_by_text("Remember <me>.").click()
        expect(page.locator(".card dl")).to_contain_text("Piper (light)")
        page.wait_for_function("document.querySelector('.card audio[src]')?.duration > 0.3")
        expect(page.locator(".card .downloads")).to_contain_text("SRT")

        page.once("dialog", lambda dialog: dialog.dismiss())
        button(page, "Delete all of these").click()
        page.once("dialog", lambda dialog: dialog.accept())
        button(page, "Delete this entry").click()
        expect(page.get_by_text("1 entry")).to_be_visible()
        assert [entry.kind for entry in history.list()] == ["call"]

        page.once("dialog", lambda dialog: dialog.accept())
        button(page, "Delete all of these").click()
        expect(page.get_by_text("Nothing yet.")).to_be_visible()
        page.close()
    assert history.list() == []
