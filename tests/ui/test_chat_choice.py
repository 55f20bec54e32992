"""The Talk tab's list of chat models, and its chat server."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, choose, shown
from tests.support.servers import chat_server

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture
def page(visit, app):
    yield visit()
    for file in app.home.glob("chat-*.json"):
        file.unlink()


def test_a_choice_is_kept_and_a_wrong_address_loses_nothing(page, app):
    model, trust, note = (
        shown(page, "Chat model"),
        page.locator(".chat-trust p"),
        page.locator(".chat-server p"),
    )
    expect(model).to_have_value("SmolLM2 360M (best for this machine)")
    expect(trust).to_contain_text("makes facts up")
    page.get_by_role("button", name="Chat server").click()
    with chat_server("Very well.") as (url, _):
        shown(page, "Address").fill(url)
        shown(page, "Key").fill("sk-1")
        button(page, "List models").click()
        expect(shown(page, "The server's model")).to_have_value("any")
        button(page, "Use it").click()
        expect(model).to_have_value("any (chat server)")
        saved = (app.home / "chat-server.json").read_bytes()
        shown(page, "Address").fill(f"{url}/wrong")
        button(page, "Use it").click()
        expect(note).to_contain_text("404")

    choose(page, "Chat model", "SmolLM2 1.7B")
    expect(trust).to_contain_text("often wrong on facts")
    model.fill("no such model")
    page.keyboard.press("Enter")
    expect(trust).to_contain_text("no chat model 'no such model'")
    expect(model).to_have_value(re.compile("SmolLM2 1.7B"))
    model.fill("some/model")
    page.keyboard.press("Enter")
    expect(trust).to_contain_text("not tested")
    page.reload()
    expect(model).to_have_value("some/model")
    choose(page, "Chat model", "any (chat server)")
    expect(trust).to_contain_text("server's model")
    assert (app.home / "chat-server.json").read_bytes() == saved and json.loads(saved)["key"] == "sk-1"
