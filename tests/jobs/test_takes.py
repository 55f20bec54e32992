"""Going on after a stop, editing, and mending what a check found: all by keeping the unchanged pieces."""

import os
from dataclasses import replace

import numpy as np
import pytest

from speech.events import Audio, Notice, Spoken
from speech.jobs.narration.check import differs
from speech.jobs.remake import RemakeRequest, remake
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, speak
from speech.library.documents.speech import Speech
from speech.library.pronunciations import Pronunciations
from speech.library.visitors import Visitor
from speech.models.piper.synthesizer import Piper
from tests.jobs.test_speak import kept, samples

TEXT = "Good morning. Go on. Siobhan pays $5. Go on."
SPOKEN = ["Good morning.", "Go on.", "Siobhan pays five dollars.", "Go on."]


@pytest.fixture
def caller(tmp_path):
    return Caller(Visitor(tmp_path), keeps=True)


def texts(entry):
    return [piece.text for piece in entry.document(Speech).timeline]


def test_only_changed_sentences_are_made_again_and_no_change_is_a_new_take(engine, caller, made):
    first = kept(speak, engine, SpeakRequest(text=TEXT), caller)
    reworded = kept(remake, engine, RemakeRequest(first.id, 0, "Good day."), caller)
    Pronunciations(caller.visitor.folder).change({"siobhan": "Shivawn"})
    made.clear()
    request = SpeakRequest(text=f"{reworded.text} Bye.", base=reworded.id)
    heard = [event.pcm for event in speak(engine, request, caller) if isinstance(event, Audio)]
    edited = caller.visitor.history.list()[0]
    assert made == ["Shivawn pays five dollars.", "Bye."]
    assert texts(edited) == ["Good day.", "Go on.", made[0], "Go on.", "Bye."]
    for index in (0, 1, 3):
        np.testing.assert_array_equal(samples(edited, index), samples(reworded, index))
    assert sum(map(len, heard)) == round(edited.seconds * edited.sample_rate)
    assert "Siobhan pays $5." in edited.export("srt")

    for again in (request, replace(request, speed=1.5)):
        made.clear()
        speak(engine, replace(again, base=edited.id), caller).result()
        assert len(made) == 5


@pytest.mark.parametrize("live", [True, False])
def test_speech_that_ended_early_goes_on_in_its_entry_as_if_it_never_had(engine, caller, made, live):
    whole = kept(speak, engine, request := SpeakRequest(text=TEXT, live=live), caller)
    expected, pieces = np.concatenate([*whole.samples()]), whole.document(Speech).timeline
    os.truncate(whole.folder / whole.document(Speech).pieces[2].take.file, 999)  # as a power cut may leave it
    whole.save_journal([*whole.journal()][:-1])
    request = replace(request, base=whole.id)
    replace(whole, state="ended early").save()
    made.clear()
    heard = sum(len(event.pcm) for event in speak(engine, request, caller) if isinstance(event, Audio))
    (entry,) = caller.visitor.history.list()
    assert (entry.id, entry.state, made) == (whole.id, "complete", SPOKEN[2:])
    assert entry.document(Speech).timeline == pieces
    np.testing.assert_array_equal(np.concatenate([*entry.samples()]), expected)
    assert heard == len(expected) - (0 if live else round(pieces[1].end * entry.sample_rate))


def test_a_check_lists_a_wrong_piece_and_the_next_run_remakes_only_that(engine, caller, made, monkeypatch):
    request, right = SpeakRequest(text="Good morning. The boats are in.", check=True, seed=1), Piper.speak
    with monkeypatch.context() as patch:
        patch.setattr(
            Piper, "speak", lambda *args: right(*args[:2], args[2].replace("boats are in", "rain"), args[3])
        )
        (listed,) = [event.text for event in speak(engine, request, caller) if isinstance(event, Notice)]
    assert listed.startswith("Piece 2 should say 'The boats are in.'")
    made.clear()
    events = list(speak(engine, replace(request, base=caller.visitor.history.list()[0].id), caller))
    assert made == ["The boats are in."]
    assert all(event.heard for event in events if isinstance(event, Spoken))


@pytest.mark.parametrize(
    ("heard", "wrong"),
    [
        ("Anne paid $25 for the colour print, on the 3rd day.", False),
        ("Ann paid for the color print on the third day.", True),
        ("Ann paid $25 for the color print, the color print on the third day.", True),
        ("", True),
    ],
)
def test_spelling_is_no_difference_but_a_lost_or_doubled_phrase_is(heard, wrong):
    assert differs("Ann paid twenty-five dollars for the color print on the third day.", heard) == wrong
