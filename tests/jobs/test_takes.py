import av
import numpy as np
import pytest

from speech.audio.decode import AudioFile, read_audio
from speech.audio.encode import FORMATS, SYNTHETIC_TAG, write_speech
from speech.audio.resample import resample
from speech.engine import Engine, ModelSettings, Settings
from speech.events import Spoken
from speech.library.visitors import Visitor
from speech.server.page.speaking import Remake, Speech
from speech.server.page.takes import Order, Sentence, Take, between
from tests.support.cases import case
from ui.speak_result import save_invented_voice

TEXT = "Good morning. [pause 500ms] The boats are in. We sail at 9:30."
LONG = "The harbour lay quiet under the first light of the morning, and not one boat had left it yet."


@pytest.fixture
def visitor(tmp_path):
    return Visitor(tmp_path)


def run(session, visitor, stop_at=()):
    with session.start(consent=False) as stream:
        for event in stream:
            session.observe(event)
            if isinstance(event, stop_at):
                break
        else:
            session.completed = True
    entry = session.finish()["entry"]
    return entry and Take.open(visitor.history, entry)


def samples(take, index):
    sentence = take.sentences[index]
    return np.concatenate(list(between(AudioFile(take.audio), sentence.start, sentence.end)))


def test_remaking_a_sentence_leaves_the_others_as_they_were(engine, visitor):
    old = run(Speech(engine, visitor, Order(TEXT, "piper")), visitor)
    new = run(Remake(engine, visitor, old, 1, "All of the fishing boats are back in."), visitor)
    assert new.sentences[1].text == "All of the fishing boats are back in."
    assert len(samples(new, 1)) > len(samples(old, 1))
    for index in (0, 2):
        np.testing.assert_array_equal(samples(new, index), samples(old, index))
    assert new.sentences[-1].end == pytest.approx(read_audio(new.audio).duration)
    assert "fishing" in new.saved.files["subtitles.srt"].read_text()
    assert len(visitor.history.list()) == 2


def test_the_recorded_seed_repeats_the_take_and_every_format_is_tagged(engine, visitor):
    take = run(Speech(engine, visitor, Order("Good morning.", "piper")), visitor)
    order = Order("Good morning.", "piper", seed=take.saved.settings["seed"])
    assert run(Speech(engine, visitor, order), visitor).audio.read_bytes() == take.audio.read_bytes()
    for format in FORMATS:
        assert read_audio(take.export(format)).duration == pytest.approx(take.sentences[0].end, abs=0.1)
        with av.open(take.export(format)) as file:
            assert {**file.metadata, **file.streams.audio[0].metadata}["comment"] == SYNTHETIC_TAG


def test_stopping_keeps_what_was_spoken_but_no_half_remade_sentence(engine, visitor):
    take = run(Speech(engine, visitor, Order(TEXT, "piper")), visitor, stop_at=Spoken)
    assert take.saved.settings["stopped"] == "after 1 of 3 sentences"
    assert run(Remake(engine, visitor, take, 0, "One. Two."), visitor, stop_at=Spoken) is None


def test_a_script_remembers_who_spoke_and_piper_is_called_approximate(engine, visitor, say):
    visitor.voices.add("Ada", say(LONG))
    take = run(Speech(engine, visitor, Order("Hello.\nAda: Hi.", "piper", "en_US-john-medium")), visitor)
    assert [sentence.voice for sentence in take.sentences] == ["en_US-john-medium", "Ada"]
    assert take.saved.settings["likeness"] == "approximate voice match"


def test_a_designed_voice_can_be_saved_and_remade(visitor, say, tmp_path):
    """A seeded checkpoint makes no speech, so Piper's stands in for the take."""
    clip = say(LONG)
    write_speech(tmp_path / "take.wav", 48_000, [resample(clip.pcm, clip.sample_rate, 48_000)])
    order = Order(LONG, "voxcpm2", style="a sailor", steps=1)
    saved = Take.save(visitor.history, order, [Sentence(LONG, None, 0, clip.duration)], tmp_path / "take.wav")
    take = Take.open(visitor.history, saved.id)

    voice = save_invented_voice(take, visitor.voices, "Sailor")
    assert (voice.transcript, voice.synthetic) == (LONG, True)
    assert voice.duration == pytest.approx(clip.duration, abs=0.6)

    with Engine(Settings({"voxcpm2": ModelSettings(case("voxcpm2", "tiny").folder, "cpu")})) as engine:
        remade = run(Remake(engine, visitor, take, 0, "Ahoy."), visitor)
    assert [(sentence.text, sentence.voice) for sentence in remade.sentences] == [("Ahoy.", None)]
