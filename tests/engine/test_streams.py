import asyncio
import gc
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from speech.engine import Engine, ModelSettings, Settings, hardware
from speech.engine.intake import Microphone
from speech.engine.stream import QUEUED_EVENTS
from speech.errors import AntiphonError, BusyError, ConsentError, InputError, ModelError
from speech.events import Audio, Notice, Progress, Ready
from speech.hub import downloads
from speech.models.catalogue import CATALOGUE
from speech.runtime import call
from speech.runtime.feed import Feed
from tests.models.personaplex.support import recorded_options
from tests.support import jobs, stand_ins
from tests.support.cases import case


def test_steps_run_on_the_engine_thread_and_other_calls_do_not(engine):
    async def job(context):
        return await context.step(threading.current_thread), await context.work(threading.current_thread)

    stepping, working = engine.run(job).result()
    assert stepping.name == "antiphon-engine" and working.name.startswith("antiphon-worker")


def test_a_caller_who_stops_reading_holds_up_only_their_own_stream(engine):
    sent, full = [], threading.Event()

    async def chatter(context):
        for number in range(1000):
            if number == QUEUED_EVENTS:
                full.set()
            await context.emit(Progress(str(number)))
            sent.append(number)

    stream = engine.run(chatter)
    assert full.wait(60)
    assert engine.run(lambda context: context.work(len, sent)).result() == QUEUED_EVENTS

    async def read():
        return [int(event.text) async for event in stream]

    assert asyncio.run(read()) == list(range(1000))


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (RuntimeError("CUDA out of memory. Tried..."), "ran out of memory"),
        (KeyError("x"), "failed with KeyError"),
    ],
)
def test_a_step_that_raises_names_its_cause(engine, error, message):
    def step():
        raise error

    with pytest.raises(ModelError, match=message):
        engine.run(lambda context: context.step(step)).result()
    assert engine.run(lambda context: context.step(abs, -1)).result() == 1


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_a_stream_that_is_ended_cleans_up(how):
    cleaned = []

    async def job(context):
        try:
            await context.emit(Progress("started"))
            await asyncio.Event().wait()
        finally:
            await context.step(cleaned.append, True)

    with Engine() as engine:
        stream = engine.run(job)
        next(iter(stream))
        stream.cancel() if how == "cancel" else engine.close()
        assert list(stream) == [] and cleaned
    with pytest.raises(AntiphonError, match="closed"):
        engine.run(job)


def tiny_settings(*models):
    return Settings({name: ModelSettings(case(name, "tiny").folder, "cpu") for name in models})


def test_live_audio_is_checked_and_a_flood_is_refused():
    with (
        Engine(tiny_settings("personaplex")) as engine,
        jobs.talk(engine, recorded_options(), "personaplex") as stream,
    ):
        with pytest.raises(InputError, match="mono"):
            stream.send(np.zeros((2, 1920)))
        for _ in range(3):
            stream.send(np.full(24000 * 100, np.nan))
        with pytest.raises(BusyError, match="sent faster"):
            stream.result()


def test_a_large_download_needs_consent(monkeypatch, tmp_path):
    fetched = []
    monkeypatch.setattr(downloads, "cached", lambda *_: None)
    monkeypatch.setattr(downloads, "download", lambda repo, *_: fetched.append(repo) or tmp_path)
    monkeypatch.setenv("ANTIPHON_MODELS", "voxcpm2, whisper")
    with Engine() as engine:
        with pytest.raises(ConsentError, match=r"8\.9 GB.*`models download voxtral`"):
            jobs.transcribe(engine, model="voxtral").result()
        assert not fetched
        engine.download("voxtral", consent=True).result()
        engine.download("voxcpm2").result()
        engine.download("whisper-tiny").result()
    assert len(set(fetched)) == 4  # VoxCPM2 brings Whisper, to transcribe references


