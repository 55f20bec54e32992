from dataclasses import replace

import numpy as np
import pytest

import speech as public
from speech.audio.clip import Clip
from speech.commands import Commit
from speech.engine import Engine
from speech.errors import InputError
from speech.events import Said, Stored
from speech.jobs.request import Caller
from speech.jobs.talk import TalkRequest, talk
from speech.library import chat_server as store
from speech.library.visitors import owner
from speech.models.catalogue import CATALOGUE
from speech.models.options import PERSONAPLEX_PERSONA
from tests.support import scripted, stand_ins
from tests.support.scripted import silence, speech
from tests.support.servers import chat_server


@pytest.fixture
def requests(monkeypatch):
    """Those that the owner's stored chat server gets."""
    scripted.install(monkeypatch)
    with chat_server("I see.") as (url, requests):
        store.save(store.endpoint(url, "llama", "sk-123"))
        yield requests


def test_a_stored_call_is_continued_with_its_turns_and_settings(engine, requests):
    def call(*parts, **given):
        request = TalkRequest.of(owner(), source=Clip(np.concatenate(parts), 24000), **given)
        found = list(talk(engine, request, Caller(keeps=True)))
        return next(event.entry for event in found if isinstance(event, Stored))

    first = call(silence(1), speech("I am Ada."), persona="You listen.", greeting="Hi.", **scripted.PARTS)
    second = call(speech("Who am I?"), continues=first)
    system, *turns = (message["content"] for message in requests[-1]["messages"])
    assert system.startswith("You listen.") and turns[-4:] == ["Hi.", "I am Ada.", "I see.", "Who am I?"]
    assert owner().history.get(second).text.startswith(owner().history.get(first).text + "user: Who am I?")
    assert requests[-1]["authorization"] == "Bearer sk-123"
    assert not any(b"sk-123" in file.read_bytes() for file in owner().history.folder.rglob("*.json*"))
    with pytest.raises(InputError, match="cannot continue"):
        call(silence(1), continues=first, model="personaplex")


@pytest.mark.parametrize("ending", ["in mid-word", "in a pause", "with a commit"])
def test_a_turn_that_the_end_of_the_call_cuts_short_is_in_the_transcript(engine, requests, ending):
    stream = talk(engine, TalkRequest(**scripted.PARTS))
    stream.send(speech("Goodbye.", 0.4))
    if ending == "in a pause":
        stream.send(silence(0.16))
    elif ending == "with a commit":
        stream.command(Commit(respond=True))
    stream.end()
    assert [(turn.speaker, turn.text) for turn in stream.result().turns] == [("user", "Goodbye.")]


def test_python_takes_a_persona_by_name_and_chat_options(engine, requests, monkeypatch):
    monkeypatch.setattr("speech.client.Engine", lambda settings: engine)
    owner().personas.save("Ada", "You tutor.", scripted.PARTS)
    list(public.Antiphon().talk(public.Audio(speech("Why?"), 24000), persona="Ada", chat_options={"seed": 1}))
    assert requests[0]["messages"][0]["content"].startswith("You tutor.") and requests[0]["seed"] == 1


def test_personaplex_gets_the_prompt_that_it_was_trained_on(monkeypatch):
    monkeypatch.setitem(CATALOGUE, "personaplex", replace(stand_ins.ENTRIES["scripted"], name="personaplex"))
    with Engine() as engine:
        found = list(talk(engine, TalkRequest(model="personaplex", source=Clip(silence(0.08), 24000))))
    assert [event.text for event in found if isinstance(event, Said)] == [PERSONAPLEX_PERSONA]
