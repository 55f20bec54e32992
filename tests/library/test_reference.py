import numpy as np
import pytest

from speech.audio.clip import Clip
from speech.audio.pcm import level_db
from speech.audio.resample import resample
from speech.errors import InputError
from speech.library.reference import prepare_reference

RATE = 22_050


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def noise(samples, level):
    return np.random.default_rng(0).standard_normal(samples, np.float32) * level


@pytest.mark.parametrize("lead_seconds", [2, 200])
def test_silence_is_trimmed_and_a_good_clip_has_no_warning(speech, lead_seconds):
    prepared = prepare_reference(Clip(np.concatenate([silence(lead_seconds), speech.pcm, silence(2)]), RATE))
    assert prepared.clip.duration == pytest.approx(speech.duration, abs=0.4)
    assert (prepared.cut, prepared.clip.warnings) == (False, [])


def test_a_long_recording_is_cut_at_a_pause_without_being_read_to_its_end(speech):
    class Endless:
        sample_rate, duration, warnings = RATE, None, ()

        def __iter__(self):
            for _ in range(20):
                yield from (speech.pcm, silence(0.6))
            raise AssertionError("read too far")

    prepared = prepare_reference(Endless())
    assert prepared.cut
    assert "cut at a pause" in prepared.clip.warnings[0]
    assert 15 < prepared.clip.duration <= 30
    assert level_db(prepared.clip.pcm[-RATE // 10 :]) < level_db(speech.pcm) - 25


def test_speech_without_a_pause_is_still_cut(speech):
    babble = np.tile(speech.pcm + np.roll(speech.pcm, 2 * RATE), 5)
    prepared = prepare_reference(Clip(babble, RATE))
    assert prepared.cut
    assert 15 < prepared.clip.duration <= 30


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda pcm: silence(0), "no speech"),
        (lambda pcm: silence(5), "no speech"),
        (lambda pcm: noise(5 * RATE, 0.1), "no speech"),
        (lambda pcm: np.concatenate([pcm[:RATE], silence(5)]), r"only [01]\.\d s of speech"),
    ],
)
def test_too_little_speech_is_refused_with_the_minimum(speech, make, cause):
    with pytest.raises(InputError, match=f"{cause}.*at least 1.5 s"):
        prepare_reference(Clip(make(speech.pcm), RATE))


@pytest.mark.parametrize(
    ("flaw", "spoil"),
    [
        ("under 3 s", lambda pcm: Clip(pcm[: round(2.2 * RATE)], RATE)),
        ("short", lambda pcm: Clip(pcm[: round(4.5 * RATE)], RATE)),
        ("clipped", lambda pcm: Clip(np.clip(pcm * 6, -1, 1) / 2, RATE)),
        ("noisy", lambda pcm: Clip(pcm + noise(len(pcm), pcm.std() / 4), RATE)),
        ("narrow-band", lambda pcm: Clip(resample(pcm, RATE, 8000), 8000)),
        ("narrow-band", lambda pcm: Clip(resample(resample(pcm, RATE, 8000), 8000, 96_000), 96_000)),
    ],
)
def test_each_flaw_gets_its_own_warning(speech, flaw, spoil):
    (warning,) = prepare_reference(spoil(speech.pcm)).clip.warnings
    assert flaw in warning


def test_very_quiet_speech_is_raised_and_the_sources_warnings_are_kept(speech):
    quiet = speech.pcm * (10 ** (-45 / 20) / np.abs(speech.pcm).max())
    clip = prepare_reference(Clip(quiet, RATE, ["It is cut off."])).clip
    assert np.abs(clip.pcm).max() == pytest.approx(0.25)
    assert clip.warnings == ["It is cut off."]
