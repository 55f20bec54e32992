from dataclasses import replace

import pytest

from speech.engine import Engine, Settings, fit
from speech.errors import InputError
from speech.jobs.chat_choice import ChatFacts, choose_chat
from speech.jobs.request import Caller
from speech.library import chat_server
from speech.library.quota import Identity
from speech.library.visitors import owner
from speech.models import catalogue
from speech.models.options import ChatEndpoint
from speech.runtime import machine
from tests.engine.cards import pretend

SERVER = ChatEndpoint("https://chat.example/v1", "llama", "sk-1")  # never called
LIGHT_TALK = {"talk": "cascade", "speak": "piper", "transcribe": "whisper"}


def test_a_public_visitor_gets_only_a_server_that_flags_name(engine):
    chat_server.save(SERVER)
    visitor = Caller(replace(owner(), identity=Identity("192.0.2.1", "")))
    assert [choose_chat(engine, caller) for caller in (Caller(), visitor)] == [SERVER, "smollm2"]
    with Engine(Settings(chat=(flagged := replace(SERVER, model="flagged")))) as other:
        assert choose_chat(other, visitor) == flagged


def test_choosing_a_model_keeps_the_server_and_its_key(engine):
    chat_server.save(SERVER)
    chat_server.choose_model("smollm2-1.7b")
    assert choose_chat(engine, Caller()) == "smollm2-1.7b"
    chat_server.choose_server()
    assert choose_chat(engine, Caller()) == SERVER


def test_a_model_is_named_without_an_address():
    assert chat_server.named(None, "HuggingFaceTB/SmolLM2-1.7B-Instruct", None) == "smollm2-1.7b"
    assert chat_server.named(None, "some/model", None) == "some/model"
    with pytest.raises(InputError, match="no chat model named 'llama"):
        chat_server.named(None, "llama3.2", None)


@pytest.mark.parametrize(
    ("cards", "cores", "present", "defaults", "expected"),
    [
        ((), 2, "smollm2-1.7b qwen3-4b", LIGHT_TALK, "smollm2"),
        ((), 8, "smollm2-1.7b qwen3-4b", LIGHT_TALK, "smollm2-1.7b"),
        (("RTX 4090",), 2, "", LIGHT_TALK, "smollm2"),
        (("RTX 4090",), 2, "smollm2-1.7b", LIGHT_TALK, "smollm2-1.7b-gpu"),
        (("RTX 3060",), 2, "qwen3-4b", LIGHT_TALK, "qwen3-4b"),
        (("RTX 3060",), 2, "qwen3-4b", LIGHT_TALK | {"transcribe": "voxtral"}, "smollm2"),
        (("H100",), 2, "smollm2-1.7b qwen3-4b qwen3-8b", {"talk": "cascade"}, "qwen3-8b"),
    ],
)
def test_the_default_is_the_most_capable_that_is_downloaded_and_keeps_up(
    monkeypatch, cards, cores, present, defaults, expected
):
    pretend(monkeypatch, *cards)
    monkeypatch.setenv("ANTIPHON_LIGHT_MODELS", "whisper piper")
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(fit, "downloaded", lambda spec, settings: spec.name in present.split())
    assert fit.chat_model(None, Settings(defaults=defaults)).name == expected


def test_the_cascades_chat_model_is_in_the_memory_plan(monkeypatch):
    pretend(monkeypatch, "H100")
    settings = Settings(defaults={"talk": "cascade"}, chat="qwen3-4b")
    assert set(fit.plan(catalogue.find("voxcpm2"), settings)) == {"qwen3-4b", "voxcpm2", "voxtral"}


def test_the_user_is_told_how_far_to_trust_a_model_and_where_words_go():
    assert "makes facts up" in (small := ChatFacts.of("smollm2").trust) and "only English" in small
    assert "go to chat.example" in ChatFacts.of(SERVER).trust
    assert not ChatFacts.of(replace(SERVER, url="http://localhost:1/v1")).sent_to
