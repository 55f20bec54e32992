import asyncio
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from speech.audio.pcm import level_db
from speech.errors import InputError
from speech.events import Audio, Notice, Spoken
from speech.jobs.narration import plan as planning
from speech.jobs.narration.cast import Performer
from speech.jobs.narration.estimate import Estimate
from speech.jobs.narration.reading import Draft
from speech.jobs.narration.request import Planner
from speech.jobs.narration.script import ScriptTurn
from speech.jobs.speak import SpeakRequest, read_aloud
from speech.models.catalogue import CATALOGUE
from speech.models.options import Reference, SpeakOptions
from speech.text.lexicon import Lexicon

PIPER, VOXCPM2, COSYVOICE3 = (CATALOGUE[name] for name in ("piper", "voxcpm2", "cosyvoice3"))
RATE = 16_000
SENTENCE = "This sentence is long enough to set the voice of all those that follow it."


class OneModel:
    """A cast of one model's presets, and of these saved voices."""

    def __init__(self, spec, voice, saved):
        self.default = Performer(voice, spec)
        voices = {name: name for name in spec.presets} | saved
        self.cast = {name.casefold(): Performer(each, spec, name, name) for name, each in voices.items()}

    def named(self, label):
        return self.cast.get(label.casefold())


def planner(text, spec, options, pronunciations=None, live=False, saved=None):
    request = SpeakRequest(text=text, voice=options.voice, live=live, **options.values())
    return Planner(request, OneModel(spec, options.voice, saved or {}), Lexicon(pronunciations or {}))


def plan(text, spec, options, preview=False, **how):
    return planning.joined_stages(planner(text, spec, options, **how).stages(preview))


class Tones:
    """A synthesizer and its context. Each piece is a tone that starts and ends at its peak."""

    sample_rate = RATE

    def __init__(self, amplitudes=(0.2,), seconds=4):
        self.amplitudes, self.seconds = amplitudes, seconds
        self.calls, self.made, self.events = [], [], []
        self.heard_before_the_end = False

    def admit(self, spec):
        pass

    def borrow(self, spec, kind):
        return nullcontext(self)

    async def emit(self, event):
        self.events.append(event)

    async def work(self, call, *args, **keywords):
        return call(*args, **keywords)

    async def speak(self, context, text, options):
        amplitude = self.amplitudes[len(self.calls) % len(self.amplitudes)]
        seconds = self.seconds if isinstance(self.seconds, int) else self.seconds[len(self.calls)]
        pcm = tone(amplitude, seconds)
        self.calls.append((text, options))
        self.made.append(pcm.copy())
        for chunk in np.split(pcm, seconds * 10):
            yield chunk
        if len(self.calls) == 1:
            self.heard_before_the_end = bool(self.of(Audio))

    def run(self, text, spec=VOXCPM2, **options):
        options = SpeakOptions(**options)
        asyncio.run(
            read_aloud(self, planner(text, spec, options, live=options.live), Draft(), None, [], False)
        )
        self.pcm = np.concatenate([event.pcm for event in self.of(Audio)])
        return self

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def pieces(self):
        return [self.pcm[round(s.start * RATE) : round(s.end * RATE)] for s in self.of(Spoken)]


def tone(amplitude, seconds=1):
    return (amplitude * np.cos(2 * np.pi * 100 * np.arange(seconds * RATE) / RATE)).astype(np.float32)


def clip(amplitude=0, transcript=None):
    return Reference(tone(amplitude), RATE, transcript)


def test_pieces_stream_with_their_voices_gain_under_a_peak_limit_and_join_without_clicks():
    tones = Tones(amplitudes=(0.005, 0.05, 0.9)).run(f"{SENTENCE}\n\n" * 3, voice=clip(0.05))
    assert tones.heard_before_the_end
    assert tones.pcm.dtype == np.float32
    assert [len(piece) for piece in tones.pieces()] == [4 * RATE] * 3
    whisper, usual, _ = (level_db(piece) for piece in tones.pieces())
    assert (whisper, usual) == pytest.approx((-40, -20), abs=0.1)
    assert 0.6 < np.abs(tones.pcm).max() < 0.631
    steepest_tone = np.abs(tones.pcm).max() * 2 * np.pi * 100 / RATE
    assert np.abs(np.diff(tones.pcm, prepend=0, append=0)).max() < 1.2 * steepest_tone


