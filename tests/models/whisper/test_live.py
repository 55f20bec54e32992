from itertools import count, pairwise

import numpy as np

from speech.audio.decode import read_audio
from speech.events import Words
from speech.models.whisper import transcriber
from speech.models.whisper.agreement import Agreement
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


def test_unbroken_speech_loses_and_doubles_no_word_at_the_windows_edges(engine, speech, passes):
    pcm = speech(UNBROKEN)
    events = in_lockstep(engine, pcm)
    assert heard(events) == plain(UNBROKEN)
    assert max(seconds for seconds, _ in passes) < len(pcm) / RATE * 0.75
    assert all(before.end <= after.start for before, after in pairwise(final_words(events)))

    updates = [event for event in events if isinstance(event, Words)]
    assert updates[1].tentative and not updates[-1].tentative
    assert len(final_words(updates[: len(updates) // 2])) > 10


def test_words_after_ten_silent_minutes_have_the_right_time(engine, speech, passes):
    pcm = np.concatenate([silence(300), noise(300, 0.002), speech(SHORT) * 0.05, silence(2)])
    events = in_lockstep(engine, pcm, step_seconds=5)
    assert heard(events) == plain(SHORT)
    words = final_words(events)
    assert 599.8 < words[0].start < 600.4 and words[-1].end < 600.2 + len(speech(SHORT)) / RATE
    assert len(passes) == 1 and passes[0][0] < 3


def test_a_pause_makes_every_word_final(engine, speech):
    *open_stream, closing = in_lockstep(engine, np.concatenate([speech(SHORT), silence(1)]))
    assert heard(open_stream) == plain(SHORT)
    assert closing.final == closing.tentative == ()


def test_german_is_detected_live(engine):
    path = next(row["path"] for row in human_clips() if row["language"] == "de")
    events = in_lockstep(engine, read_audio(path, RATE).pcm, step_seconds=1.5)
    assert {"dieses", "nötig", "bilden"} <= set(heard(events))
    assert events[-1].language == "de"


def test_held_audio_is_bounded_when_speech_yields_no_words(speech):
    class Mute:
        language = None
        longest = 0

        def glance(self, audio, speech, settled):
            self.longest = max(self.longest, audio.seconds)
            return []

        transcribe = glance

    recogniser = Mute()
    agreement = Agreement(recogniser)
    for chunk in np.array_split(np.tile(speech(UNBROKEN), 4), 40):
        agreement.hear(chunk)
    assert 5 < recogniser.longest < 10


def test_a_model_slower_than_the_clock_skips_ahead_says_so_and_keeps_its_times(engine, speech, monkeypatch):
    ticks = count(step=20)
    monkeypatch.setattr(transcriber, "monotonic", lambda: next(ticks))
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
    assert heard(events) == plain(SHORT)
    assert 39.8 < final_words(events)[0].start < 40.4
