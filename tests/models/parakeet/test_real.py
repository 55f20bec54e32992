"""Parakeet on its published weights, which are downloaded here."""

from itertools import pairwise

import jiwer
import numpy as np
import pytest

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.events import Words
from speech.models.options import TranscribeOptions
from tests.models.whisper.support import (
    RATE,
    UNBROKEN,
    at_16k,
    final_words,
    heard,
    human,
    in_lockstep,
    notices,
    plain,
    recorded,
    silence,
)
from tests.support import jobs
from tests.support.needs import human_clips

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def _downloaded(engine):
    jobs.transcribe(engine, model="parakeet", source=Clip(silence(1), RATE), consent=True).result()


def test_human_english_has_few_errors_and_they_are_the_doubtful_words(engine):
    rows = {row["speaker"]: row for row in human_clips() if row["language"] == "en"}.values()
    pcm = np.concatenate([read_audio(row["path"], RATE).pcm for row in rows])
    words = final_words(recorded(engine, pcm, model="parakeet"))
    said = plain(" ".join(row["transcript"] for row in rows))
    assert jiwer.wer(" ".join(said), " ".join(plain("".join(word.text for word in words)))) < 0.05
    assert all(before.start <= before.end <= after.start for before, after in pairwise(words))
    wrong = [word.confidence for word in words if plain(word.text)[0] not in said]
    assert np.mean(wrong) < 0.85 < np.mean([word.confidence for word in words])


def test_live_words_are_neither_lost_nor_doubled_and_become_final_in_mid_sentence(engine, say):
    events = in_lockstep(engine, at_16k(say(UNBROKEN)), model="parakeet")
    assert heard(events) == plain(UNBROKEN)
    updates = [event for event in events if isinstance(event, Words)]
    assert updates[1].tentative and len(final_words(updates[: len(updates) // 2])) > 10


@pytest.mark.parametrize("transcribe", [recorded, in_lockstep])
def test_english_around_chinese_loses_neither(engine, transcribe):
    english = human("speech/librispeech-1089-134691")
    pcm = np.concatenate([english, human("speech/fleurs-zh")[: 7 * RATE], english])
    events = transcribe(engine, pcm, model="parakeet")
    text = " ".join(heard(events))
    assert text.count("he had paced up and down waiting but he could wait no longer") == 2
    assert "垂直" in text and "月" in text
    assert "other_model" in [notice.code for notice in notices(events)]


def test_two_of_its_own_languages_in_one_excerpt_are_both_written(engine):
    text = " ".join(heard(recorded(engine, human("cases/german-then-english"), model="parakeet")))
    assert text.startswith("dieses sediment war nötig") and "dienten when is a lobster" in text


def test_a_translation_is_whispers_and_says_so(engine):
    events = recorded(engine, human("speech/fleurs-de"), TranscribeOptions(translate=True), "parakeet")
    assert {"sediment", "was", "to"} <= set(heard(events))
    assert [notice.code for notice in notices(events)] == ["other_model"]


def test_a_vocabulary_mends_a_name_and_changes_nothing_else(engine, say):
    text = "Please send the report to Kathryn Smythe before the lobby closes."
    pcm, terms = at_16k(say(text)), "Kathryn Smythe, Kubernetes\nRepo, Bea Ford, Lobos, 晓雪"
    assert heard(recorded(engine, pcm, model="parakeet")) != plain(text)
    assert heard(recorded(engine, pcm, TranscribeOptions(vocabulary=terms), "parakeet")) == plain(text)


def test_very_quiet_speech_after_loud_speech_is_written(engine, say):
    loud = at_16k(say(text := "The teacher bought a new table for the kitchen."))
    pcm = np.concatenate([loud, silence(1), loud / np.abs(loud).max() * 10 ** (-45 / 20)])
    assert heard(recorded(engine, pcm, model="parakeet")) == 2 * plain(text)