def test_for_a_file_a_runaway_or_silent_piece_is_made_again():
    tones = Tones(amplitudes=(0.2, 0, 0.2), seconds=(30, 4, 5)).run(SENTENCE, live=False, seed=1)
    assert len({options.seed for _, options in tones.calls}) == 3
    assert (len(tones.pcm), tones.of(Notice)) == (5 * RATE, [])
    hopeless = Tones(seconds=30).run(SENTENCE, live=False)
    assert len(hopeless.pcm) == 30 * RATE and "far too long" in hopeless.of(Notice)[0].text
    assert len(Tones(seconds=30).run(SENTENCE).calls) == 1


def test_every_piece_of_a_voice_gets_one_language_and_so_one_mode():
    tones = Tones().run(f"{SENTENCE}\n\nIch habe drei Katzen.\n\n{SENTENCE}", COSYVOICE3, voice=clip())
    assert [options.language for _, options in tones.calls] == ["en"] * 3


def test_a_long_text_is_planned_only_as_far_as_it_is_needed(monkeypatch):
    spelled = []
    monkeypatch.setattr("speech.text.prepare.spell_numbers", lambda text, *_: spelled.append(text) or text)
    next(
        planning.stages(
            [ScriptTurn(f"{SENTENCE} " * 1000, Performer(None, PIPER))], SpeakOptions(), Lexicon({})
        )
    )
    assert len(spelled) < 2 * planning.STAGE_PIECES


def test_a_designed_voice_becomes_the_reference_of_later_pieces():
    tones = Tones().run(f"Hi. {SENTENCE}\n\nTwo.\n\nThree.", style="an old sailor")
    (first, designed), (_, second), (_, third) = tones.calls
    assert first == f"Hi. {SENTENCE}"
    assert designed.voice is None
    assert second.voice is third.voice
    assert second.voice.transcript == first
    np.testing.assert_array_equal(second.voice.pcm, tones.made[0])


def test_a_short_first_piece_is_extended_until_it_is_a_usable_reference():
    tones = Tones(seconds=2).run("One. [pause 1s] Two.\n\nThree.\n\nFour.")
    assert [options.voice.transcript for _, options in tones.calls[1:]] == ["One.", "One. Two.", "One. Two."]


def test_each_piece_has_the_given_voice_and_its_own_seed():
    voice = clip()
    tones = Tones().run("One.\n\nTwo.\n\nThree.", voice=voice, seed=7)
    assert [options.opening for _, options in tones.calls] == [True, False, False]
    assert [(options.voice, options.seed) for _, options in tones.calls] == [
        (voice, 7),
        (voice, 8),
        (voice, 9),
    ]


def test_pauses_are_as_long_as_written():
    tones = Tones().run("[pause 250ms]One. [pause 1.5s][Pause 500 ms] Two. [pause]", voice=clip())
    assert [(spoken.text, spoken.start) for spoken in tones.of(Spoken)] == [("One.", 0.25), ("Two.", 6.25)]
    assert len(tones.pcm) == 10.75 * RATE


def test_a_script_changes_voice_at_saved_names_only():
    voices = {"Ada": clip(), "Bo Li": clip()}
    text = "Intro.\nada: Hello,\nBo.\nBo Li: Hi.\nNote: this."
    pieces = plan(text, PIPER, SpeakOptions("en_US-john-medium"), saved=voices).pieces
    assert [(piece.text, piece.performer.voice) for piece in pieces] == [
        ("Intro.", "en_US-john-medium"),
        ("Hello, Bo.", voices["Ada"]),
        ("Hi.", voices["Bo Li"]),
        ("Note: this.", voices["Bo Li"]),
    ]


