from dataclasses import replace

import numpy as np
import pytest
import soundfile

import speech as public
from speech.audio.clip import Clip
from speech.commands import Commit
from speech.engine import Engine
from speech.errors import InputError
from speech.events import Passage, Said, Stored
from speech.jobs.request import Caller
from speech.jobs.talk import TalkRequest, talk
from speech.library import chat_server as store
from speech.library.documents.call import Call
from speech.library.visitors import owner
from speech.models.catalogue import CATALOGUE
from speech.models.options import PERSONAPLEX_PERSONA
from tests.support import scripted, stand_ins
from tests.support.cli import run_cli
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


@pytest.fixture
def faq(tmp_path):
    (file := tmp_path / "shop.md").write_text("# Hours\n\nWe open at nine.\n\n# Pets\n\nDogs are welcome.\n")
    return file


@pytest.mark.parametrize("clocked", [True, False])
def test_a_personas_notes_reach_the_chat_model_and_history_keeps_the_source(
    engine, requests, faq, capsys, clocked
):
    def call(**given):
        request = TalkRequest.of(owner(), source=Clip(speech("Are dogs welcome?"), 24000), **given)
        talk(engine, replace(request, clocked=clocked), Caller(keeps=True)).result()
        return owner().history.list()[0]

    run_cli(capsys, "personas", "save", "Shop", "--notes", faq)
    assert "notes=shop.md" in run_cli(capsys, "personas").out
    faq.unlink()
    entry = call(continues=call(persona="Shop", **scripted.PARTS).id)
    assert "Dogs are welcome." in requests[-1]["messages"][-1]["content"]
    source = Passage("shop.md", "Pets", "Dogs are welcome.")
    assert [turn.sources for turn in entry.document(Call).turns] == [(), (source,)] * 2


def test_python_takes_notes_and_gives_the_sources(engine, requests, faq, monkeypatch):
    monkeypatch.setattr("speech.client.Engine", lambda settings: engine)
    call = public.Antiphon().talk(
        public.Audio(speech("When do you open?"), 24000), notes=str(faq), **scripted.PARTS
    )
    assert [source.heading for e in call if isinstance(e, Said) for source in e.sources] == ["Hours"]


@pytest.mark.parametrize("flag", ["--input", "--voice", "--notes"])
def test_an_output_that_is_an_input_is_refused(tmp_path, capsys, flag):
    for name in ("in.wav", "me.wav"):
        soundfile.write(tmp_path / name, silence(1), 24000)
    before = (file := tmp_path / "me.wav").read_bytes()
    outcome = run_cli(
        capsys, "talk", "--model", "cascade", "--input", tmp_path / "in.wav", flag, file, "-o", file
    )
    assert "would destroy the input" in outcome.err and file.read_bytes() == before
