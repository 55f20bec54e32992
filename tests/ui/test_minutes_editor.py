"""Making, editing and downloading the minutes of a stored transcript."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from speech.audio.clip import Clip
from speech.events import Words
from speech.library.documents.transcript import words_record
from tests.minutes.test_minutes import MEETING, transcript
from tests.support.browser import button, show
from tests.support.history import add

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def opened(page):
    show(page, "History")
    page.locator(".entries").get_by_text("Good morning.").first.click()
    button(page, "Open in Transcribe").click()
    return page.locator(".minutes")


def test_minutes_are_edited_kept_and_never_replaced_unasked(visit, app):
    record = words_record(Words(transcript().words, (), 110, "en"))
    entry = add(app.history, "transcript", [record], clip=Clip(np.zeros(110 * 8000, np.float32), 8000))
    minutes = opened(page := visit())
    button(page, "Make minutes").dblclick()
    decision = minutes.locator(".decision").get_by_label("Item")
    expect(decision).to_have_value(MEETING[4][1])
    minutes.get_by_role("button", name="Ada, 0:40").click()
    page.wait_for_function("[...document.querySelectorAll('audio')].some((audio) => audio.currentTime > 39)")

    minutes.locator(".question").get_by_label("Remove").click()
    minutes.get_by_role("button", name="Undo").click()
    minutes.get_by_label("Format").select_option("json")
    decision.fill("<b>Matte</b> paper.")
    with page.expect_download() as download:
        minutes.get_by_role("link", name="Download").click()
    items = {item["kind"]: item for item in json.loads(download.value.path().read_bytes())["items"]}
    assert (items["decision"]["text"], items["decision"]["quote"]) == ("<b>Matte</b> paper.", MEETING[4][1])
    assert "question" in items

    page.get_by_label("Name of Ben").fill("Benjamin")
    page.keyboard.press("Enter")
    expect(minutes.get_by_label("Attended")).to_have_value("Ada, Benjamin, Chloe")
    button(page, "Make minutes again").click()
    button(page, "Cancel").click()

    other = opened(visit())
    expect(other.locator(".decision").get_by_label("Item")).to_have_value("<b>Matte</b> paper.")
    other.get_by_label("Title").fill("Theirs")
    expect(other.get_by_text("Saved", exact=True)).to_be_visible()
    minutes.get_by_label("Title").fill("Mine")
    minutes.get_by_role("button", name="Keep mine").click()
    expect(minutes.get_by_text("Saved", exact=True)).to_be_visible()
    assert json.loads((entry.folder / "minutes.json").read_bytes())["minutes"]["title"] == "Mine"

    page.on("dialog", lambda dialog: dialog.accept())
    page.route(route := f"**/minutes/{entry.id}", lambda route: route.abort())
    minutes.get_by_label("Title").fill("Typed while the app was away")
    expect(minutes.get_by_text("Not saved", exact=True)).to_be_visible()
    page.reload()
    show(page, "Transcribe")
    expect(minutes.get_by_label("Title")).to_have_value("Typed while the app was away")
    page.unroute(route)
    expect(minutes.get_by_text("Saved", exact=True)).to_be_visible()
    assert "was away" in json.loads((entry.folder / "minutes.json").read_bytes())["minutes"]["title"]
    app.history.remove(entry.id)