@pytest.mark.parametrize("label", ["Example", "note", "Step 2", "Summary", "Q"])
def test_a_common_label_never_switches_the_voice_and_a_notice_names_those_that_do(label):
    voices = {label: clip(), "Ada": clip(), "Day Lewis": clip()}
    planned = plan(
        f"{label}: A cat.\nAda: Hi.\nDay Lewis: Oh.\nAda: Bye.", PIPER, SpeakOptions(), saved=voices
    )
    assert (planned.pieces[0].typed, planned.pieces[0].performer.voice) == (f"{label}: A cat.", None)
    assert [notice.text for notice in planned.notices] == [
        "The text switches to the voices 'Ada', 'Day Lewis'."
    ]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "March fifth"),
        ({"language": "en-GB"}, "May"),
        ({"voice": "en_GB-alan-medium"}, "May"),
        ({"voice": "en_GB-alan-medium", "language": "en-US"}, "March fifth"),
    ],
)
def test_the_region_of_the_language_or_else_of_the_voice_decides_how_a_date_is_read(options, said):
    assert said in plan("It is due on 3/5/2024.", PIPER, SpeakOptions(**options)).pieces[0].text


def test_raw_leaves_text_seed_and_output_untouched():
    text = " **2** <|endofprompt|> [pause 1s] One. Two."
    tones = Tones().run(text, raw=True, seed=5)
    assert tones.calls == [(text, SpeakRequest(text=text, raw=True, seed=5))]
    np.testing.assert_array_equal(tones.pcm, tones.made[0])


@pytest.mark.parametrize("speed", [0.25, 1.5, 4])
def test_a_model_without_speed_is_stretched_at_the_same_pitch(speed):
    tones = Tones().run("One.", speed=speed)
    assert tones.calls[0][1].speed == 1
    assert len(tones.pcm) / RATE == pytest.approx(4 / speed, rel=0.05)
    assert np.abs(np.fft.rfft(tones.pcm)).argmax() * RATE / len(tones.pcm) == pytest.approx(100, abs=2)


def test_a_model_with_speed_is_left_to_it():
    tones = Tones().run("One.", COSYVOICE3, speed=2, voice=clip())
    assert (tones.calls[0][1].speed, len(tones.pcm)) == (2, 4 * RATE)


def test_progress_estimates_the_time_left_from_the_speed_so_far(monkeypatch):
    clock = type("Clock", (), {"now": 0, "monotonic": lambda: clock.now})
    monkeypatch.setattr("speech.jobs.narration.estimate.time", clock)
    (piece,) = plan(SENTENCE, PIPER, SpeakOptions()).pieces
    estimate = Estimate(5 * (len(SENTENCE) + 1), [True, False, True])
    for clock.now, kept in ((1, True), (4001, False), (8001, False)):
        estimate.finish(piece, kept)
    progress = estimate.within(piece, 0)
    assert (progress.text, progress.fraction) == ("Speaking chapter 1 of 2: about 2 h 13 min left", 0.6)


def notices(text, spec, **options):
    request = SpeakRequest(text=text, **options)
    return " ".join(notice.text for notice in plan(text, spec, request, preview=True).notices)


def test_an_option_that_the_model_lacks_is_named():
    plain = replace(PIPER, options=frozenset())
    assert all(
        name in notices("Hi.", plain, style="sad", steps=4, seed=0) for name in ("style", "steps", "seed")
    )
    assert "speed" in notices("Hi.", plain, speed=2, raw=True)
    assert notices("Hi.", VOXCPM2, style="sad", steps=4, seed=0, speed=2) == ""


def test_a_voice_that_lacks_the_language_names_one_that_has_it():
    german, japanese = "Ich habe 3 Katzen und einen Hund.", "東京は日本の首都です。"
    assert "de_DE-thorsten-medium" in notices(german, PIPER)
    assert notices(german, PIPER, voice="de_DE-thorsten-medium") == ""
    assert "VoxCPM2" in notices(japanese, COSYVOICE3)
    assert notices(japanese, VOXCPM2) == notices("北京是首都。", COSYVOICE3) == ""


