from itertools import count, pairwise
from types import SimpleNamespace

import jiwer
import numpy as np
import pytest

from speech.audio import vad
from speech.audio.decode import read_audio
from speech.events import Words
from speech.models.options import TranscribeOptions
from speech.models.whisper.decoding import WhisperRecogniser
from speech.runtime.asr import streaming
from speech.runtime.asr.agreement import Agreement
from speech.runtime.asr.recogniser import Attempt, Hypothesis
from tests.models.whisper.support import (
    RATE,
    UNBROKEN,
    final_words,
    heard,
    in_lockstep,
    noise,
    notices,
    plain,
    silence,
)
from tests.support import jobs
from tests.support.needs import human_clips

SHORT = "Please close the door."


@pytest.mark.parametrize("step_seconds", [2, pytest.param(1, marks=pytest.mark.slow)])
def test_unbroken_speech_loses_and_doubles_no_word_at_the_windows_edges(engine, speech, passes, step_seconds):
    pcm = speech(UNBROKEN)
    events = in_lockstep(engine, pcm, step_seconds=step_seconds)
    assert heard(events) == plain(UNBROKEN)
    assert max(seconds for seconds, _ in passes) < len(pcm) / RATE * 0.75
    assert all(before.end <= after.start for before, after in pairwise(final_words(events)))

    updates = [event for event in events if isinstance(event, Words)]
    assert updates[1].tentative and not updates[-1].tentative
    assert len(final_words(updates[: len(updates) // 2])) > 10


@pytest.mark.parametrize("quiet", [40, pytest.param(600, marks=pytest.mark.slow)])
def test_words_after_a_long_silence_have_the_right_time(engine, speech, passes, quiet):
    pcm = np.concatenate([silence(quiet / 2), noise(quiet / 2, 0.002), speech(SHORT) * 0.05, silence(2)])
    events = in_lockstep(engine, pcm, step_seconds=5)
    assert heard(events) == plain(SHORT)
    words = final_words(events)
    assert -0.2 < words[0].start - quiet < 0.4 and words[-1].end - quiet < 0.2 + len(speech(SHORT)) / RATE
    assert len(passes) == 1 and passes[0][0] < 3


def test_a_pause_makes_every_word_final(engine, speech):
    *open_stream, closing = in_lockstep(engine, np.concatenate([speech(SHORT), silence(1)]))
    assert heard(open_stream) == plain(SHORT)
    assert closing.final == closing.tentative == ()


@pytest.mark.slow
def test_german_is_detected_live(engine):
    path = next(row["path"] for row in human_clips() if row["language"] == "de")
    events = in_lockstep(engine, read_audio(path, RATE).pcm, step_seconds=1.5)
    assert {"dieses", "nötig", "bilden"} <= set(heard(events))
    assert events[-1].language == "de"


def test_held_audio_is_bounded_when_speech_yields_no_words(speech):
    class Mute:
        language, timed = None, True
        longest = 0

        def transcribe(self, audio, speech, prefix):
            self.longest = max(self.longest, audio.seconds)
            return []

        def attempt(self, *args, greedy):
            return Attempt(self.transcribe(*args), None)

    recogniser = Mute()
    agreement = Agreement(recogniser)
    for chunk in np.array_split(np.tile(speech(UNBROKEN), 4), 40):
        agreement.hear(chunk)
    assert 5 < recogniser.longest < 10


def test_a_model_slower_than_the_clock_skips_ahead_says_so_and_keeps_its_times(engine, speech, monkeypatch):
    ticks = count(step=20)
    monkeypatch.setattr(streaming, "monotonic", lambda: next(ticks))
    with jobs.transcribe(engine, sample_rate=RATE) as stream:
        stream.send(np.concatenate([silence(20), speech(SHORT), silence(20)])[: 40 * RATE])
        events = []
        for event in stream:
            events.append(event)
            if getattr(event, "code", None) == "too_slow":
                stream.send(speech(SHORT))
                stream.end()
    (notice,) = notices(events)
    assert "20.0 s" in notice.text and "33.5 s of audio were skipped" in notice.text
    assert "whisper-tiny" in notice.text
    assert heard(events) == 2 * plain(SHORT)
    assert 39.8 < final_words(events)[0].start < 40.4
    skipped, later = stream.result().lines
    assert 19.8 < skipped.start < 20.4 and later.start == final_words(events)[0].start


def test_a_model_too_slow_to_hear_audio_twice_says_so_and_skips_nothing(engine, speech, passes, monkeypatch):
    monkeypatch.setattr(streaming, "monotonic", lambda: 6 * len(passes))
    events = in_lockstep(engine, np.concatenate([speech(UNBROKEN), silence(1)]))
    assert jiwer.wer(" ".join(plain(UNBROKEN)), " ".join(heard(events))) < 0.1  # 3 errors in 49 words
    (notice,) = notices(events)
    assert notice.code == "too_slow" and "6 s" in notice.text and len(passes) <= 4


def test_a_pass_that_ends_early_on_a_new_word_does_not_make_it_final(speech):
    first, wrong = (
        Hypothesis(text, (), start, start + 0.2, 0.5) for text, start in ((" The", 0), (" chill", 0.2))
    )
    attempts = [[first], [first, wrong], [wrong]]
    recogniser = SimpleNamespace(
        language="en",
        timed=True,
        lookahead_seconds=0,
        attempt=lambda *_, greedy: Attempt(attempts.pop(0), None),
    )
    agreement, pcm = Agreement(recogniser), speech(UNBROKEN)
    finals = [agreement.hear(part).final for part in np.split(pcm[: 2 * RATE], [RATE, 7 * RATE // 4])]
    assert wrong.word not in finals[1] and wrong.word in finals[2]


def test_a_stream_goes_on_when_a_skip_ends_in_the_last_sound_of_a_word(network, monkeypatch):
    """Its first window began before the skip, so what is left of the sound is too short to be speech."""

    def any_sound_is_speech(outputs, inputs):
        return np.float32(inputs["input"][0, vad.CONTEXT :].any()), inputs["state"]

    monkeypatch.setattr(vad, "_session", lambda: SimpleNamespace(run=any_sound_is_speech))
    agreement = Agreement(WhisperRecogniser(network, TranscribeOptions("en")))
    agreement.hear(np.zeros(500, np.float32))
    agreement.finish()
    agreement.endpointer.skip(8 * RATE)
    words = agreement.hear(np.concatenate([noise(1, 0.1)[: 3 * vad.WINDOW - 500], silence(0.6)]))
    assert words.final == words.tentative == ()
    assert words.heard == pytest.approx(8 + 3 * vad.WINDOW_SECONDS + 0.6)
