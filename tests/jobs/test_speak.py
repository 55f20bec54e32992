import re
from dataclasses import replace

import av
import numpy as np
import pytest

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.audio.encode import FORMATS, SYNTHETIC_TAG
from speech.audio.loudness import loudness
from speech.audio.resample import resample
from speech.engine import Engine, ModelSettings, Settings
from speech.events import Audio, Spoken
from speech.jobs.enrol import EnrolRequest, enrol
from speech.jobs.examples import VOICE
from speech.jobs.narration.earlier import Version
from speech.jobs.remake import RemakeRequest, remake
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, speak
from speech.library.documents.speech import Speech
from speech.library.visitors import Visitor
from speech.models.catalogue import CATALOGUE
from tests.server.api import stand_ins
from tests.support.cases import case
from tests.support.history import add_speech

TEXT = "Good morning. [pause 500ms] The boats are in. We sail at 9:30."
LONG = "The harbour lay quiet under the first light of the morning, and not one boat had left it yet."


@pytest.fixture
def caller(tmp_path):
    return Caller(Visitor(tmp_path), keeps=True)


def kept(job, engine, request, caller, stop_at=()):
    """The newest entry of the history, once the job is over."""
    stream = job(engine, request, caller)
    for event in stream:
        if isinstance(event, stop_at):
            stream.cancel()
    return caller.visitor.history.list()[0]


def samples(entry, index):
    piece = entry.document(Speech).timeline[index]
    return np.concatenate(list(entry.samples(piece.start, piece.end)))


def test_remaking_a_sentence_leaves_the_others_as_they_were(engine, caller):
    old = kept(speak, engine, SpeakRequest(text=TEXT), caller)
    before = [samples(old, index) for index in range(3)]
    new = kept(remake, engine, RemakeRequest(old.id, 1, "All of the fishing boats are back in."), caller)
    pieces = new.document(Speech).timeline
    assert pieces[1].text == "All of the fishing boats are back in."
    assert len(samples(new, 1)) > len(before[1])
    for index in (0, 2):
        np.testing.assert_array_equal(samples(new, index), before[index])
    assert pieces[-1].end == pytest.approx(read_audio(new.export("wav")).duration)
    assert "fishing" in new.export("srt")
    assert new.text == TEXT.replace("The boats are in.", pieces[1].text)
    assert [entry.id for entry in caller.visitor.history.list()] == [old.id]


def test_the_recorded_seed_repeats_the_speech_and_every_format_is_tagged(engine, caller):
    entry = kept(speak, engine, SpeakRequest(text="Good morning."), caller)
    again = kept(speak, engine, SpeakRequest(text="Good morning.", seed=entry.settings["seed"]), caller)
    assert again.id != entry.id and again.export("wav").read_bytes() == entry.export("wav").read_bytes()
    seconds = entry.document(Speech).timeline[0].end
    for format in FORMATS:
        assert read_audio(entry.export(format)).duration == pytest.approx(seconds, abs=0.1)
        with av.open(entry.export(format)) as file:
            assert {**file.metadata, **file.streams.audio[0].metadata}["comment"] == SYNTHETIC_TAG


def test_stopping_keeps_what_was_spoken_but_no_half_remade_sentence(engine, caller):
    entry = kept(speak, engine, SpeakRequest(text=f"{LONG} " * 20), caller, stop_at=Spoken)
    assert entry.state == "ended early" and 1 <= len(entry.document(Speech).pieces) < 20
    before = entry.document(Speech), {*entry.folder.rglob("*")}
    assert kept(remake, engine, RemakeRequest(entry.id, 0, f"{LONG} " * 20), caller, stop_at=Audio) == entry
    assert (entry.document(Speech), {*entry.folder.rglob("*")}) == before


@pytest.mark.slow
def test_a_script_keeps_its_speakers_apart_and_equally_loud(engine, caller, say):
    clip = say(LONG, "en_US-john-medium")
    ada = caller.visitor.voices.add("Ada", Clip(clip.pcm[: 2 * clip.sample_rate] / 8, clip.sample_rate))
    line = "The boats go out at dawn if the wind holds,"
    text = f"{line}\nen_US-john-medium: {line}\nAda: {line}"
    entry = kept(speak, engine, SpeakRequest(text=text, seed=0), caller)
    assert [piece.voice for piece in entry.document(Speech).pieces] == [None, "en_US-john-medium", ada.id]
    assert entry.settings["likeness"] == "approximate voice match"
    assert [" ".join(cue.split()) for cue in re.findall(r"--> .*\n([^\d]*)", entry.export("vtt"))] == [
        line
    ] * 3
    levels = [loudness(samples(entry, index), entry.sample_rate) for index in range(3)]
    assert max(levels) - min(levels) < 3


def test_a_designed_voice_can_be_saved_and_remade(caller, say):
    """A seeded checkpoint makes no speech, so Piper's stands in for it."""
    clip = Clip(resample(say(LONG).pcm, say(LONG).sample_rate, 48_000), 48_000)
    entry = add_speech(caller.visitor.history, LONG, clip, model="voxcpm2", style="a sailor", steps=1)
    with Engine(Settings({"voxcpm2": ModelSettings(case("voxcpm2", "tiny").folder, "cpu")})) as engine:
        invented = Version.read(entry, caller.visitor.voices).invented_voice()
        source = Clip(invented.pcm, invented.sample_rate)
        request = EnrolRequest(name="Sailor", source=source, ref_text=invented.transcript, synthetic=True)
        voice = enrol(engine, request, caller).result()
        remade = remake(engine, RemakeRequest(entry.id, 0, "Ahoy."), caller).result()
    assert (voice.transcript, voice.synthetic) == (LONG, True)
    assert voice.duration == pytest.approx(clip.duration, abs=0.6)
    assert (remade.take.text, remade.take.voice) == ("Ahoy.", None)


def test_a_new_voice_is_saved_before_it_speaks_and_never_replaces_one(engine, caller, say, monkeypatch):
    monkeypatch.setitem(CATALOGUE, "tone", stand_ins.ENTRIES["tone"])
    voices, example = caller.visitor.voices, EnrolRequest(name="Ada", source=VOICE, synthetic=True)
    stream = speak(engine, SpeakRequest(text="Hello.", model="tone", voice="Ada"), caller, example)
    seconds = sum(len(event.pcm) / event.sample_rate for event in stream if isinstance(event, Audio))
    assert [piece.voice for piece in stream.result().pieces] == [voices.id_of("Ada")]
    assert seconds == pytest.approx(caller.visitor.history.list()[0].seconds, abs=0.01), (
        "the clip is not played"
    )
    assert (voices.get("Ada").synthetic, voices.resolve("Ada").transcript) == (True, VOICE.text)

    own = voices.add("Grace", say(LONG))
    speak(engine, SpeakRequest(text="Hello."), caller, replace(example, name="grace")).result()
    assert voices.get("Grace") == own
