from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from speech.engine import Engine, ModelSettings, Settings, admission
from speech.engine.admission import Activity, Admission
from speech.engine.metrics import Load, Metrics
from speech.engine.workers import Timing
from speech.errors import BusyError, InputError
from speech.events import Audio, Ready, Words
from speech.models.catalogue import CATALOGUE
from speech.runtime import machine
from speech.runtime.context import CALL_FRAME, CALL_RATE
from tests.support import jobs, stand_ins
from tests.support.cases import case

WHISPER, CASCADE = CATALOGUE["whisper"], CATALOGUE["cascade"]


class TwoCores:
    """Admission on a clock of its own, with streams whose calls take as long as the test says."""

    def __init__(self, monkeypatch):
        self.now, self.metrics = 0.0, Metrics(lambda: Load(0, 0, 0, 0, {}))
        self.admission = Admission(2, self.metrics)
        monkeypatch.setattr(admission, "perf_counter", lambda: self.now)

    def join(self, spec, lossless=False):
        self.admission.admit(stream := Activity(live=True, lossless=lossless), spec)
        self.admission.streams.add(stream)
        return stream

    def room_for(self, spec):
        """How many streams an idle machine admits."""
        self.admission.streams.clear()
        while True:
            try:
                self.join(spec)
            except BusyError:
                count = len(self.admission.streams)
                self.admission.streams.clear()
                return count

    def run(self, spec, took, audio, period=None, streams=1, steps=100, lossless=False):
        self.admission.observe(stream := self.join(spec, lossless), Ready(""))
        for step in range(1, steps + 1):
            self.now += period or max(took, audio)
            stream.timed(Timing(took, streams))
            frame = Audio(np.zeros(CALL_FRAME), CALL_RATE)
            self.admission.observe(stream, frame if spec.job == "talk" else Words((), (), step * audio))

    def frames(self):
        return [
            self.metrics.registry.get_sample_value(f"antiphon_{n}_total") for n in ("frames", "late_frames")
        ]


@pytest.fixture
def cores(monkeypatch):
    return TwoCores(monkeypatch)


@pytest.mark.parametrize(
    ("stream", "room"),
    [
        pytest.param({"took": 0.12, "audio": 0.5}, 8, id="a fast machine"),
        pytest.param({"took": 0.9, "audio": 0.9}, 2, id="a slow one"),
        pytest.param({"took": 20, "audio": 6}, 1, id="a lone caller is never refused"),
        pytest.param({"took": 0.002, "audio": 0.5}, 4, id="silence teaches nothing"),
        pytest.param(
            {"took": 0.6, "audio": 6, "period": 0.6, "lossless": True},
            4,
            id="nor does audio ahead of the clock",
        ),
        pytest.param({"took": 1.2, "audio": 1.2, "streams": 4}, 4, id="nor do the longer steps of a crowd"),
        pytest.param({"took": 9, "audio": 6, "streams": 2}, 1, id="but a crowd that is far behind does"),
    ],
)
def test_a_models_cost_is_learned_from_its_calls(cores, stream, room):
    assert cores.room_for(WHISPER) == 4
    cores.run(WHISPER, **stream)
    assert cores.room_for(WHISPER) == room


def test_a_call_fits_beside_captions_even_if_each_is_always_computing(cores):
    cores.run(WHISPER, took=1.5, audio=1.5)
    cores.run(CASCADE, took=0.08, audio=0.08)
    assert cores.admission.load() == pytest.approx(2, abs=0.2)
    cores.admission.streams.clear()
    cores.join(WHISPER), cores.join(CASCADE)
    with pytest.raises(BusyError, match="full with live streams"):
        cores.join(WHISPER)


@pytest.mark.parametrize(
    ("spec", "took", "audio", "frames"),
    [
        (CASCADE, 0.01, 0.08, [4, 0]),
        (CASCADE, 0.1, 0.08, [4, 4]),
        (WHISPER, 0.3, 0.5, [25, 0]),
        (WHISPER, 0.6, 0.5, [25, 25]),
        (WHISPER, 1.5, 2.0, [100, 100]),
        (CATALOGUE["voxtral"], 0.1, 0.08, [0, 0]),  # the scheduler counts these
    ],
)
def test_the_light_models_count_among_the_frames(cores, spec, took, audio, frames):
    cores.run(spec, took, audio, steps=4)
    assert cores.frames() == frames


@pytest.mark.parametrize("audio", [0.03, 0.1, 0.37, 0.5, 1.01])
def test_frames_are_counted_whole_and_none_is_lost_to_rounding(cores, audio):
    cores.run(WHISPER, took=2, audio=audio, steps=101)
    assert cores.frames() == [round(101 * audio / 0.08)] * 2


def test_the_transcribers_beside_full_duplex_calls_are_admitted_like_captions(cores):
    with ExitStack() as stack:
        calls = [cores.join(CATALOGUE["personaplex"]) for _ in range(32)]
        for call in calls[:4]:
            stack.enter_context(cores.admission.reserve(call, WHISPER))
        with pytest.raises(BusyError):
            stack.enter_context(cores.admission.reserve(calls[4], WHISPER))
        with pytest.raises(BusyError):
            cores.join(WHISPER)
    assert cores.admission.load() == 0


def first_event(stream):
    try:
        return next(event for event in stream if isinstance(event, Ready))
    except BusyError as error:
        return error


def test_of_many_callers_at_once_those_too_many_are_refused_before_ready(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.setitem(CATALOGUE, "echo", replace(stand_ins.ENTRIES["echo"], live_cost=0.6))
    with Engine() as engine, ExitStack() as stack:
        streams = [stack.enter_context(jobs.talk(engine, model="echo")) for _ in range(16)]
        admitted = [stream for stream in streams if isinstance(first_event(stream), Ready)]
        assert len(admitted) == 3
        assert engine.metrics.registry.get_sample_value("antiphon_live_load") == pytest.approx(0.9)
        admitted[0].cancel()
        assert isinstance(first_event(stack.enter_context(jobs.talk(engine, model="echo"))), Ready)


def test_a_large_model_refuses_before_ready():
    settings = Settings({"voxtral": ModelSettings(case("voxtral", "tiny").folder, "cpu", slots=1)})
    with Engine(settings) as engine, jobs.transcribe(engine, model="voxtral") as first:
        assert isinstance(first_event(first), Ready)
        assert "slots are in use" in str(first_event(jobs.transcribe(engine, model="voxtral")))


def test_live_whisper_is_counted_in_frames(engine):
    def frames():
        return engine.metrics.registry.get_sample_value("antiphon_frames_total")

    before, stream = frames(), jobs.transcribe(engine)
    stream.send(np.zeros(2 * CALL_RATE))
    stream.end()
    stream.result()
    assert frames() - before == 25


def test_the_owner_can_state_the_capacity(monkeypatch):
    monkeypatch.setenv("ANTIPHON_CAPACITY", "3.5")
    assert Settings().capacity == 3.5
    for wrong in ("0", "many", "nan"):
        monkeypatch.setenv("ANTIPHON_CAPACITY", wrong)
        with pytest.raises(InputError, match="ANTIPHON_CAPACITY"):
            Settings()
