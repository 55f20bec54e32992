"""What is spoken is what is shown, whatever was edited, remade, stopped or stored by an earlier release."""

import hashlib
import random
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from speech.audio.decode import read_audio
from speech.events import Audio, Spoken
from speech.jobs.audiobook import FileRequest, speak_to_file
from speech.jobs.remake import RemakeRequest, choose_take, remake
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, preview, speak
from speech.library.documents.speech import Speech, piece_record, source_record
from speech.library.history import History
from speech.library.visitors import Visitor
from speech.models.catalogue import CATALOGUE
from speech.models.presets import Preset, Presets
from speech.models.spec import ModelSpec
from speech.text.books import Book, Chapter
from speech.text.rewording import reworded
from tests.jobs.test_speak import kept, samples
from tests.support.history import add

RELEASED = Path(__file__).with_name("released") / "6b656db"
WORDS = ["Yes.", "No.", "It is on Monday.", "It is cancelled.", "Go on.", "Come in.", "We sail at dawn."]
VOICES = {"v_low": 8000, "v_high": 8000, "v_fine": 16_000}  # with their model's rate


def level(text, voice):
    return (zlib.crc32(f"{text} {voice}".encode()) % 4000 + 100) / 8192


class Levels:
    """Speech is a steady level that stands for its words and voice. Its length stands for its seed."""

    def __init__(self, sample_rate):
        self.sample_rate, self.made = sample_rate, []

    async def speak(self, context, text, options):
        self.made.append(text)
        seconds = 0.05 + options.seed % 50 / 1000
        yield np.full(round(seconds * self.sample_rate), level(text, options.voice), np.float32)


MODELS = {rate: Levels(rate) for rate in VOICES.values()}


async def load_8000(context, folder, placement):
    return MODELS[8000]


async def load_16000(context, folder, placement):
    return MODELS[16_000]


@pytest.fixture
def caller(tmp_path, monkeypatch):
    for rate in MODELS:
        voices = Presets([Preset(name, name) for name in VOICES if VOICES[name] == rate])
        spec = ModelSpec(
            f"levels-{rate}",
            "speak",
            "Levels",
            f"{__name__}:load_{rate}",
            "MIT",
            options=frozenset({"seed"}),
            voices=voices,
        )
        monkeypatch.setitem(CATALOGUE, spec.name, spec)
    return Caller(Visitor(tmp_path), keeps=True)


def asking(text, base=None):
    return SpeakRequest(text=text, voice="v_low", language="en", base=base)


def newly_said():
    """What the models have said since the last call."""
    texts = [text for model in MODELS.values() for text in model.made]
    for model in MODELS.values():
        model.made.clear()
    return texts


