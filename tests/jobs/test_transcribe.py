from dataclasses import astuple, replace
from itertools import groupby

import numpy as np
import pytest
import soundfile

from speech.audio.clip import Clip
from speech.audio.decode import AudioFile
from speech.errors import InputError, ModelError
from speech.events import Notice, Stored, Word, Words, text_of
from speech.jobs.correct import redo_request
from speech.jobs.label import label_speakers
from speech.jobs.request import Caller
from speech.jobs.seam import Resume, restart_time
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library.documents.transcript import Transcript
from speech.library.visitors import owner
from speech.models.catalogue import CATALOGUE
from tests.server.api import stand_ins
from tests.support import jobs
from tests.support.dialogue import RATE, TURNS, dialogue
from tests.support.history import correct
from tests.support.needs import SPEECH_CLIPS


@pytest.fixture(autouse=True)
def _meter(monkeypatch):
    """A model that writes a word every half second, for the tests to which words do not matter."""
    monkeypatch.setitem(CATALOGUE, "meter", stand_ins.ENTRIES["meter"])


def turns_of(words):
    return [(who, text_of(turn).lower()) for who, turn in groupby(words, lambda word: word.speaker)]


def speakers_at(words, channel, *seconds):
    return [word.speaker for word in words if word.channel == channel and word.start in seconds]


def resuming(entry_id, start):
    entry = owner().history.get_closed(entry_id)
    return Resume(entry, entry.replay(Transcript, provisional=False), start)


def stored(engine, request, live=None):
    stream = transcribe(engine, request, Caller(keeps=True))
    if live is not None:
        for chunk in np.array_split(live, 20):
            stream.send(chunk)
        stream.end()
    events = list(stream)
    entry = next(event.entry for event in events if isinstance(event, Stored))
    return entry, [word for event in events if isinstance(event, Words) for word in event.final]


