import jiwer
import numpy as np
import pytest

from speech.audio.clip import Clip
from speech.audio.pcm import level_db
from speech.errors import InputError
from speech.events import Audio, Progress, Words
from speech.models.options import Reference, SpeakOptions, TranscribeOptions
from speech.models.piper import match
from speech.models.piper.match import Analysis, Match
from speech.models.piper.presets import LOW_VOICE
from tests.library.samples import PASSAGE
from tests.support import jobs

TEXT = "please bring a warm coat because the weather can change very quickly"


def speak(engine, voice):
    events = list(jobs.speak(engine, TEXT, SpeakOptions(voice, seed=0)))
    audio = [event for event in events if isinstance(event, Audio)]
    return Clip(np.concatenate([chunk.pcm for chunk in audio]), audio[0].sample_rate), events


def analyse(clip):
    return Analysis.of(clip.pcm, clip.sample_rate, careful=False)


def pitch(clip):
    analysis = analyse(clip)
    return np.median(analysis.f0[analysis.voiced])


def timbre(clip):
    spectrum = np.log(analyse(clip).envelope[:, :384]).mean(axis=0)  # below 6 kHz
    return spectrum - spectrum.mean()


@pytest.mark.slow
def test_the_match_moves_pitch_and_timbre_keeps_the_words_and_is_cached(engine, say, tmp_path):
    source = say(PASSAGE, LOW_VOICE)
    target = Clip(source.pcm, round(source.sample_rate * 0.85))  # played slowly: a deeper, larger speaker
    reference = Reference(target.pcm, target.sample_rate, cache=tmp_path / "cache")
    (plain, _), (matched, events) = speak(engine, LOW_VOICE), speak(engine, reference)

    assert pitch(matched) / pitch(plain) == pytest.approx(0.85, abs=0.05)
    ideal = timbre(Clip(plain.pcm, target.sample_rate))  # that speaker, saying the same words
    distances = [np.linalg.norm(timbre(clip) - ideal) for clip in (plain, matched)]
    assert distances[1] < 0.7 * distances[0]
    heard = jobs.transcribe(engine, TranscribeOptions("en"), source=matched)
    text = "".join(word.text for event in heard if isinstance(event, Words) for word in event.final)
    assert jiwer.wer(TEXT, jiwer.RemovePunctuation()(text.lower())) < 0.1

    again, later_events = speak(engine, reference)
    np.testing.assert_array_equal(again.pcm, matched.pcm)
    fitting = Progress("Fitting an approximate voice match")
    assert (fitting in events, fitting in later_events) == (True, False)
    assert (tmp_path / "cache" / "piper.safetensors").exists()


def test_streaming_keeps_the_length_and_the_course_of_the_level(say):
    clip = say(
        "The children walked to the river in the morning, and found a small boat under the old bridge."
    )
    analysis = analyse(clip)
    same = Match.fit(analysis, analysis)
    assert not same.low
    assert same.warp == pytest.approx(1)
    np.testing.assert_allclose(same.pitch, [1, 0], atol=1e-9)

    chunks = np.split(clip.pcm, [0, 10, 5000, 16_384, 80_000])
    streamed = np.concatenate(list(same.stream(chunks, clip.sample_rate)))
    assert len(streamed) == pytest.approx(len(clip.pcm), abs=2)
    levels = [
        [level_db(pcm[start : start + 1000]) for start in range(0, len(clip.pcm) - 1000, 1000)]
        for pcm in (clip.pcm, streamed)
    ]
    assert np.corrcoef(levels)[0, 1] > 0.95
    assert level_db(streamed) == pytest.approx(level_db(clip.pcm), abs=2)


@pytest.mark.parametrize("samples", [0, 100, match.RATE])
def test_a_raw_reference_without_a_voice_is_refused(samples):
    with pytest.raises(InputError, match="too little voiced speech"):
        Analysis.of(np.zeros(samples, np.float32), match.RATE, careful=True)