def assert_says_what_it_shows(entry, lines):
    speech, audio = entry.document(Speech), read_audio(entry.export("wav"))
    assert entry.text == "\n".join(lines)
    typed = [line.rpartition(": ")[2] for line in lines]
    shown = [piece.take.typed for piece in speech.pieces]
    assert shown == (typed if entry.state == "complete" else typed[: len(shown)])
    assert [cue.split("\n")[2] for cue in entry.export("srt").strip().split("\n\n")] == shown
    for piece, spoken in zip(speech.pieces, speech.timeline, strict=True):
        heard = audio.pcm[round((spoken.start + spoken.end) / 2 * audio.sample_rate)]
        assert heard == pytest.approx(level(piece.take.say or piece.take.typed, piece.take.voice), abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_what_is_spoken_is_what_is_shown(engine, caller, seed):
    """Every step reads the history afresh, as after a reload."""
    chance, history = random.Random(seed), caller.visitor.history

    def new_line():
        return chance.choice(["", "", "", "v_high: ", "v_fine: "]) + chance.choice(WORDS)

    lines, entry = [new_line() for _ in range(6)], None
    for _ in range(20):
        action = (
            chance.choice(["speak", "edit", "stop", "remake", "reword", "say", "voice", "choose"])
            if entry
            else "speak"
        )
        if action in ("speak", "edit", "stop"):
            for _ in range(0 if action == "speak" else 2):
                at = chance.randrange(len(lines))
                lines[at : at + chance.randrange(2)] = [
                    new_line() for _ in range(chance.randrange(len(lines) < 3, 3))
                ]
            request = asking("\n".join(lines), entry and entry.id)
            planned = [
                (piece.text, piece.performer.id) for piece in preview(engine, request, caller).result().pieces
            ]
            stream = speak(engine, request, caller)
            for event in stream:
                if action == "stop" and isinstance(event, Spoken):
                    stream.cancel()
            entry = history.list()[0]
            spoken = [(piece.text, piece.voice) for piece in entry.document(Speech).timeline]
            assert spoken == planned[: len(spoken)]
        else:
            piece = chance.choice(entry.document(Speech).pieces)
            if action == "choose":
                new = choose_take(caller.visitor, entry.id, piece.number, chance.randrange(len(piece.takes)))
            else:
                fields = {"reword": "text", "say": "say", "voice": "voice"}
                value = chance.choice([*VOICES, ""] if action == "voice" else WORDS)
                change = {fields[action]: value} if action in fields else {}
                new = remake(engine, RemakeRequest(entry.id, piece.number, **change), caller).result()
                assert new.takes[:-1] == piece.takes and new.take is new.takes[-1]
                assert new.take.typed == change.get("text", piece.take.typed)
            lines[piece.number] = lines[piece.number].removesuffix(piece.take.typed) + new.take.typed
        assert_says_what_it_shows(entry := history.get(entry.id), lines)


def test_a_rewording_never_reaches_another_text(engine, caller):
    first = kept(speak, engine, asking("Go on. It is on Monday."), caller)
    remake(engine, RemakeRequest(first.id, 1, "It is cancelled."), caller).result()
    for base in (None, first.id):
        other = kept(speak, engine, asking("It is on Monday.\nCome in.", base), caller)
        assert_says_what_it_shows(other, ["It is on Monday.", "Come in."])


def test_edits_outlive_a_changed_text_and_a_stop_and_their_audio_is_stored_once(engine, caller):
    first = kept(speak, engine, asking("Go on.\nYes.\nCome in.\nYes."), caller)
    remake(engine, RemakeRequest(first.id, 3, say="Yeah.", voice="v_fine"), caller).result()
    lines = ["No.", "Go on.", "Come in.", "Yes."]
    stopped = kept(speak, engine, asking("\n".join(lines), first.id), caller)
    stopped.save_journal([*stopped.journal()][:2])
    replace(stopped, state="ended early").save()
    newly_said()
    entry = kept(speak, engine, asking("\n".join(lines), stopped.id), caller)
    last = entry.document(Speech).pieces[-1]
    assert (entry.id, newly_said(), len(last.takes)) == (stopped.id, [], 2)
    assert (last.take.say, last.take.voice) == ("Yeah.", "v_fine")
    assert (entry.folder / last.take.file).samefile(first.folder / last.take.file)
    caller.visitor.history.remove(first.id)
    assert_says_what_it_shows(entry, lines)


def test_the_models_of_a_script_make_one_stream(engine, caller):
    events = list(speak(engine, asking("Yes.\nv_fine: No."), caller))
    audio = [event for event in events if isinstance(event, Audio)]
    assert {event.sample_rate for event in audio} == {16_000}
    assert sum(len(event.pcm) for event in audio) == round(events[-1].end * 16_000)


def test_a_remake_in_a_long_speech_writes_and_parses_what_one_in_a_short_one_does(
    engine, caller, monkeypatch
):
    piece = (first := kept(speak, engine, asking("Yes."), caller)).document(Speech).pieces[0]
    written = []
    for count in (10, 5000):
        records = [
            source_record("Yes. " * count),
            *(piece_record(replace(piece, number=n)) for n in range(count)),
        ]
        entry = add(caller.visitor.history, "speech", records, request=first.request)
        before = psutil.Process().io_counters().write_chars
        with monkeypatch.context() as patch:
            patch.delattr(Speech, "replay")
            remake(engine, RemakeRequest(entry.id, 7), caller).result()
        written.append(psutil.Process().io_counters().write_chars - before)
    assert written[1] < written[0] + 2000 < 10_000


def test_a_damaged_record_or_take_costs_only_its_own_sentence(engine, caller):
    lines = ["Yes.", "No.", "Go on."]
    entry = kept(speak, engine, asking("\n".join(lines)), caller)
    (entry.folder / entry.document(Speech).pieces[0].take.file).write_bytes(b"\0" * 40)
    entry.save_journal(
        {**record, "takes": [None]} if record.get("number") == 1 else record for record in entry.journal()
    )
    assert not samples(entry, 0).any() and samples(entry, 1).max() == pytest.approx(
        level("Go on.", "v_low"), abs=1e-4
    )
    newly_said()
    assert_says_what_it_shows(kept(speak, engine, asking("\n".join(lines), entry.id), caller), lines)
    assert newly_said() == ["Yes.", "No."]


@pytest.mark.parametrize(
    ("text", "sentences", "expected"),
    [
        ("Yes. Yes. Yes.", [("Yes.", "Yes."), ("Yes.", "No!")], "Yes. No! Yes."),
        ("# Hi\n\nCome **in**. Come in.", [("Hi", "Hi"), ("Come in.", "Go.")], "# Hi\n\nGo. Come in."),
        ("*Come* in, *do*. Bye.", [("Come in, do.", "Go.")], "Go. Bye."),
        ("Ada: Ada.\nBo: Hi.", [("Ada.", "Me."), ("Hi.", "Oh.")], "Ada: Me.\nBo: Oh."),
        ("[pause] pause here. [pause 1s] Go", [("pause here.", "Stop.")], "[pause] Stop. [pause 1s] Go"),
        (
            "See [it](http://a.b/go). Go\non.",
            [("See it.", "See it."), ("Go on.", "End.")],
            "See [it](http://a.b/go). End.",
        ),
        ("He said: “Go!” [Then](a.b) $5.", [("He said: “Go!”", "Hush."), ("Then $5.", "So.")], "Hush. So."),
        (
            "<think>Go.</think> So $1/2$. Go. Over.",
            [("So 1 over 2.", "So."), ("Go.", "No.")],
            "<think>Go.</think> So $1/2$. No. Over.",
        ),
        ("你好。你好。", [("你好。", "你好。"), ("你好。", "再见。")], "你好。再见。"),
    ],
)
def test_a_rewording_changes_its_own_place_in_the_text(text, sentences, expected):
    assert reworded(text, sentences, has_labels=True) == expected


@pytest.fixture
def released(tmp_path):
    """Written by that commit: speech that was stopped and then reworded, and an unfinished run."""
    return Caller(Visitor(shutil.copytree(RELEASED, tmp_path / "home")), keeps=True)


def test_speech_that_6b656db_stopped_goes_on_with_its_rewording_and_can_be_edited(engine, released, made):
    (old,) = released.visitor.history.list()
    before = [samples(old, index) for index in range(2)]
    entry = kept(speak, engine, SpeakRequest(text=old.text, speed=2, base=old.id), released)
    assert (entry.id, entry.state, made) == (old.id, "complete", ["Go on.", "Bye."])
    remake(engine, RemakeRequest(old.id, 1, "3 men."), released).result()
    assert [piece.typed for piece in old.document(Speech).timeline] == [
        "Cancelled.",
        "3 men.",
        "Go on.",
        "Bye.",
    ]
    choose_take(released.visitor, old.id, 1, 0)
    for index in range(2):
        np.testing.assert_array_equal(samples(old, index), before[index])


def test_a_run_that_6b656db_left_unfinished_goes_on(engine, released, made, tmp_path):
    """That release kept only the chosen chapters of a book."""
    name = hashlib.sha256(bytes((output := tmp_path / "tides.wav").resolve())).hexdigest()[:16]
    (run,) = History(shutil.copytree(RELEASED / "run", released.visitor.folder / "unfinished" / name)).list()
    opening = samples(run, 0)
    book = Book("Tides", (Chapter("Ebb", "Low."), Chapter("Flood", "High. Go on."), Chapter("End", "Bye.")))
    speak_to_file(
        engine, FileRequest(SpeakRequest(text=book.only([2, 3]), speed=2), output), released
    ).result()
    assert made == ["Go on.", "Bye."] and not run.folder.exists()
    np.testing.assert_array_equal(read_audio(output).pcm[: len(opening)], opening)


def test_speech_of_29e977b_keeps_its_sentences_when_its_text_grows(engine, tmp_path, made):
    home = shutil.copytree(Path(__file__).parents[1] / "library/released/29e977b", tmp_path / "home")
    old = (caller := Caller(Visitor(home), keeps=True)).visitor.history.list()[-1]
    entry = kept(speak, engine, SpeakRequest(text=f"Oh. {old.text}", speed=1.25, base=old.id), caller)
    assert made == ["Oh."] and "2 boats." in entry.export("srt")
    np.testing.assert_array_equal(samples(entry, 2), samples(old, 1))
