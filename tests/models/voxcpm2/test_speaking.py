"""Modes, voices, retries, and several requests at once."""

import asyncio
import itertools
from contextlib import aclosing
from dataclasses import replace

import numpy as np
import pytest
import torch

from speech.errors import InputError, ModelError
from speech.events import Audio, Notice, Progress, Spoken
from speech.layers.placement import Placement
from speech.models.options import Reference, SpeakOptions
from speech.models.voxcpm2.batch import READ, SOLVE, Patch, SamplingParams, StepKind
from speech.models.voxcpm2.synthesizer import VoxCpm2, joined, styled
from tests.models.voxcpm2.support import TINY, TOLERANCE, voice
from tests.support import jobs
from tests.support.cases import assert_within
from tests.support.meta import traced_graph

RUNS = TINY.facts["runs"]
SENTENCE = "The weather will be fine today."


def restarted(rig):
    """The model without the voices that it has cached in memory."""
    return VoxCpm2(rig.generator, TINY.folder, Placement.choose("cpu"))


def prompt_for(rig, text, options):
    return rig.run(lambda context: rig.model.prompt(context, *styled(text, options), options))


def watch(monkeypatch, owner, name):
    """The arguments of every call of a method from now on."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.append(args) or original(*args, **kwargs))
    return calls


@pytest.mark.parametrize(
    ("options", "reads", "has_reference", "continues"),
    [
        (SpeakOptions(), "Go on.", False, False),
        (SpeakOptions(style=" a (very)\nlow voice"), "(a very low voice)Go on.", False, False),
        (SpeakOptions(style="()"), "Go on.", False, False),
        (SpeakOptions(voice("prompt", "Hello.")), "Hello. Go on.", True, True),
        (SpeakOptions(voice("prompt", "Hello."), style="soft"), "(soft)Go on.", True, False),
        (SpeakOptions(voice("prompt", "Hello."), style="soft", raw=True), "(soft)Go on.", True, False),
        (SpeakOptions(voice("prompt", "Hello."), raw=True), "Hello.Go on.", False, True),
        (SpeakOptions(voice("prompt")), "Go on.", True, False),
        (SpeakOptions(voice("prompt"), style="soft"), "(soft)Go on.", True, False),
        (SpeakOptions(voice("prompt"), raw=True), "Go on.", True, False),
    ],
)
def test_the_options_choose_the_mode(tiny, options, reads, has_reference, continues):
    prompt = prompt_for(tiny, "Go on.", options)
    assert prompt.tokens == tiny.model.tokenizer.encode(reads)
    assert (prompt.reference is not None, prompt.continued is not None) == (has_reference, continues)


def test_an_opening_aside_is_spoken_unless_raw():
    assert styled("(Quietly) Go (on).", SpeakOptions()) == ("", "Quietly Go (on).")
    assert styled("(Quietly) Go (on).", SpeakOptions(raw=True)) == ("", "(Quietly) Go (on).")


def test_chinese_is_continued_without_a_space():
    assert joined("你好。\n", "谢谢。") == "你好。谢谢。"


def test_a_saved_voice_is_prepared_once_and_survives_a_restart(tiny, tmp_path, monkeypatch):
    encoded = watch(monkeypatch, tiny.generator, "encode")
    options = SpeakOptions(voice("prompt", "Saved.", tmp_path / "cache"), seed=3)
    first = tiny.speak(SENTENCE, options)
    assert len(encoded) == 2  # the two modes pad the clip at opposite ends
    monkeypatch.setattr(tiny, "model", restarted(tiny))
    assert_within(tiny.speak(SENTENCE, options), torch.from_numpy(first), 0)
    assert len(encoded) == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (" \n", SpeakOptions(raw=True), "no text"),
        ("()", SpeakOptions(), "no text"),
        ("Hi.", SpeakOptions("NATF2"), "no voice named 'NATF2'"),
        ("Hi.", SpeakOptions(Reference(np.zeros(0, np.float32), 16_000), raw=True), "empty"),
        ("Hi.", SpeakOptions(Reference(np.zeros(3_000_000, np.float32), 16_000), raw=True), "too long"),
        ("and " * 1100, SpeakOptions(raw=True), "no room for speech"),
    ],
    ids=range(6),
)
def test_bad_input_is_refused(tiny, text, options, message):
    with pytest.raises(InputError, match=message):
        tiny.speak(text, options)
    assert tiny.generator.slots.free == tiny.generator.slots.count


@pytest.fixture
def endless(tiny, monkeypatch):
    """A model that never ends by itself. Gives the seed of each patch made."""
    seeds = []

    def advance(requests):
        seeds.extend(request.random.initial_seed() for request in requests)
        return [Patch(np.full(10, seeds[-1], np.float32), stop=False) for _ in requests]

    monkeypatch.setattr(tiny.generator.batch, "advance", advance)
    return seeds


def test_a_short_runaway_is_tried_three_times_and_then_cut_at_the_cap(tiny, endless):
    run = RUNS["retry"]
    stream = tiny.engine.run(lambda context: tiny.speaking(context, run["text"], SpeakOptions(seed=7)))
    assert [event.code for event in stream if isinstance(event, Notice)] == ["cut_off"]
    rejected = run["attempt_patches"][0]
    assert endless == [7] * rejected + [8] * rejected + [9] * run["patch_cap"]
    assert stream.result().tolist() == [9] * 10 * run["patch_cap"]


@pytest.mark.parametrize("name", ["plain", "design"])
def test_a_longer_text_streams_at_once_and_ends_at_the_cap(tiny, endless, name):
    async def patches_made_at_each_chunk(context):
        options = SpeakOptions(raw=True)
        return [len(endless) async for _ in tiny.model.speak(context, RUNS[name]["text"], options)]

    assert tiny.run(patches_made_at_each_chunk) == list(range(1, RUNS[name]["patch_cap"] + 1))


def test_speech_that_is_held_back_shows_progress(tiny):
    run = RUNS["plain"]
    events = jobs.speak(tiny.engine, run["text"], SpeakOptions(seed=run["seed"], raw=True))
    waiting = itertools.takewhile(lambda event: not isinstance(event, Audio), list(events))
    assert sum(isinstance(event, Progress) for event in waiting) == run["patches"]


def test_an_overflow_is_reported_and_does_not_spoil_the_slot(tiny, alone, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ModelError, match="not numbers"):
        patch.setattr(tiny.generator.network.fusion, "forward", lambda x: x.chunk(2, -1)[0] * torch.nan)
        tiny.speak(*REQUESTS[1])
    assert_within(tiny.speak(*REQUESTS[0]), alone[0], TOLERANCE)


def test_speech_ends_before_the_cache_wraps(tiny, endless):
    assert len(tiny.speak("and " * 999 + "and", SpeakOptions(raw=True))) == 10 * (1024 - 1001)


def test_one_solver_step_gives_the_noise(tiny):
    async def first_patch(context):
        prompt = await tiny.prompt(context, RUNS["plain"])
        return [
            _
            async for _ in tiny.generator.generate(
                context, prompt, SamplingParams(RUNS["plain"]["seed"], 1, steps=1)
            )
        ]

    tiny.run(first_patch)
    assert_within(tiny.generator.batch.state.previous[0].T, TINY.tensors["plain.noise"][0], 0)


REQUESTS = [
    (RUNS["plain"]["text"], SpeakOptions(seed=RUNS["plain"]["seed"], raw=True)),
    (SENTENCE, SpeakOptions(voice("prompt", "This is the clip."), seed=1, guidance=3)),
    (SENTENCE, SpeakOptions(voice("reference"), style="soft", seed=2, steps=4, guidance=1)),
    (RUNS["retry"]["text"], SpeakOptions(seed=RUNS["retry"]["seed"], raw=True)),
]


@pytest.fixture(scope="module")
def alone(tiny):
    return [torch.from_numpy(tiny.speak(*request)) for request in REQUESTS]


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_concurrent_requests_are_batched_and_give_what_they_give_alone(tiny, alone, monkeypatch, as_on_a_gpu):
    """There is one request more than there are slots, and prompts are read between others' patches."""
    batch = tiny.generator.batch
    monkeypatch.setattr(batch, "in_stages", not as_on_a_gpu)
    monkeypatch.setattr(batch, "backend", traced_graph if as_on_a_gpu else None)
    monkeypatch.setattr(tiny.generator, "_prompt_block", 8)
    passes = watch(monkeypatch, batch, "_run")

    async def together(context):
        return await asyncio.gather(*(tiny.speaking(context, *request) for request in REQUESTS))

    for pcm, expected in zip(tiny.run(together), alone, strict=True):
        assert_within(pcm, expected, TOLERANCE)
    assert max(len(requests) for _, requests in passes) > 1


