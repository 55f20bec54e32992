import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from speech.audio.clip import Clip
from speech.events import Word, Words
from speech.library.documents.transcript import words_record
from speech.models.catalogue import find
from tests.support.browser import button, show, shown
from tests.support.history import add, add_call, add_speech

pytestmark = pytest.mark.browser
STORY = "Once upon a time."
TONE = Clip(np.full(16_000, 0.1, np.float32), 16_000)


@pytest.fixture
def history(app):
    shutil.rmtree(app.history.folder, ignore_errors=True)
    return app.history


def test_the_list_stays_current_and_deletes_only_what_it_shows(visit, history):
    page = visit("History")
    expect(page.get_by_text("Nothing yet.")).to_be_visible()
    call = add_call(history, "Ahoy", {"persona": "<i>A pirate</i>"})
    expect(page.locator(".card dl")).to_contain_text("<i>A pirate</i>")
    add_speech(history, "Remember <me>.", TONE)
    page.locator(".entries").get_by_text("Remember <me>.").click()
    page.wait_for_function("document.querySelector('.card audio[src]')?.duration > 0.3")
    expect(shown(page, "Format")).to_have_value("mp3")
    shown(page, "Format").select_option("srt")

    page.get_by_label("Entry's name").press_sequentially("Grüße / <b>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("radio", name="Grüße / <b>")).to_be_checked()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "Grüße-b.srt"

    page.get_by_label("Search").fill("GRÜSSE remember")
    expect(page.get_by_text("1 entry")).to_be_visible()
    button(page, "Delete all of these").click()
    button(page, "Cancel").click()
    assert len(history.list()) == 2

    button(page, "Delete all of these").click()
    expect(page.get_by_role("dialog")).to_contain_text("the 1 entry")
    unseen = [add_call(history, "Remember Grüße")]
    button(page, "Delete").click()
    expect(page.get_by_role("radio", name="Remember Grüße")).to_be_checked()
    expect(page.get_by_text("1 entry")).to_be_visible()
    assert history.list() == [*unseen, call]
    assert page.request.get(download.value.url).status == 404

    add_call(history, "Remember Grüße too")
    expect(page.get_by_text("2 entries")).to_be_visible()
    button(page, "Delete this entry").click()
    expect(page.get_by_role("dialog")).to_contain_text("“Remember Grüße”")
    button(page, "Delete").click()
    expect(page.get_by_text("1 entry")).to_be_visible()
    assert [entry.preview for entry in history.list()] == ["Remember Grüße too", "Ahoy"]


def test_a_double_click_downloads_once_and_a_refused_download_names_its_cause(visit, history):
    call = add_call(history, "Ahoy")
    page, files = visit("History"), []
    page.on("download", lambda download: files.append(download))
    link = page.get_by_role("link", name="Download")
    with page.expect_download() as started:
        link.dblclick()
    assert "Ahoy" in started.value.path().read_text()

    listing = re.compile(r"/history\?")
    page.route(listing, lambda route: route.abort())  # so that the list lags behind
    page.wait_for_event("requestfailed", lambda request: listing.search(request.url))
    history.remove(call.id)
    link.click()
    expect(page.get_by_role("alert").filter(has_text="no longer in the history")).to_be_visible()
    assert len(files) == 1


@pytest.mark.slow
def test_an_entry_that_is_renamed_during_a_search_stays_in_its_card(visit, history):
    entries = [
        history.amend(add_call(history, text).id, title=f"Minutes of {text}") for text in ("May", "June")
    ]
    page = visit("History")
    page.get_by_label("Search").fill("june minutes")
    expect(page.get_by_text("1 entry")).to_be_visible()
    page.get_by_label("Entry's name").fill("Budget")
    page.keyboard.press("Enter")
    expect(page.get_by_role("radio", name="Budget")).to_be_checked()
    button(page, "Delete this entry").click()
    expect(page.get_by_role("dialog")).to_contain_text("“Budget”")
    button(page, "Delete").click()
    expect(page.get_by_text("Nothing matches.")).to_be_visible()
    assert history.list() == entries[:1]


@pytest.mark.slow
def test_open_puts_each_kind_of_work_back_in_its_tab(visit, history):
    turn = {"type": "turn", "speaker": "agent", "text": "Ahoy there", "start": 0}
    add(history, "call", [turn], request={"model": "personaplex", "voice": "NATM1", "persona": "A pirate"})
    words = words_record(Words((Word(" Minutes", 0.2, 0.8),), (), 1, "de"))
    add(history, "transcript", [words], clip=TONE, request={"model": "whisper-tiny", "language": "de"})
    add_speech(history, STORY, TONE, model="piper", voice="en_US-john-medium", speed=1.5, seed=3)
    page = visit()

    def reopen(text, tab):
        show(page, "History")
        page.locator(".entries").get_by_text(text).click()
        button(page, f"Open in {tab}").click()
        expect(page.get_by_role("tab", name=tab)).to_have_attribute("aria-selected", "true")

    draft = page.get_by_placeholder("Type or paste")
    for typed, answer, text in [("", None, STORY), ("Mine", "Cancel", "Mine"), ("Mine", "Replace", STORY)]:
        show(page, "Speak")
        draft.fill(typed)
        reopen("Once upon", "Speak")
        if answer:
            button(page, answer).click()
        expect(draft).to_have_value(text)
    expect(shown(page, "Voice")).to_have_value(re.compile("John"))
    page.get_by_role("button", name="More").locator("visible=true").click()
    expect(shown(page, "Seed")).to_have_value("")
    expect(shown(page, "number input for Speed")).to_have_value("1.5")
    page.wait_for_function("document.querySelector('.live-speech .player')?.duration === 1")

    reopen("Minutes", "Transcribe")
    expect(shown(page, "Model")).to_have_value(re.compile("Whisper tiny"))
    expect(shown(page, "Language")).to_have_value("German")
    page.locator(".editable .line", has_text="Minutes").click()
    page.wait_for_function("document.querySelector('.live-transcribe .player').ended")

    reopen("Ahoy", "Talk")
    expect(page.locator(".turn.agent p")).to_have_text("Ahoy there")
    for _ in range(2):
        expect(shown(page, "Model")).to_have_value(re.compile("PersonaPlex"))
        expect(shown(page, "Voice")).to_have_value(
            re.compile(re.escape(find("personaplex").voices.find("NATM1").label))
        )
        expect(page.get_by_label("Instructions")).to_have_value("A pirate")
        page.reload()