@pytest.mark.usefixtures("speaker_model")
def test_two_people_at_once_on_two_channels_are_both_transcribed_and_labelled(engine, say, tmp_path):
    first, second = dialogue(say)
    soundfile.write(tmp_path / "a.wav", np.column_stack([first, np.roll(second, RATE // 2)]), RATE)
    transcript = jobs.transcribe(engine, source=AudioFile(tmp_path / "a.wav"), speakers=True).result()
    (one, said), (other, answered) = turns_of(transcript.words)
    assert (one, other) == ("Speaker 1", "Speaker 2")
    assert "walk to the market" in said and "on a small farm" in answered


def test_near_silence_gives_no_words_while_quiet_speech_does(engine, say):
    pcm = dialogue(say)[0]
    faint, quiet = (Clip(pcm * (10 ** (db / 20) / np.abs(pcm).max()), RATE) for db in (-85, -45))
    assert Notice("No speech found.", "no_speech") in list(jobs.transcribe(engine, source=faint))
    assert "walk to the market" in jobs.transcribe(engine, source=quiet).result().text


@pytest.mark.usefixtures("speaker_model")
def test_live_captions_name_a_saved_voice_and_number_the_others(engine, say):
    first, second = dialogue(say)
    owner().voices.add("John", say("This is how I sound when I read a sentence aloud.", TURNS[1][1]))
    request = TranscribeRequest(model="meter", sample_rate=RATE, speakers=True)
    entry, running = stored(engine, request, np.concatenate([first, second, first]))
    for words in (running, owner().history.get(entry).document(Transcript).words):
        assert speakers_at(words, 0, 2, 8, 14) == ["Speaker 1", "John", "Speaker 1"]


@pytest.mark.usefixtures("speaker_model")
def test_a_meeting_has_two_sides_in_one_recording_and_can_be_redone_with_speakers(engine, say):
    first, second = dialogue(say)
    sides = np.column_stack([np.concatenate([first, 0 * first]), np.concatenate([second, first])])
    request = TranscribeRequest(model="meter", sample_rate=RATE, meeting=True)
    entry, words = stored(engine, request, sides.reshape(-1))
    assert {(word.channel, word.speaker) for word in words} == {(0, "You"), (1, "Others")}
    assert [word.text for word in words if word.start == 8 and word.speaker == "You"] == [" -120"]
    history = owner().history
    np.testing.assert_allclose(soundfile.read(history.get(entry).audio)[0], sides.clip(-1, 1), atol=1e-4)

    again, _ = stored(engine, redo_request(history, entry, "meter", speakers=True))
    redone = history.get(again).document(Transcript).words
    assert speakers_at(redone, 0, 2) + speakers_at(redone, 1, 2, 8) == ["You", "Speaker 1", "Speaker 2"]
    assert history.get(entry).document(Transcript).words == tuple(words)


@pytest.mark.usefixtures("speaker_model")
def test_resumed_captions_know_their_speakers_again_and_give_a_newcomer_a_new_name(engine, say):
    first, second = dialogue(say)
    request = TranscribeRequest(model="meter", sample_rate=RATE, speakers=True)
    entry, _ = stored(engine, request, first)
    stored(engine, replace(request, resume=resuming(entry, 6)), np.concatenate([second, first]))
    words = owner().history.get(entry).document(Transcript).words
    assert speakers_at(words, 0, 2, 8, 14) == ["Speaker 1", "Speaker 2", "Speaker 1"]


def test_resumed_captions_hear_stored_words_again_and_keep_each_once(engine):
    request = TranscribeRequest(model="meter", sample_rate=RATE, meeting=True)
    sides = np.full((5 * RATE, 2), 0.1, np.float32)
    _, whole = stored(engine, request, sides.reshape(-1))
    entry, first = stored(engine, request, sides[: 3 * RATE].reshape(-1))
    start = restart_time(first, channels=2)
    assert start == 1.5
    stored(engine, replace(request, resume=resuming(entry, start)), sides[int(start * RATE) :].reshape(-1))
    kept = owner().history.get(entry)
    assert kept.seconds == 5
    assert sorted(map(astuple, kept.document(Transcript).words)) == sorted(map(astuple, whole))


@pytest.mark.parametrize(
    ("ends", "start"), [((), 0), ((1,), 0), ((40, 36), 34.5), ((40, 2), 28.5), ((40,), 28.5)]
)
def test_a_meeting_resumes_early_enough_for_words_that_waited_their_turn(ends, start):
    words = [Word(" So", end - 1, end, channel=channel) for channel, end in enumerate(ends)]
    assert restart_time(words, channels=2) == start


def test_the_words_come_even_if_the_speaker_model_does_not(engine, monkeypatch):
    def refuse(*arguments):
        raise ModelError("The hub is down.")

    engine.unload("speakers")
    monkeypatch.setattr("speech.hub.downloads.cached", lambda *arguments: None)
    monkeypatch.setattr("speech.hub.downloads.download", refuse)
    clip = Clip(np.full(RATE, 0.1, np.float32), RATE)
    stream = jobs.transcribe(engine, model="meter", source=clip, speakers=2)
    (notice,) = [event for event in stream if isinstance(event, Notice)]
    assert notice.warning and "not told apart" in notice.text and "The hub is down." in notice.text
    assert {word.speaker for word in stream.result().words} == {None}


def test_a_meeting_refuses_audio_that_is_not_in_pairs(engine):
    with (
        jobs.transcribe(engine, model="meter", meeting=True) as stream,
        pytest.raises(InputError, match="2 channels"),
    ):
        stream.send(np.zeros(3, np.float32))


def test_a_correction_is_saved_and_the_exports_follow(engine):
    entry, _ = stored(
        engine, TranscribeRequest(model="meter", source=Clip(np.full(RATE, 0.1, np.float32), RATE))
    )
    history = owner().history
    correct(history, entry, {"type": "speaker", "line": 0, "speaker": "Ada"})
    lines = correct(history, entry, {"type": "text", "line": 0, "text": "Hello there"}).lines
    assert [(line.speaker, line.text, line.end) for line in lines] == [("Ada", "Hello there", 1)]
    assert (history.get(entry).text, history.get(entry).export("txt")) == (
        "Hello there",
        "Ada: Hello there\n",
    )
    for bad, cause in (
        ({"type": "undo"}, "no correction"),
        ({"type": "text", "line": 0, "text": 5}, "text: "),
    ):
        with pytest.raises(InputError, match=cause):
            correct(history, entry, bad)


@pytest.mark.usefixtures("speaker_model")
def test_labels_are_added_to_a_corrected_transcript_and_can_be_undone(engine, say):
    first, second = dialogue(say)
    source = Clip(np.concatenate([first, second]), RATE)
    entry, _ = stored(engine, TranscribeRequest(model="meter", source=source))
    history = owner().history
    corrected = correct(history, entry, {"type": "text", "line": 0, "text": "Well " * 14})
    labelled = label_speakers(engine, entry, None, Caller()).result().after
    assert history.get(entry).document(Transcript) == labelled and labelled.text == corrected.text
    assert labelled.speakers == ["Speaker 1", "Speaker 2"] and speakers_at(labelled.words, 0, 8) == [
        "Speaker 2"
    ]
    undone = correct(history, entry, {"type": "restore", "revision": corrected.revision})
    assert undone.lines == corrected.lines


@pytest.mark.usefixtures("speaker_model")
def test_a_lone_voice_can_go_without_a_label(engine, say):
    request = {"model": "meter", "source": Clip(dialogue(say)[0], RATE), "speakers": True}
    assert jobs.transcribe(engine, **request, label_lone_speaker=False).result().speakers == []


def test_the_redo_of_a_cancelled_file_has_its_own_title_and_is_not_called_complete(engine):
    history = owner().history
    source = Clip(np.full(RATE, 0.1, np.float32), RATE)
    entry, _ = stored(engine, TranscribeRequest(model="meter", source=source, file_name="memo.wav"))
    history.amend(entry, state="ended early")
    for _ in range(2):
        entry, _ = stored(engine, redo_request(history, entry, "meter"))
        assert (history.get(entry).title, history.get(entry).state) == ("memo, with Meter", "ended early")


@pytest.mark.parametrize("dropped", [False, True])
def test_skipped_live_audio_is_transcribed_at_the_end_and_put_in_its_place(engine, monkeypatch, dropped):
    def skipping(self, context, audio, options):
        async def updates():
            async for update in usual(self, context, audio, options):
                yield replace(update, final=(), skipped=0.5) if audio.live and update.heard == 1 else update

        return updates()

    usual = stand_ins.Meter.transcribe
    monkeypatch.setattr(stand_ins.Meter, "transcribe", skipping)
    levels = np.repeat(np.float32([[1, 0.1], [0.1, 0.01], [0.01, 1], [0.1, 0.1]]), RATE // 2, axis=0)
    request = TranscribeRequest(model="meter", sample_rate=RATE, meeting=True)
    stream = transcribe(engine, request, Caller(keeps=True))
    stream.send(levels)
    for event in stream:
        if isinstance(event, Words) and event.heard == 2:
            stream.cancel() if dropped else stream.end()
    (entry,) = owner().history.list()
    if dropped:
        assert len(entry.document(Transcript).gaps) == 2
        stored(engine, replace(request, resume=resuming(entry.id, 2)), levels[:0])
    transcript = entry.document(Transcript)
    for speaker, expected in (("You", " 0 -20 -40 -20"), ("Others", " -20 -40 0 -20")):
        assert text_of(word for word in transcript.words if word.speaker == speaker) == expected
    assert not transcript.gaps


def case(name):
    path = SPEECH_CLIPS.parent / "cases" / name
    return AudioFile(path) if path.exists() else pytest.skip("needs the folder of cases")


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("joined.mp3", 9.9), ("preskip.opus", 11.4), ("gap-of-10s.mkv", 19.9), ("audio-starts-at-5s.mp4", 10.4)],
)
def test_odd_files_have_their_length_and_no_warning(name, seconds):
    file = case(name)
    assert (sum(map(len, file)) / file.sample_rate, file.warnings) == (pytest.approx(seconds, abs=0.1), [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "track", "phrases", "notices"),
    [
        ("german-then-default-english.mkv", None, ["For a full hour"], ["tracks"]),
        ("speech-on-track-2.mkv", None, [], ["tracks", "no_speech"]),
        ("speech-on-track-2.mkv", 2, ["For a full hour"], []),
        (
            "two-speakers-at-once.wav",
            None,
            ["confused complaint against the wizard", "horizon seems extremely distant"],
            [],
        ),
        ("near-silence.mp3", None, [], ["no_speech"]),
    ],
)
def test_media_as_people_bring_it(engine, name, track, phrases, notices):
    stream = jobs.transcribe(engine, source=case(name), track=track)
    assert [event.code for event in stream if isinstance(event, Notice)] == notices
    assert all(phrase in stream.result().text for phrase in phrases)
