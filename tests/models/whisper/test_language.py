import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from speech.audio.spans import Span
from speech.events import Words
from speech.models.options import TranscribeOptions
from speech.models.whisper import language
from speech.models.whisper.language import LanguageTracker, system_language
from tests.models.whisper.support import RATE, heard, human, in_lockstep, notices, recorded, silence


def languages(events):
    return [event.language for event in events if isinstance(event, Words) and event.final]


@pytest.mark.parametrize("speaker", [1998, 2033])
def test_three_seconds_of_accented_english_are_english_and_the_doubt_is_told(engine, speaker, monkeypatch):
    monkeypatch.setattr(language, "system_language", lambda: "C")
    events = recorded(engine, human(f"cases/english-3s-{speaker}"))
    assert languages(events) == ["en"] and "".join(heard(events)).isascii()
    assert [notice.code for notice in notices(events)] == ["language_unsure"]


@pytest.mark.parametrize(
    ("locale", "guesses", "scores", "taken", "assumed"),
    [
        ("de_AT", {"nl": 0.5, "de": 0.3}, {"nl": -1.2, "de": -0.6}, "de", True),
        ("de_AT", {"ar": 0.5, "en": 0.4, "de": 0.01}, {"ar": -1.4, "en": -0.6, "de": -1.3}, "en", False),
        ("xx_XX", {"ja": 0.3, "en": 0.1}, {"ja": -2.2, "en": -2.6}, "en", True),
        ("en_GB", {"es": 0.45, "en": 0.3}, {"es": -0.5, "en": -1.2}, "es", False),
        ("en_GB", {"hi": 0.6, "en": 0.0001}, {"hi": -0.9, "en": -0.7}, "hi", False),
        ("en_GB", {"zh": 0.99, "en": 0.01}, {}, "zh", False),
    ],
    ids=["usual", "a third", "gibberish", "reads better", "a fluent translation", "certain"],
)
def test_an_unsure_guess_must_give_the_better_transcript(
    network, monkeypatch, locale, guesses, scores, taken, assumed
):
    monkeypatch.setattr(language, "system_language", lambda: locale)
    scripted = SimpleNamespace(
        tokenizer=network.tokenizer,
        languages=lambda encoded: guesses,
        opening=lambda encoded, name, limit: ([name], scores[name]),
    )
    tracker = LanguageTracker(scripted, None)
    assert tracker.listen(None, [Span(0, 2)], continued=False) is None
    assert (tracker.current, tracker.assumed) == (taken, assumed)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no locale variables")
def test_the_usual_language_is_the_locales(monkeypatch):
    monkeypatch.setenv("LC_ALL", "pt_BR.UTF-8")
    assert system_language() == "pt_BR"


def test_no_word_is_lost_at_a_change_of_language(engine):
    words = heard(recorded(engine, human("cases/german-then-english")))
    assert words[0] == "dieses" and "dienten when is a lobster" in " ".join(words)


@pytest.mark.slow
@pytest.mark.parametrize("transcribe", [recorded, in_lockstep])
def test_a_change_after_a_brief_pause_is_followed_both_ways(engine, transcribe):
    english, german = human("speech/librispeech-1089-134691")[: 51 * RATE // 10], human("speech/fleurs-de")
    pcm = np.concatenate([english, silence(0.1), german[13 * RATE // 10 : 77 * RATE // 10], english])
    text = " ".join(heard(transcribe(engine, pcm)))
    assert re.search("no longer dieses sediment war nötig .* wildtiere d[a-z]+ for a full hour", text)


@pytest.mark.parametrize("transcribe", [recorded, pytest.param(in_lockstep, marks=pytest.mark.slow)])
def test_a_translation_is_english(engine, transcribe):
    events = transcribe(engine, human("speech/fleurs-de"), TranscribeOptions(translate=True))
    assert {"sediment", "was", "to"} <= set(heard(events)) and "dieses" not in heard(events)
    assert set(languages(events)) == {"en"}
