"""Typed turns, push-to-talk, patience, personas, the chat server and Continue."""

import json
import re

import pytest
from playwright.sync_api import expect

from speech.library.personas import PersonaLibrary
from speech.models.catalogue import CATALOGUE
from tests.support import browser, stand_ins
from tests.support.browser import button, choose, download, open_page, running_app, show, shown
from tests.support.servers import chat_server
from tests.ui.test_talk import ASKER, more

pytestmark = pytest.mark.browser
KEY = "sk-never-shown-1234"
NAME = "Frau <b>Kühn</b>"
GERMAN = re.compile("thorsten", re.I)
TYPE_AT_ONCE = """async (texts) => {
  while (!document.querySelector(".live-talk .typing")) await new Promise(requestAnimationFrame);
  for (const text of texts) {
    document.querySelector(".live-talk .typing input").value = text;
    document.querySelector(".live-talk .typing").requestSubmit();
  }
}"""


def unfold(page, title):
    page.get_by_role("button", name=title).first.click()


def open_latest(page):
    show(page, "History")
    page.locator(".entries label").first.click()
    button(page, "Open in Talk").click()


def type_turn(page, text):
    page.get_by_label("Type a turn").fill(text)
    page.keyboard.press("Enter")


@pytest.fixture
def server(app):
    with chat_server("Very well.") as (url, requests):
        yield url, requests
    (app.home / "chat-server.json").unlink(missing_ok=True)


@pytest.mark.slow
def test_a_typed_call_with_a_chosen_chat_server_is_continued_from_history(visit, app, server):
    url, requests = server
    page = visit(permissions=[])
    unfold(page, "Chat server")
    shown(page, "Address").fill(url.removesuffix("/v1"))
    shown(page, "Key").fill(KEY)
    button(page, "List models").click()
    expect(page.locator(".chat-note.trouble")).to_contain_text("404")
    shown(page, "Address").fill(url)
    button(page, "List models").click()
    expect(shown(page, "The server's model")).to_have_value("any")
    shown(page, "The server's model").fill("llama")
    page.keyboard.press("Enter")
    shown(page, "Further options").fill('{"max_tokens": 50}')
    button(page, "Test").click()
    expect(page.locator(".chat-server .chat-note")).to_have_text("llama answers: “Very well.”")
    button(page, "Use it").dblclick()
    expect(shown(page, "Chat model")).to_have_value("llama (chat server)")
    expect(shown(page, "Key")).to_have_value("")

    type_turn(page, "My name is <i>Ada</i>.")
    expect(page.locator(".turn p")).to_have_text(["My name is <i>Ada</i>.", "Very well."])
    expect(page.get_by_label("Type a turn")).to_have_value("")
    expect(page.locator(".live-talk [data-part=model]")).to_contain_text("llama")
    assert abs(browser.playback(page).pcm).max() > browser.AUDIBLE
    assert (requests[-1]["authorization"], requests[-1]["max_tokens"]) == (f"Bearer {KEY}", 50)
    button(page, "Stop").click()
    expect(button(page, "Continue")).to_be_visible()
    assert app.history.list()[0].state == "complete"

    page.reload()
    open_latest(page)
    expect(page.locator(".turn p")).to_have_count(2)
    type_turn(page, "What is my name?")
    expect(page.get_by_text("The microphone is off.")).to_be_visible()
    expect(page.locator(".turn p")).to_have_text(
        [re.compile("Ada"), "Very well.", re.compile("my"), "Very well."]
    )
    assert [message["content"] for message in requests[-1]["messages"][1:]] == [
        "My name is <i>Ada</i>.",
        "Very well.",
        "What is my name?",
    ]
    button(page, "Stop").click()
    assert download(page, "TXT").read_text().count("Very well.") == 2

    unfold(page, "Chat server")
    expect(shown(page, "Address")).to_have_value(url)
    kept = json.dumps(page.context.storage_state(indexed_db=True)) + page.evaluate(
        "JSON.stringify(sessionStorage)"
    )
    assert KEY not in kept + page.content() + page.request.get(f"{app.url}/config").text()
    holders = [
        path.name for path in app.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]
    assert holders == ["chat-server.json"]
    button(page, "Forget this server").click()
    expect(shown(page, "Chat model")).to_have_value(re.compile("SmolLM2"))
    assert not (app.home / "chat-server.json").exists()


@pytest.mark.slow
def test_an_example_is_answered_and_push_to_talk_and_patience_act_in_mid_call(visit, say):
    page = visit()
    button(page, "Hear this voice").click()
    page.wait_for_function("document.querySelector('.call_setup audio')?.currentTime > 0")
    button(page, "Why is the sky blue?").dblclick()
    expect(page.locator(".turn.user p")).to_have_text(["Why is the sky blue?"])
    browser.wait_for_sound(page)
    expect(page.get_by_text("Microphone on")).to_be_hidden()
    button(page, "Use microphone").click()
    expect(page.get_by_text("Microphone on")).to_be_visible()
    button(page, "Mute").click()
    page.get_by_label("Push to talk").check()
    page.get_by_label("Push to talk").uncheck()
    expect(page.get_by_text("Microphone muted")).to_be_visible()
    button(page, "Muted").click()
    page.get_by_label("Push to talk").check()
    page.get_by_label("Type a turn").focus()  # where a typed turn leaves it
    page.keyboard.down("Space")
    for words in ("I like apples.", "The weather is nice today."):
        browser.say(page, say(words, ASKER))
        page.wait_for_function("!testAudio.speaking")
        page.wait_for_timeout(2000)
    expect(page.locator(".turn.user")).to_have_count(1)
    page.keyboard.up("Space")
    expect(page.locator(".turn.user p").last).to_have_text(re.compile("apples.*today", re.I))
    expect(page.locator(".turn.agent")).to_have_count(2)
    button(page, "Hold to talk").click()
    expect(page.locator(".live-talk .message[data-code=unheard]")).to_be_visible()

    page.get_by_label("Push to talk").uncheck()
    more(page)
    shown(page, "number input for Patience").fill("6")
    browser.say(page, say("What is the capital of France?", ASKER))
    question = page.locator(".turn.user", has_text="France")
    answered = question.locator("+ .turn.agent").get_attribute("data-start")
    assert float(answered) - float(question.get_attribute("data-end")) > 5.8


