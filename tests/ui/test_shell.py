"""What all tabs share, driven from the browser's console."""

import pytest
from playwright.sync_api import expect

from speech.server.page.routes import PREFIX
from tests.support.browser import button, shown

pytestmark = pytest.mark.browser


def run(page, module, code, wait=True):
    """`code` is an expression that may use `it`, the script's exports."""
    result = f"window.result = (async (it) => {code})(await import('{PREFIX}/js/{module}.js'))"
    return page.evaluate(f"async () => {{ {result}; return {'window.result' if wait else 'null'}; }}")


def test_a_script_reads_fills_and_remembers_a_form_and_asks_before_typed_text_is_lost(visit):
    page = visit()
    run(page, "form", "it.form('speak').set({ speed: 1.5, unknown: 1 })")  # in a tab that is not drawn yet
    shown(page, "Instructions").fill("My draft")
    assert run(page, "form", "it.form('talk').read()")["persona"] == "My draft"
    for answer, agreed, text in [("Cancel", False, "My draft"), ("Replace", True, "Be brief.")]:
        run(page, "form", "it.form('talk').replace({ persona: 'Be brief.' })", wait=False)
        expect(page.get_by_role("dialog")).to_contain_text("Instructions")
        button(page, answer).click()
        assert page.evaluate("window.result") == agreed
        expect(shown(page, "Instructions")).to_have_value(text)
    assert run(page, "form", "it.form('talk').replace({ persona: 'Be kind.' })")  # nothing typed is lost
    page.reload()
    expect(shown(page, "Instructions")).to_have_value("Be kind.")
    assert run(page, "form", "it.form('speak').read()")["speed"] == 1.5
    run(page, "tabs", "it.showTab('speak')")
    expect(page.get_by_role("tab", name="Speak")).to_have_attribute("aria-selected", "true")

    page.get_by_role("button", name="More").locator("visible=true").click()
    expect(shown(page, "Seed")).to_be_visible()
    assert run(page, "form", "it.form('speak').read()")["seed"] is None  # drawing it does not make it 0
    for typed, read in [("0", 0), (" 7", 7), ("x", "x"), ("", None)]:
        shown(page, "Seed").fill(typed)
        assert run(page, "form", "it.form('speak').read()")["seed"] == read


@pytest.mark.slow
def test_notices_share_one_line_and_the_passing_ones_go(visit):
    page = visit()
    expect(page.locator(".masthead")).to_be_visible()
    script = """{
        const line = Object.assign(document.createElement("div"), { id: "line" });
        line.dataset.part = "messages";
        document.querySelector(".masthead").parentElement.after(line);
        window.messages = new it.Messages({ messages: line });
        messages.show("error", { code: "a", text: "Grave. ".repeat(500) });
        for (const code of "bcdef") messages.show("warning", { code, text: code, passing: true });
    }"""
    run(page, "messages", script)
    line, visible = page.locator("#line"), page.locator("#line .message:visible")
    expect(visible).to_contain_text("Grave.")
    assert line.bounding_box()["height"] < 90
    button(page, "5 more").click()
    expect(visible).to_have_count(6)
    assert line.bounding_box()["height"] < 170
    page.evaluate("messages.removePassing()")
    button(page, "Dismiss").click()
    expect(line).to_be_hidden()


def test_a_tab_that_is_first_selected_while_the_app_is_away_is_drawn(visit):
    page = visit()
    loaded = "name => performance.getEntriesByType('resource').some((file) => file.name.endsWith(name))"
    for script in ("/history.js", "/question.js", "/downloads.js"):
        page.wait_for_function(loaded, arg=script)
    page.route("**/antiphon/js/*", lambda route: route.abort())
    page.get_by_role("tab", name="History").click()
    expect(page.locator(".history .entries")).to_be_attached()
