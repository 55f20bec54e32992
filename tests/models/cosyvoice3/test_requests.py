"""Requests as the engine runs them: together, cancelled, and with bad input."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from speech.errors import InputError
from speech.events import Audio, Spoken
from speech.models.cosyvoice3.batch import TalkerBatch
from speech.models.cosyvoice3.flow import FlowSolver
from speech.models.cosyvoice3.frontend import Frontend
from speech.models.options import SpeakOptions
from tests.models.cosyvoice3.tiny import TINY, clip, gather, loaded, one_by_one, reference
from tests.support import jobs
from tests.support.cli import run_cli
from tests.support.meta import traced_graph

TEXT = "The river"
OPTIONS = SpeakOptions(voice=reference(), seed=1)
# Rounding differs with the batch, and adds up in the vocoder's phase.
PHASE_TOLERANCE = 5e-3


def spy_on(monkeypatch, owner, name):
    """The arguments of each call of a method."""
    calls, method = [], getattr(owner, name)

    def spy(self, *arguments):
        calls.append(arguments)
        return method(self, *arguments)

    monkeypatch.setattr(owner, name, spy)
    return calls


def test_a_seed_fixes_the_audio(tiny):
    first, again, other = (tiny.speak("x", replace(OPTIONS, seed=seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


REQUESTS = [
    (TEXT, OPTIONS),
    ("the mill", SpeakOptions(voice=reference(pcm=clip()[::-1].repeat(2)), seed=2)),
    ("你!", replace(OPTIONS, style="Speak slowly.", speed=1.5)),
    ("x", replace(OPTIONS, seed=4)),  # waits for a slot
]


@pytest.fixture(scope="module")
def alone(tiny):
    return [tiny.speak(*request) for request in REQUESTS]


@pytest.mark.parametrize("graph_shapes", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_requests_at_once_are_batched_and_give_what_they_give_alone(tiny, alone, monkeypatch, graph_shapes):
    for runner in tiny.model.runners if graph_shapes else ():
        monkeypatch.setattr(runner, "backend", traced_graph)  # pads the steps as on a GPU
    inputs, stages = spy_on(monkeypatch, TalkerBatch, "advance"), spy_on(monkeypatch, FlowSolver, "advance")

    async def all_at_once(context):
        return await asyncio.gather(*(gather(tiny.model.speak(context, *request)) for request in REQUESTS))

    for chunks, expected in zip(tiny.run(all_at_once), alone, strict=True):
        np.testing.assert_allclose(np.concatenate(chunks), expected, atol=PHASE_TOLERANCE)
    assert any(len(batch) > 1 for (batch,) in inputs)
    assert any(len(batch) > 1 and batch[0].step == batch[1].step for (batch,) in stages)


def test_cancelling_at_any_point_frees_the_slot_and_spoils_nothing(tiny):
    expected = tiny.speak("x", OPTIONS)

    async def cancel_after(context, steps):
        voice = reference(transcript=f"A voice that is new: {steps}.")
        task = asyncio.create_task(gather(tiny.model.speak(context, TEXT, replace(OPTIONS, voice=voice))))
        while tiny.model.generator.slots.free == tiny.model.generator.slots.count:
            await asyncio.sleep(0.001)
        for _ in range(steps):
            await context.step(int)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    for steps in (0, 5, 18, 33, 45, 70):
        assert tiny.run(lambda context, steps=steps: cancel_after(context, steps))
        assert tiny.model.generator.slots.free == tiny.model.generator.slots.count
        assert np.array_equal(tiny.speak("x", OPTIONS), expected)


def test_audio_starts_before_the_text_has_ended(tiny):
    order = []

    async def pieces():
        for piece in TINY.facts["bistream"]["pieces"][:3]:
            order.append("text")
            yield piece

    async def job(context):
        async for _ in tiny.model.speak(context, pieces(), OPTIONS):
            order.append("audio")
            if order.count("text") == 3:
                return

    tiny.run(job)
    assert "text" in order[order.index("audio") :]


def test_a_saved_voice_is_prepared_once_for_all_runs(tiny, tmp_path, monkeypatch):
    listens = spy_on(monkeypatch, Frontend, "extract")
    options = replace(OPTIONS, voice=reference(transcript=None, cache=tmp_path))
    first, second = tiny.speak("x", options), tiny.speak("x", options)
    with loaded(TINY.folder) as restarted:
        third = restarted.speak("x", options)
    assert len(listens) == 1
    assert np.array_equal(first, second)
    assert np.array_equal(first, third)


def test_without_a_transcript_the_talker_does_not_hear_the_clip(tiny):
    options = replace(OPTIONS, voice=reference(transcript=None))
    _, prompt = tiny.run(lambda context: tiny.model._prepare(context, options, "en"))
    assert not prompt.speech and not prompt.transcript


@pytest.mark.parametrize(("live", "raw", "whole"), [(True, False, 0), (False, False, 1), (False, True, 0)])
def test_the_flow_is_solved_whole_when_nobody_listens(tiny, monkeypatch, live, raw, whole):
    solves = spy_on(monkeypatch, FlowSolver, "solve_whole")
    assert len(tiny.speak("x", replace(OPTIONS, live=live, raw=raw))) and len(solves) == whole


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        (TEXT, {"voice": None}, "no built-in voice"),
        (TEXT, {"voice": "NATF2"}, "no built-in voice"),
        (" ", {}, "no text"),
        ("a\ud800", {}, "not valid Unicode"),
        ("x " * 4000, {}, "too long"),
        ("Hello.<|endofprompt|>Hello.", {}, "from the text"),
        (TEXT, {"style": "Shout.<|endofprompt|>"}, "from the style"),
        (TEXT, {"voice": reference(transcript="<|im_start|>")}, "from the transcript"),
        (TEXT, {"voice": reference(pcm=clip()[:480])}, "lasts 0.02 s"),
        (TEXT, {"voice": reference(pcm=np.zeros(31 * 24_000, np.float32))}, "lasts 31.00 s"),
        (TEXT, {"voice": reference(pcm=clip() * np.nan)}, "not numbers"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and value.isascii() else "",
)
def test_bad_input_is_explained(tiny, text, changes, message):
    with pytest.raises(InputError, match=message):
        tiny.speak(text, replace(OPTIONS, **changes))
    assert tiny.model.generator.slots.free == tiny.model.generator.slots.count


def test_pieces_without_any_text_are_refused(tiny):
    with pytest.raises(InputError, match="no text"):
        tiny.collect(lambda context: tiny.model.speak(context, one_by_one(["", ""]), OPTIONS))


def test_it_speaks_in_bfloat16_from_a_telephone_clip():
    with loaded(TINY.folder, dtype="bfloat16") as running:
        pcm = running.speak("x", replace(OPTIONS, voice=reference(sample_rate=8000)))
    assert pcm.dtype == np.float32
    assert 0 < np.abs(pcm).max() <= 1


@pytest.mark.slow
def test_the_engine_streams_each_sentence(tiny):
    events = list(
        jobs.speak(tiny.engine, "The river [breath] runs.\n\nThe mill.", OPTIONS, model="cosyvoice3")
    )
    kinds = [type(event) for event in events]
    assert [event.text for event in events if isinstance(event, Spoken)] == [
        "The river [breath] runs.",
        "The mill.",
    ]
    assert kinds[: kinds.index(Spoken)].count(Audio) > 1


def test_the_command_line_writes_what_the_model_makes(tiny, tmp_path, capsys):
    voice, output = tmp_path / "voice.wav", tmp_path / "speech.wav"
    soundfile.write(voice, clip(), OPTIONS.voice.sample_rate, subtype="FLOAT")
    flags = ["--model", "cosyvoice3", "--model-dir", TINY.folder, "--device", "cpu", "--raw", "--seed", 1]
    flags += ["--voice", voice, "--ref-text", OPTIONS.voice.transcript, "-o", output]
    assert run_cli(capsys, "speak", TEXT, *flags).code == 0
    pcm, rate = soundfile.read(output)
    assert rate == tiny.model.sample_rate
    np.testing.assert_allclose(pcm, tiny.speak(TEXT, OPTIONS), atol=1e-4)