def answer(page, question, reply):
    dialog = page.get_by_role("dialog", name=question)
    dialog.get_by_role("button", name=reply).click()
    expect(dialog).to_be_hidden()


@pytest.mark.slow
def test_a_persona_is_saved_chosen_updated_and_deleted(visit, app):
    page, library = visit(), PersonaLibrary(app.home / "personas")
    page.get_by_label("Instructions").fill("Du bist eine Lehrerin.")
    choose(page, "Persona", "Teacher")
    answer(page, "Replace what you have typed", "Cancel")
    expect(shown(page, "Persona")).to_have_value("Your own")
    choose(page, "Talk in", "German")
    expect(shown(page, "Voice")).to_have_value(GERMAN)
    more(page)
    shown(page, "number input for Patience").fill("2")
    shown(page, "Greeting").fill("Guten Tag!")
    button(page, "Save persona").click()
    expect(page.get_by_text("A persona needs a name")).to_be_visible()
    shown(page, "Save as").fill(NAME)
    button(page, "Save persona").click()
    expect(shown(page, "Persona")).to_have_value(NAME)

    choose(page, "Persona", "Teacher")
    expect(shown(page, "Greeting")).to_have_value("")
    expect(shown(page, "Voice")).not_to_have_value(GERMAN)
    page.reload()
    expect(shown(page, "Persona")).to_have_value("Teacher")
    choose(page, "Persona", NAME)
    expect(shown(page, "Talk in")).to_have_value("German")
    expect(shown(page, "Voice")).to_have_value(GERMAN)
    more(page)
    expect(shown(page, "number input for Patience")).to_have_value("2")
    expect(shown(page, "Persona")).to_have_value(NAME)
    shown(page, "number input for Patience").fill("4")
    expect(shown(page, "Persona")).to_have_value("Your own")
    button(page, "Save persona").click()
    answer(page, "Replace the persona", "Cancel")
    assert library.find(NAME).settings["patience"] == 2
    button(page, "Save persona").click()
    answer(page, "Replace the persona", "Replace")
    expect(shown(page, "Persona")).to_have_value(NAME)
    assert (
        library.find(NAME).settings.items()
        >= {"patience": 4, "greeting": "Guten Tag!", "language": "de"}.items()
    )

    button(page, "Delete persona").click()
    answer(page, "Delete the persona", "Delete")
    expect(shown(page, "Persona")).to_have_value("Your own")
    expect(page.get_by_label("Instructions")).to_have_value("Du bist eine Lehrerin.")
    assert library.find(NAME) is None


@pytest.mark.slow
def test_a_voice_gives_way_with_a_word_and_comes_back(visit, app):
    (library := PersonaLibrary(app.home / "personas")).save("Orphan", "You are alone.", {"voice": "Gone"})
    page, john = visit(), re.compile("john", re.I)
    notice = page.locator(".live-talk .message[data-code=voice]")
    choose(page, "Voice", john)
    for label, away, back in (
        ("Model", "PersonaPlex", CATALOGUE["cascade"].title),
        ("Talk in", "German", "Any"),
    ):
        choose(page, label, away)
        expect(notice).to_contain_text(john)
        expect(shown(page, "Voice")).not_to_have_value(john)
        choose(page, label, back)
        expect(shown(page, "Voice")).to_have_value(john)
        expect(notice).to_be_hidden()
    choose(page, "Persona", "Orphan")
    expect(notice).to_contain_text("deleted")
    library.remove("Orphan")


@pytest.mark.slow
def test_turns_that_are_typed_while_a_call_starts_all_arrive_and_the_examples_come_back(visit):
    page = visit()
    page.evaluate(TYPE_AT_ONCE, ["My name is Ada.", "Say hello."])
    expect(page.locator(".turn.user p")).to_have_text(["My name is Ada.", "Say hello."])
    button(page, "Stop").click()
    expect(button(page, "Tell me a short joke.")).to_be_visible()


@pytest.mark.slow
@pytest.mark.parametrize("public", [True, False])
def test_only_the_owner_sees_the_chat_server_and_is_told_of_flags(browser, tmp_path, server, public):
    flags = ["--chat-url", server[0], "--chat-model", "llama", "--model", "echo", *["--public"] * public]
    with running_app(tmp_path, *flags, program=stand_ins.PROGRAM) as app, open_page(browser, app.url) as page:
        config = page.request.get(f"{app.url}/config").text()
        assert server[0] not in config
        assert [word in config for word in ("Use it", "List models", "Further options")] == [not public] * 3
        choose(page, "Model", CATALOGUE["cascade"].title)
        expect(shown(page, "Talk in")).to_be_visible()
        expect(page.locator(".chat-trust p")).to_contain_text("server's model")
        if not public:
            expect(shown(page, "Chat model")).to_have_value("llama (set when the app was started)")