def test_the_least_recently_used_idle_model_leaves_when_memory_is_short(monkeypatch):
    async def use(context, name):
        async with context.borrow(name) as model:
            return weakref.ref(model)

    async def job(context):
        async with context.borrow("echo"):  # the oldest, but in use
            first = await use(context, "personaplex")
            await use(context, "voxtral")
            monkeypatch.setattr(hardware, "free_memory", lambda device: 0 if first() else 2**40)
            await use(context, "voxcpm2")

    monkeypatch.setitem(CATALOGUE, "echo", stand_ins.ENTRIES["echo"])
    with Engine(tiny_settings("personaplex", "voxtral", "voxcpm2")) as engine:
        engine.run(job).result()
        assert engine.loaded() == ["echo", "voxtral", "voxcpm2"]


def test_a_failed_load_is_tried_again(tmp_path):
    with Engine(Settings({"personaplex": ModelSettings(tmp_path / "model", "cpu")})) as engine:
        (tmp_path / "model").mkdir()
        with pytest.raises(ModelError, match="missing or damaged"):
            jobs.talk(engine, recorded_options(), "personaplex").result()
        (tmp_path / "model").rmdir()
        (tmp_path / "model").symlink_to(case("personaplex", "tiny").folder)
        stream = jobs.talk(engine, recorded_options(), "personaplex")
        assert any(isinstance(event, Audio) for event in stream)


@pytest.mark.parametrize(("step_seconds", "burst", "too_slow"), [(0.2, 0, True), (0.03, 40, False)])
def test_delay_never_accumulates_and_a_slow_machine_is_told(monkeypatch, step_seconds, burst, too_slow):
    now, events, backlogs = [0.0], [], []
    monkeypatch.setattr(call, "time", SimpleNamespace(monotonic=lambda: now[0]))

    async def emit(event):
        events.append(event)

    async def converse():
        microphone = Feed(24000, live=True)
        clock = call.CallClock(SimpleNamespace(emit=emit), microphone, "Choose the cascade.")
        microphone.write(np.ones(burst * 1920, np.float32))
        for _ in range(100):
            passed = max(step_seconds, 0.08 - microphone.backlog / 24000)
            now[0] += passed
            microphone.write(np.ones(round(passed * 24000), np.float32))
            await clock.next_frame(agent_finished=False)
            backlogs.append(microphone.backlog / 24000)
        return clock.seconds

    seconds = asyncio.run(converse())
    assert max(backlogs[-30:]) < 1
    assert seconds == pytest.approx(0.08 * (100 + sum(isinstance(event, Audio) for event in events)))
    told = [event.text for event in events if isinstance(event, Notice)]
    assert ["200 ms" in text and "Choose the cascade." in text for text in told] == [True] * too_slow


def test_a_cancelled_streams_state_is_freed_even_from_a_cycle(monkeypatch):
    monkeypatch.setattr("speech.engine.engine.TIDY_SECONDS", 0)
    freed = threading.Event()

    async def job(context):
        cycle = [np.zeros(1)]
        cycle.append(cycle)
        weakref.finalize(cycle[0], freed.set)
        await context.emit(Ready("Any"))
        await asyncio.Future()

    gc.disable()
    try:
        with Engine() as engine, engine.run(job) as stream:
            next(iter(stream))
            stream.cancel()
            assert freed.wait(30)
    finally:
        gc.enable()


def test_a_lossless_sender_waits_for_room_and_loses_nothing(engine):
    microphone, second = Microphone(100, lossless=True), np.ones(100, np.float32)
    reading, backlogs = threading.Event(), []

    async def job(context):
        async with microphone.feeds(context, 100, lambda pcm: None) as (feed,):
            await context.io(reading.wait)
            while len(await feed.read(100)):
                backlogs.append(feed.backlog)

    with engine.run(job, microphone=microphone) as stream:
        for _ in range(9):
            stream.send(second).result(30)
        full = stream.send(second)
        with pytest.raises(TimeoutError):
            full.result(0.1)
        reading.set()
        for _ in range(290):  # far more than a real-time stream may queue
            stream.send(second).result(30)
        stream.end()
        stream.result()
    assert len(backlogs) == 300 and max(backlogs) <= 1100
    assert stream.send(second).result(30) is None  # an ended stream holds no sender up
