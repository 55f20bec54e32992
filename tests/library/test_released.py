"""What a released version stored opens, whole. Each folder in `released` was written by that commit."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from speech.audio.decode import read_audio
from speech.jobs.remake import RemakeRequest, remake
from speech.jobs.request import Caller
from speech.library import chat_server
from speech.library.documents.speech import Speech
from speech.library.pronunciations import Pronunciations
from speech.library.visitors import Visitor, owner

RELEASED = Path(__file__).with_name("released") / "29e977b"
NAME = "Zoë / <Ada>"


@pytest.fixture
def visitor(tmp_path):
    return Visitor(shutil.copytree(RELEASED, tmp_path / "home"))


def test_a_voice_and_its_export_open(visitor):
    (voice,) = visitor.voices.list()
    assert (voice.name, voice.transcript[:11], visitor.voices.damaged()) == (NAME, "The harbour", [])
    imported = visitor.voices.import_(RELEASED / "exported.voice.zip")
    assert (imported.name, imported.transcript) == (f"{NAME} (2)", voice.transcript)
    np.testing.assert_array_equal(imported.reference().pcm, voice.reference().pcm)


@pytest.mark.parametrize("amended", [False, True])
def test_every_entry_gives_its_text_settings_and_files_again(visitor, amended):
    entries = visitor.history.list()
    assert [entry.kind for entry in entries] == ["call", "transcript", "speech"]
    for entry in entries:
        original = RELEASED / "history" / entry.id
        stored = json.loads((original / "entry.json").read_bytes())
        if amended:
            entry = visitor.history.amend(entry.id, title="Renamed")
            assert visitor.history.get(entry.id) == entry
        assert (entry.text, entry.settings, entry.state) == (stored["text"], stored["settings"], "complete")
        for name in {*stored["files"]} - {"take.json"}:
            exported = entry.export(name.partition(".")[2])
            content = exported.read_bytes() if isinstance(exported, Path) else exported.encode()
            assert content == (original / name).read_bytes(), name


def test_a_sentence_of_stored_speech_can_be_remade(engine, visitor):
    old = visitor.history.list()[-1]
    remake(engine, RemakeRequest(old.id, 0, "Good evening."), Caller(visitor, keeps=True)).result()
    speech = old.document(Speech)
    assert [(piece.text, piece.voice) for piece in speech.timeline] == [
        ("Good evening.", None),
        ("two boats.", NAME),
    ]
    assert read_audio(old.export("wav")).duration == pytest.approx(speech.timeline[-1].end)


@pytest.mark.slow
def test_a_remake_follows_a_renamed_voice_and_not_its_old_name(engine, visitor):
    old = visitor.history.list()[-1]
    old = visitor.history.amend(old.id, created=old.created.replace(year=2020))  # whatever today's date is
    visitor.voices.edit(NAME, new_name="Grace")
    visitor.voices.import_(RELEASED / "exported.voice.zip")  # another voice takes the name
    piece = remake(engine, RemakeRequest(old.id, 1, "Three boats."), Caller(visitor, keeps=True)).result()
    assert visitor.voices.name_of(piece.take.voice) == "Grace"


@pytest.fixture
def later(tmp_path, monkeypatch):
    """What 6b656db stored. It was killed while it wrote the newest entry."""
    monkeypatch.setenv(
        "ANTIPHON_HOME", str(shutil.copytree(RELEASED.with_name("6b656db"), tmp_path / "home"))
    )
    return owner()


def test_every_entry_of_format_2_gives_what_its_own_release_gave(later):
    expected = json.loads((later.folder / "expected.json").read_bytes())
    assert [entry.id for entry in later.history.list()] == [*expected]
    for entry in later.history.list():
        facts = expected[entry.id]
        exports, seconds = facts.pop("exports"), facts.pop("seconds")
        assert {name: getattr(entry, name) for name in facts} == facts
        assert {format: entry.export(format) for format in exports} == exports
        assert soundfile.info(entry.export("wav")).duration == pytest.approx(seconds, abs=0.001)


def test_the_rest_of_what_6b656db_stored_opens(later):
    (voice,) = later.voices.list()
    assert (voice.name, voice.transcript[:11], later.voices.damaged()) == ("Grace", "The harbour", [])
    persona = later.personas.find("Pirate")
    assert (persona.instructions, persona.settings["patience"]) == ("Talk like a pirate.", 1.5)
    assert Pronunciations(later.folder).read() == {"Siobhan": "Shivawn"}
    server = chat_server.stored()
    assert (server.model, server.key, server.options) == ("llama3", "not-a-real-key", {"max_tokens": 200})
    (book,) = (later.folder / "books").glob("*.json")
    assert [chapter.text for chapter in later.books.get(book.stem).chapters] == ["Low.", "High."]


def test_format_1_gives_its_requests_as_later_formats_do(visitor):
    call, transcript, speech = visitor.history.list()
    assert call.request == {"model": "cascade", "voice": "en_US-ljspeech-medium", "persona": "Grüß dich."}
    assert (transcript.request, speech.request["speed"]) == ({"model": "whisper"}, 1.25)
