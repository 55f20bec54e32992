from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from speech.audio.clip import Clip
from speech.errors import BusyError, InputError, ModelError
from speech.events import Audio, Notice, Ready, Said
from speech.models.options import TalkOptions
from speech.models.personaplex import memory
from speech.models.personaplex.batch import Line
from tests.models.personaplex.support import (
    GREEDY,
    open_engine,
    recorded_input,
    recorded_options,
    take_frames,
    with_model,
)
from tests.support import jobs
from tests.support.cases import assert_within, case

TINY = case("personaplex", "tiny")
HEARD = [np.zeros(1920, np.float32), *recorded_input().pcm.reshape(-1, 1920)]


async def begin(context, model, slot, run="preset"):
    options = recorded_options(run=run)
    prompt, primed = await model.prompts.primed(context, options.voice, options.persona)
    line = Line(slot, GREEDY, GREEDY, np.random.default_rng())
    model.batch.begin(line, prompt, primed.cache)
    return line, prompt, primed


def test_slots_that_join_pause_and_are_reset_leave_their_neighbours_alone(tiny):
    async def job(context, model):
        steady, prompt, _ = await begin(context, model, 1)
        pausing, _, _ = await begin(context, model, 2)
        random = np.random.default_rng(0)
        for frame in range(50):
            if frame % 11 == 0:
                restless, _, _ = await begin(context, model, 0, "wav")
            lines = [steady, *(line for line in (pausing, restless) if random.random() < 0.7)]
            model.batch.advance([(line, HEARD[line.frames]) for line in lines])
        return prompt.length, steady, pausing

    start, *lines = with_model(tiny, job)
    for line in lines:
        assert np.array_equal(
            np.stack(line.columns), TINY.tensors["preset.columns"][start : start + line.frames]
        )


def sampled(engine, frames=8, **options):
    chosen = {
        "text_temperature": 0.7,
        "text_top_k": 25,
        "audio_temperature": 0.8,
        "audio_top_k": 250,
        "seed": 1,
    } | options
    return take_frames(jobs.talk(engine, recorded_options(**chosen), source=recorded_input()), frames)


def test_sampling_settings_take_effect(tiny):
    usual = sampled(tiny)
    assert torch.equal(usual, sampled(tiny))
    for change in (
        {"seed": 2},
        {"text_temperature": 2, "text_top_k": 25},
        {"text_temperature": 0.7, "text_top_k": 1},
        {"audio_temperature": 0.3, "audio_top_k": 250},
        {"audio_temperature": 0.8, "audio_top_k": 2},
    ):
        assert not torch.allclose(usual, sampled(tiny, **change), atol=1e-3), change


def test_a_seeded_call_is_the_same_in_company(tiny):
    alone = sampled(tiny)
    with ThreadPoolExecutor(4) as pool:  # one more than there are slots: it waits
        together = list(pool.map(lambda seed: sampled(tiny, seed=seed), (2, 1, 3, 1)))
    assert_within(together[1], alone, 1e-5)
    assert_within(together[3], alone, 1e-5)


@pytest.mark.parametrize("block", [256, 4])
def test_a_call_several_windows_long_still_has_its_prompt_in_the_cache(tiny, monkeypatch, block):
    monkeypatch.setattr(memory, "BLOCK", block)

    async def job(context, model):
        line, prompt, primed = await begin(context, model, 1)
        restorer = memory.Restorer(model.batch, line, primed)
        cache = model.batch.state.temporal.row(1)
        for frame in range(3 * model.batch.lm.config.window):
            model.batch.advance([(line, HEARD[frame % len(HEARD)])])
            assert cache.position.item() == line.position <= model.batch.lm.config.window
            if restorer.due(paused=frame % 20 == 0):
                assert await restorer.restore(context)

        # It is the cache of a new call that has had the prompt and then the latest frames.
        fresh = memory.Draft(model.batch.lm, line.position, primed)
        for column in list(line.columns)[prompt.length - line.position :]:
            fresh.run(torch.from_numpy(column)[None])
        for ours, theirs in zip(cache.layers, fresh.cache.layers, strict=True):
            assert_within(ours[:, :, : line.position], theirs, 1e-4)
        return line.position - prompt.length

    assert with_model(tiny, job) > 0


def live_call(engine, options, frames):
    """Sends each frame when the one before has been answered."""
    events, sent = [], 0
    with jobs.talk(engine, options) as stream:
        for event in stream:
            events.append(event)
            if isinstance(event, Audio):
                stream.send(HEARD[sent % len(HEARD)]) if sent < frames else stream.end()
                sent += 1
    return events


@pytest.mark.parametrize("restore", [True, False])
def test_restoring_is_shown_and_can_be_switched_off(tiny, restore):
    events = live_call(tiny, recorded_options(restore_prompt=restore), 45)
    assert any(isinstance(event, Notice) and event.code == "prompt_restored" for event in events) == restore
    assert sum(isinstance(event, Audio) for event in events) == 46  # the first needs no input


def test_a_persona_that_fills_the_window_is_warned_of(tiny):
    events = live_call(tiny, TalkOptions("Talk a lot. " * 60, transcriber=None), 2)
    assert [event.code for event in events if isinstance(event, Notice)] == ["prompt_too_long"]


def test_the_users_side_is_written_down_beside_it(tiny, say):
    clip = say("Please tell me about the weather today.")
    padded = Clip(np.pad(clip.pcm, (clip.sample_rate, 0)), clip.sample_rate)
    events = jobs.talk(tiny, recorded_options(transcriber="whisper"), source=padded)
    user = [event for event in events if isinstance(event, Said) and event.speaker == "user"]
    assert "weather" in "".join(word.text for word in user)
    assert 0.7 < user[0].start < 1.4


def test_a_live_caller_too_many_is_refused_and_the_slot_comes_back():
    with open_engine("tiny", slots=1) as engine:
        with jobs.talk(engine, recorded_options()) as first:
            next(event for event in first if isinstance(event, Ready))
            with pytest.raises(BusyError, match="slots are in use"):
                jobs.talk(engine, recorded_options()).result()
        first.result()
        with pytest.raises(InputError, match=r"no voice named 'nobody'.*NATF2"):
            jobs.talk(engine, TalkOptions(voice="nobody")).result()
        assert live_call(engine, recorded_options(), 1)


def test_a_slot_that_goes_nan_ends_only_its_own_call(tiny):
    async def poison(context, model):
        model.batch.state.temporal.layers[0][0].fill_(torch.nan)

    with jobs.talk(tiny, recorded_options()) as doomed:
        next(event for event in doomed if isinstance(event, Audio))
        with_model(tiny, poison)
        beside = sampled(tiny)
        doomed.send(HEARD[1])
        with pytest.raises(ModelError, match="not numbers"):
            doomed.result()
    assert_within(sampled(tiny), beside, 1e-5)
