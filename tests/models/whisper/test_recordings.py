from itertools import pairwise

import jiwer
import numpy as np
import pytest

from speech.audio.decode import read_audio
from speech.errors import InputError
from speech.events import Words
from speech.models.options import TranscribeOptions
from speech.models.whisper.network import Network
from speech.runtime.feed import Feed
from tests.models.whisper.support import (
    RATE,
    UNBROKEN,
    final_words,
    heard,
    noise,
    notices,
    plain,
    recorded,
    silence,
)
from tests.support.needs import human_clips

FIRST = "The children walked to the river in the morning."
SECOND = "The teacher bought a new table for the kitchen."


def test_every_word_of_a_recording_in_several_pieces_has_its_time(engine, speech):
    sentences = [FIRST, SECOND] * 3
    slots = [np.pad(speech(text), (RATE // 2, 4 * RATE))[: 4 * RATE] for text in sentences]
    events = recorded(engine, np.concatenate(slots))
    assert heard(events) == plain(" ".join(sentences))
    words = final_words(events)
    for index, word in enumerate(words):
        slot_start = index // 9 * 4
        assert slot_start + 0.3 < word.start <= word.end < slot_start + 4
    assert all(before.end <= after.start for before, after in pairwise(words))
    last = [event for event in events if isinstance(event, Words)][-1]
    assert (last.heard, last.tentative, last.language) == (24, (), "en")


def test_very_quiet_speech_after_loud_speech_is_transcribed(engine, speech):
    faint = speech(SECOND) / np.abs(speech(SECOND)).max() * 10 ** (-45 / 20)
    events = recorded(engine, np.concatenate([speech(FIRST), silence(1), faint]))
    assert heard(events) == plain(f"{FIRST} {SECOND}")


@pytest.mark.parametrize(
    "pcm",
    [
        silence(0),
        silence(0.01),
        silence(20),
        noise(20, 0.001),
        noise(20, 0.1),
        (0.2 * np.sin(np.arange(20 * RATE) * 2 * np.pi * 50 / RATE)).astype(np.float32),
    ],
    ids=["nothing", "an instant", "silence", "faint noise", "loud noise", "hum"],
)
def test_no_speech_is_never_decoded(engine, passes, pcm):
    events = recorded(engine, pcm)
    assert not final_words(events) and not passes
    assert [notice.code for notice in notices(events)] == ["no_speech"]


@pytest.mark.parametrize(("seconds", "window"), [(0, 8), (8, 15), (16, 20)])
def test_a_turn_without_word_times_takes_one_short_pass(engine, speech, passes, monkeypatch, seconds, window):
    monkeypatch.delattr(Network, "align")
    pcm = np.concatenate([speech(FIRST), speech(UNBROKEN), speech(SECOND)])
    pcm = pcm[: max(seconds * RATE, len(speech(FIRST)))]

    async def turn(context):
        async with context.borrow("whisper") as whisper:
            options = TranscribeOptions(language="en", word_times=False)
            return [update async for update in whisper.transcribe(context, Feed.of(pcm, RATE), options)]

    assert heard(engine.run(turn).result())[:9] == plain(FIRST)
    assert [size for _, size in passes] == [window]


@pytest.mark.parametrize("failure", ["stops early", "loops"])
def test_a_failed_pass_is_repeated_on_less_audio(engine, speech, monkeypatch, failure):
    decode = Network.decode

    def fail_once(self, encoded, language, forced, limit, beams):
        monkeypatch.setattr(Network, "decode", decode)
        opening = decode(self, encoded, language, forced, limit, beams)[:3]
        return opening if failure == "stops early" else (opening * limit)[:limit]

    monkeypatch.setattr(Network, "decode", fail_once)
    words = heard(recorded(engine, np.concatenate([speech(FIRST), silence(1.5), speech(SECOND)])))
    said = plain(f"{FIRST} {SECOND}")
    assert said in (words, words[:2] + words[3:])  # a cut in mid-speech may leave a stray sound


def test_near_silence_is_not_raised_into_words(engine, speech, passes):
    events = recorded(engine, speech(FIRST) / np.abs(speech(FIRST)).max() * 10 ** (-78 / 20))
    assert not passes and [notice.code for notice in notices(events)] == ["no_speech"]


def test_a_chosen_language_is_not_detected(engine, speech, monkeypatch):
    monkeypatch.delattr(Network, "languages")
    events = recorded(engine, speech(FIRST), TranscribeOptions(language="en-GB"))
    assert heard(events) == plain(FIRST)


@pytest.mark.parametrize("code", ["xx", "translate", "<|en|>"])
def test_an_unknown_language_is_refused(engine, code):
    with pytest.raises(InputError, match=r"has no language .* Choose from: af, "):
        recorded(engine, silence(1), TranscribeOptions(language=code))


def test_the_word_error_rate_on_human_english_stays_low(engine):
    """One clip of each speaker, joined, with the language left to detect."""
    rows = {row["speaker"]: row for row in reversed(human_clips()) if row["language"] == "en"}.values()
    words = heard(recorded(engine, np.concatenate([read_audio(row["path"], RATE).pcm for row in rows])))
    said = plain(" ".join(row["transcript"] for row in rows))
    assert jiwer.wer(" ".join(said), " ".join(words)) < 0.1  # 7 errors in 103 words when measured


def test_german_and_chinese_in_one_recording_keep_their_languages(engine):
    clips = {row["language"]: row for row in human_clips()}
    german, chinese = (read_audio(clips[language]["path"], RATE).pcm for language in ("de", "zh"))
    events = recorded(engine, np.concatenate([german, silence(2), chinese]))
    assert {"dieses", "nötig", "lebensräume"} <= set(heard(events))
    text = "".join(word.text for word in final_words(events))
    # Whisper writes homophones and traditional forms, and which ones depends on the processor's rounding.
    spoken = set(filter(str.isalpha, clips["zh"]["transcript"]))
    assert len(spoken & set(text)) >= len(spoken) / 2 and "\ufffd" not in text
    languages = [event.language for event in events if isinstance(event, Words) and event.final]
    assert (languages[0], languages[-1]) == ("de", "zh")