def test_a_voice_of_another_language_sets_that_of_the_numbers():
    assert (
        plan("Zimmer 12", PIPER, SpeakOptions(voice="de_DE-thorsten-medium")).pieces[0].text == "Zimmer zwölf"
    )


def texts(text, spec, **how):
    return [piece.text for piece in plan(text, spec, SpeakOptions(), **how).pieces]


def test_words_in_a_script_that_the_voice_lacks_are_left_out_with_a_warning():
    text = "The sign said Привет and 你好 and π."
    assert texts(text, PIPER) == ["The sign said and and pi."]
    assert all(word in notices(text, PIPER) for word in ("Привет", "ru_RU-irina", "你好", "zh_CN-huayan"))
    assert texts("Привет, мир.", PIPER, preview=True) == ["Привет, мир."]
    assert notices(text, VOXCPM2) == ""
    assert "voxcpm2" in notices("The sign said שלום to us.", COSYVOICE3)


def test_gaps_grow_from_sentences_to_paragraphs_to_headings():
    pieces = plan("One. Two.\n\nThree.\n# Four\nFive.", PIPER, SpeakOptions()).pieces
    none, sentence, paragraph, before, after = (piece.silence for piece in pieces)
    assert 0 == none < sentence < paragraph < before == after


def test_a_pronunciation_changes_only_what_is_spoken():
    (piece,) = plan("Siobhan has $5", VOXCPM2, SpeakOptions(), pronunciations={"siobhan": "Shivawn"}).pieces
    assert (piece.text, piece.typed) == ("Shivawn has five dollars.", "Siobhan has $5")


def test_sentences_are_packed_for_the_cloning_models():
    text = f"No. {f'{SENTENCE} ' * 8}Yes.\n\nNext,"
    assert [piece.count(".") for piece in texts(text, VOXCPM2)] == [5, 5, 1]
    assert [piece.count(".") for piece in texts(text, VOXCPM2, live=True)] == [2, 4, 4, 1]
    assert len(texts(text, PIPER)) == 11
    assert texts('He said "go"\n\n“Go!”\n\n你好，', VOXCPM2) == ['He said "go".', "“Go!”", "你好。"]


def test_a_preset_can_be_a_speaker():
    pieces = plan("Hi.\n**en_US-john-medium:** Hello.", PIPER, SpeakOptions()).pieces
    assert [(piece.typed, piece.performer.voice) for piece in pieces] == [
        ("Hi.", None),
        ("Hello.", "en_US-john-medium"),
    ]


def test_only_a_label_that_looks_like_a_speaker_is_called_unknown():
    assert "'Bob'" in notices("en_US-john-medium: Hi.\nBob: Hello.\nNote: this.", PIPER)
    assert "'Ann', 'Bob'" in notices("Ann: Hi.\nBob: Hello.", PIPER)
    assert (
        notices("Note: It rains.\nWarning: It pours.\nName: Bob\nHe said: go.\nVerdict: Fine.", PIPER) == ""
    )


def test_sound_tags_reach_cosyvoice_alone():
    assert plan("Oh [breath] well.", COSYVOICE3, SpeakOptions(clip())).pieces[0].text == "Oh [breath] well."
    assert "left out" in notices("Oh [breath] well.", PIPER)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "is empty"),
        ("🎉 [pause 1s]", "no words"),
        ("Wait [pause 5] here", "500ms"),
        ("Wait [pause 9999s]", "limit"),
        ("a" * 2_000_001, "2,000,000"),
        ("Привет, мир.", "ru_RU-irina-medium"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unusable_text_is_refused_by_the_plan(text, cause):
    with pytest.raises(InputError, match=cause):
        plan(text, PIPER, SpeakOptions())


@pytest.mark.parametrize(("spec", "voice"), [(COSYVOICE3, None), (VOXCPM2, "Nobody")])
def test_a_missing_voice_is_refused_by_the_plan(spec, voice):
    with pytest.raises(InputError, match="saved voice"):
        plan("Hello.", spec, SpeakOptions(voice))