def test_a_listener_that_pauses_holds_up_nobody_and_loses_nothing(tiny, alone):
    async def interleaved(context):
        async with aclosing(tiny.model.speak(context, *REQUESTS[1])) as paused:
            first = await anext(paused)
            other = await tiny.speaking(context, *REQUESTS[0])
            return other, np.concatenate([first, *[pcm async for pcm in paused]])

    for pcm, expected in zip(tiny.run(interleaved), alone, strict=False):
        assert_within(pcm, expected, TOLERANCE)


def test_every_default_request_has_a_graph(tiny, monkeypatch):
    batch = tiny.generator.batch
    monkeypatch.setattr(batch, "in_stages", False)
    monkeypatch.setattr(batch, "backend", traced_graph)
    lengths = (1, 256, 257, tiny.generator.config.positions)
    for slot, length in itertools.product(range(batch.slots), lengths):
        reading = batch.fit(range(slot, slot + 1), length, StepKind(READ))
        assert {reading, batch.fit(reading.rows, 0, StepKind(SOLVE))} <= {*batch.shapes()}
        assert reading.kv_len >= length


def test_cancelling_within_a_patch_frees_the_slot_and_leaves_nothing_behind(tiny, alone, monkeypatch):
    passes, slots = watch(monkeypatch, tiny.generator.batch, "_run"), tiny.generator.slots

    async def cancel_midway(context):
        speaking = asyncio.create_task(tiny.speaking(context, *REQUESTS[1]))
        while len(passes) < 15:
            await asyncio.sleep(0)
        assert slots.free == slots.count - 1
        speaking.cancel()
        await asyncio.wait([speaking])

    tiny.run(cancel_midway)
    assert (len(passes), slots.free) == (15, slots.count)
    assert_within(tiny.speak(*REQUESTS[0]), alone[0], TOLERANCE)


def test_the_engine_speaks_a_designed_voice_in_chunks(tiny):
    options = SpeakOptions(style="a warm voice", seed=5, steps=3)
    events = list(jobs.speak(tiny.engine, f"{SENTENCE} [pause 100ms] Thank you.", options))
    chunks = [event for event in events if isinstance(event, Audio)]
    assert len(chunks) >= 8 and {chunk.sample_rate for chunk in chunks} == {48_000}
    assert [event.text for event in events if isinstance(event, Spoken)] == [SENTENCE, "Thank you."]


def test_without_a_seed_each_take_differs(tiny):
    options = replace(REQUESTS[2][1], seed=None, steps=2)
    first, second = (tiny.speak(SENTENCE, options)[:7680] for _ in range(2))
    assert not np.allclose(first, second)
