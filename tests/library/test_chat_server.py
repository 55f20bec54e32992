import os

import pytest

from speech.errors import InputError
from speech.library import chat_server
from speech.paths import home

URL = "http://127.0.0.1:1/v1"  # never called


def test_the_key_is_private_and_stays_with_its_address(monkeypatch):
    monkeypatch.delenv("ANTIPHON_CHAT_KEY", raising=False)
    chat_server.save(chat_server.endpoint(URL, "m", "sk-123", '{"top_p": 1}'))
    assert os.name == "nt" or (home() / "chat-server.json").stat().st_mode & 0o777 == 0o600
    assert chat_server.shown() == chat_server.Shown(URL, "m", {"top_p": 1}, has_key=True)
    assert "sk-123" not in repr(chat_server.stored())
    assert chat_server.endpoint(f"{URL}/").key == "sk-123"
    others = (
        chat_server.endpoint(URL, key=""),
        chat_server.endpoint(f"{URL}2"),
        chat_server.named(f"{URL}2", "m", None),
    )
    assert [other.key for other in others] == [None] * 3
    monkeypatch.setenv("ANTIPHON_CHAT_KEY", "for-another")
    changed = chat_server.named(None, None, '{"seed": 2}')
    assert (changed.key, changed.options) == ("sk-123", {"top_p": 1, "seed": 2})
    chat_server.forget()
    assert chat_server.shown() is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((URL, "m", "[1]"), "JSON object"),
        ((URL, "m", "{top_p: 1}"), "JSON object"),
        ((URL, "m", '{"stream": false}'), "cannot set 'stream'"),
        (("localhost:1", "m", None), "looks like http"),
        ((None, None, '{"seed": 1}'), "name one with --chat-url"),
    ],
)
def test_a_bad_flag_is_named(flags, message):
    with pytest.raises(InputError, match=message):
        chat_server.named(*flags)
