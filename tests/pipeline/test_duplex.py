"""The stages around a full-duplex model: a stand-in that plays its input back, and a tiny PersonaPlex."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from speech.audio.clip import Clip
from speech.commands import AddItem, Commit, Respond, TypedTurn
from speech.engine.context import EngineContext
from speech.errors import BusyError, InputError
from speech.events import Audio, CommandAck, Notice, Ready, Refused, Said, Stored, Tokens, Words, text_of
from speech.jobs.call_prompt import fit_prompt
from speech.jobs.request import Caller
from speech.jobs.talk import TalkRequest, talk
from speech.library.documents.call import Call
from speech.library.visitors import owner
from speech.models.catalogue import CATALOGUE
from speech.models.personaplex.conversation import PersonaPlex
from speech.notes import Note
from tests.models.personaplex.support import open_engine
from tests.support import jobs, stand_ins
from tests.support.scripted import silence

FAQ = Note(
    "shop.md", "# Hours\n\nWe open at nine and close at five.\n\n# Pets\n\nDogs are welcome in the shop."
)


@pytest.fixture(autouse=True)
def _echo(monkeypatch):
    monkeypatch.setitem(
        CATALOGUE, "echo", replace(stand_ins.ENTRIES["echo"], options=frozenset({"transcriber"}))
    )


@pytest.fixture(scope="module")
def tiny():
    with open_engine("tiny") as engine:
        yield engine


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


@pytest.mark.slow
def test_a_typed_turn_is_spoken_into_the_users_channel_and_written_once(engine):
    notes = [owner().notes.add(FAQ)]
    stream = talk(engine, TalkRequest(model="echo", lossless=True, notes=notes), Caller(keeps=True))
    for command in (AddItem("user", "When do you open?", "item_1"), Respond(), Commit()):
        stream.command(command)
    events = [next(rest := iter(stream))]
    while not of(Refused, events):
        events.append(next(rest))
    stream.send(silence(4))
    stream.end()
    events += rest
    (said,) = of(Said, events)
    assert len(of(CommandAck, events)) == 2 and of(Refused, events)[0].command == Commit()
    assert (said.text, said.turn, said.start) == (" When do you open?", "item_1", 2)
    assert [source.heading for source in said.sources] == ["Hours"]
    echo = Clip(np.concatenate([event.pcm for event in of(Audio, events)]), 24000)
    assert "open" in text_of(
        word for e in of(Words, jobs.transcribe(engine, source=echo)) for word in e.final
    )
    assert np.abs(np.concatenate([*owner().history.list()[0].samples()])[:, 0]).max() > 0.1


def test_a_caller_who_only_types_is_heard_without_sending_audio(engine, monkeypatch):
    monkeypatch.setattr("speech.pipeline.typed_turns.GREETING_SECONDS", 0)
    with talk(engine, TalkRequest(model="echo", transcriber=None)) as stream:
        stream.command(TypedTurn("Hello."))
        assert any(np.abs(event.pcm).max() > 0.1 for event in stream if isinstance(event, Audio))


def test_audio_that_the_model_has_not_read_is_recorded(engine, monkeypatch):
    async def never_reads(self, context, microphone, options):
        await context.emit(Ready("Deaf"))
        await asyncio.Future()

    monkeypatch.setattr(stand_ins.Echo, "converse", never_reads)
    with talk(engine, TalkRequest(model="echo", transcriber=None), Caller(keeps=True)) as stream:
        next(event for event in stream if isinstance(event, Ready))
        stream.send(silence(1))
    stream.result()
    assert owner().history.list()[0].seconds == 1


@pytest.mark.slow
def test_without_room_for_the_transcriber_the_users_side_is_written_afterwards(engine, say, monkeypatch):
    def full(context, spec):
        raise BusyError("Full.")

    monkeypatch.setattr(EngineContext, "reserve", full)
    clip = say("Please tell me about the weather today.")
    source = Clip(np.pad(clip.pcm, (clip.sample_rate, 0)), clip.sample_rate)
    events = list(talk(engine, TalkRequest(model="echo", source=source), Caller(keeps=True)))
    assert [notice.code for notice in of(Notice, events)] == ["transcribed_later"]
    assert 0.7 < of(Said, events)[0].start < 1.4 and "weather" in owner().history.list()[0].text


def converse(engine, frames, **given):
    request = replace(TalkRequest.of(owner(), transcriber="none", **given), lossless=True)
    stream = talk(engine, request, Caller(keeps=True))
    stream.send(silence(0.08 * frames))
    stream.end()
    events = list(stream)
    return of(Stored, events)[0].entry, [list(event.ids) for event in of(Tokens, events)], events


@pytest.fixture
def prompted(monkeypatch):
    """The options that PersonaPlex was given for each call."""
    found, original = [], PersonaPlex.converse
    monkeypatch.setattr(PersonaPlex, "converse", lambda *given: found.append(given[-1]) or original(*given))
    return found


def test_a_call_is_continued_from_its_stored_tokens(tiny, prompted):
    first, tokens, _ = converse(tiny, 14, voice="NATM1")
    second, more, _ = converse(tiny, 2, continues=first)
    assert (
        len(tokens) == 15 and prompted[1].earlier_tokens.tolist() == tokens and prompted[1].voice == "NATM1"
    )
    assert owner().history.get(second).document(Call).tokens.tolist() == tokens + more


def test_a_call_that_never_began_leaves_no_entry(tiny):
    first, _, _ = converse(tiny, 1)
    with pytest.raises(InputError, match="nobody"):
        converse(tiny, 1, voice="nobody", continues=first)
    assert [entry.id for entry in owner().history.list()] == [first]


def test_the_prompt_gets_as_much_of_the_notes_as_it_holds(tiny, prompted):
    long = Note("long.txt", " ".join(f"Shelf {n} holds tea." for n in range(400)))
    _, _, events = converse(tiny, 1, persona="Hi.", notes=[owner().notes.add(long)])
    assert prompted[0].persona.startswith("Hi.\nShelf 0 holds tea.")
    assert [notice.code for notice in of(Notice, events)] == ["notes_cut"]
    spec, options = CATALOGUE["personaplex"], TalkRequest(persona="Hi.")
    fitted = tiny.run(lambda context: fit_prompt(context, spec, options, [long])).result()
    assert fitted.notes_held == pytest.approx((len(prompted[0].persona) - 4) / len(long.text), abs=0.001)
    assert owner().history.list()[0].request["persona"] == "Hi."
