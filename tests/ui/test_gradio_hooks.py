"""Each use of Gradio's internals still does its job."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import choose, shown, wait_until
from ui.lists import picker


@pytest.mark.browser
@pytest.mark.slow
def test_an_event_that_cannot_reach_the_app_waits_for_it_and_the_page_stays(visit):
    page, lost = visit("Transcribe"), []
    expect(shown(page, "Language")).to_be_visible()
    page.evaluate("window.loadedOnce = true")
    page.route("**/gradio_api/run/*", lambda route: (lost.append(route), route.abort()))
    choose(page, "Model", "Voxtral")
    wait_until(lambda: page.wait_for_timeout(50) or len(lost) > 2)
    page.unroute("**/gradio_api/run/*")
    expect(shown(page, "Language")).to_have_count(0)  # Voxtral has no such option
    choose(page, "Model", "Whisper tiny")
    expect(shown(page, "Language")).to_be_visible()
    expect(shown(page, "Model")).to_have_value(re.compile("Whisper tiny"))
    assert page.evaluate("window.loadedOnce")


def test_a_picker_is_drawn_as_a_dropdown_and_passes_on_a_choice_from_before_a_restart():
    control = picker([("A", "a")], "a", "Letter")
    assert control.get_config()["name"] == "dropdown"
    assert control.preprocess("b") == control.postprocess("b") == "b"
