from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from speech.audio.clip import Clip
from speech.audio.pcm import level_db
from speech.audio.resample import resample
from speech.errors import BusyError, InputError, ModelError
from speech.events import Audio, Notice, Ready, Said
from speech.layers.rope import rotate
from speech.models.options import Reference, TalkOptions
from speech.models.personaplex import prompt, voices
from speech.models.personaplex.batch import CallBatch
from speech.runtime.capture import capture_graphs
from tests.models.personaplex.support import (
    begin,
    heard_frames,
    open_engine,
    recorded_input,
    recorded_options,
    take_frames,
    with_model,
)
from tests.support import jobs
from tests.support.cases import assert_within, case
from tests.support.meta import traced_graph

TINY = case("personaplex", "tiny")
HEARD = heard_frames()
START = TINY.facts["runs"]["preset"]["prompt_steps"]
RECORDED = TINY.tensors["preset.columns"][START:].tolist()
WINDOW = 95


def advance(model, columns, calls):
    """One step. Each call's column is added to its list in `columns`."""
    replies = model.batch.advance([(call, HEARD[call.frames % len(HEARD)]) for call in calls])
    for call, reply in zip(calls, replies, strict=True):
        columns.setdefault(call, []).append(reply.column)


def test_slots_that_join_pause_and_are_reset_leave_their_neighbours_alone(tiny):
    async def job(context, model):
        steady, pausing = await begin(context, model, 1), await begin(context, model, 2)
        random, columns = np.random.default_rng(0), {}
        for frame in range(50):
            if frame % 11 == 0:
                restless = await begin(context, model, 0, run="wav", restore_prompt=True)
            advance(
                model, columns, [steady, *(call for call in (pausing, restless) if random.random() < 0.7)]
            )
        return columns[steady], columns[pausing]

    for columns in with_model(tiny, job):
        assert columns == RECORDED[: len(columns)]


def recomputed(stack, x):
    """The pinned prompt's rule on a whole call's inputs x [T, dim], with no cache."""
    positions = torch.arange(len(x))
    distance, in_prompt = positions[:, None] - positions, positions < START
    visible = (distance >= 0) & (in_prompt | (distance < WINDOW - START))

    def turned(heads, at):
        return rotate(heads[None], stack.rope(at[None]))[0].transpose(0, 1)

    for block in stack.blocks:
        queries, keys, values = block.attention.qkv(block.attention_norm(x)).view(len(x), 3, 4, 16).unbind(1)
        scores = [
            turned(queries, at) @ turned(keys, positions).mT / 4
            for at in (positions.clamp(max=WINDOW - 1), positions)
        ]
        weights = torch.where(in_prompt, *scores).masked_fill(~visible, -torch.inf).softmax(-1)
        x = x + block.attention.out((weights @ values.transpose(0, 1)).transpose(0, 1).flatten(1))
        x = x + block.ffn(block.ffn_norm(x))
    return stack.norm(x)


def test_a_pinned_call_is_the_recorded_one_until_the_window_is_full_and_then_follows_the_rule(tiny):
    async def job(context, model):
        pinned, sliding = await begin(context, model, 0, restore_prompt=True), await begin(context, model, 1)
        lm, columns, hidden = model.batch.lm, {}, []
        with lm.temporal.register_forward_hook(lambda module, inputs, output: hidden.append(output[0])):
            for _ in RECORDED:
                advance(model, columns, [pinned, sliding])
        laid_out = await model.prefixes.prompt(context, recorded_options())
        embedded = lm.embed(torch.cat([laid_out.columns[:-1], torch.tensor(columns[pinned])]))
        expected = recomputed(lm.temporal, torch.cat([laid_out.embeddings, embedded]))
        assert_within(torch.cat(hidden), expected[START:], TINY.facts["tolerance"]["hidden"])
        return columns[pinned], columns[sliding]

    pinned, sliding = with_model(tiny, job)
    assert sliding == RECORDED  # in the same batch
    assert pinned[: WINDOW - START + 1] == RECORDED[: WINDOW - START + 1]
    assert pinned != RECORDED


def test_a_prompt_is_the_same_in_blocks_of_any_size(tiny, monkeypatch):
    async def job(context, model):
        options = recorded_options()
        laid_out, whole = await model.prefixes.get(context, options)
        monkeypatch.setattr(prompt, "PREFILL_BLOCK", 7)
        cache = model.batch.lm.temporal.new_cache(1, length=START)
        for start in range(0, START, 7):
            prompt.prefill(model.batch.lm, laid_out, cache, start)
        assert_within(cache.layers[-1], whole.layers[-1], 1e-4)

    with_model(tiny, job)


def test_the_step_replays_as_a_graph(tiny):
    async def job(context, model):
        batch = CallBatch(model.batch.lm, model.batch.mimi, 1)
        batch.backend = traced_graph
        await capture_graphs(context, [batch])
        assert batch.graphs and not batch.fallback
        options = recorded_options()
        call = batch.begin(0, options, *await model.prefixes.get(context, options))
        return [batch.advance([(call, frame)])[0].column for frame in HEARD[:4]]

    assert with_model(tiny, job) == RECORDED[:4]


def sampled(engine, frames=8, **options):
    chosen = {"text_temperature": 0.7, "text_top_k": 25, "audio_temperature": 0.8, "audio_top_k": 250}
    chosen |= {"seed": 1} | options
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


def notices(events):
    return [event.code for event in events if isinstance(event, Notice)]


def test_a_call_goes_on_past_its_window_without_a_notice(tiny):
    events = live_call(tiny, recorded_options(restore_prompt=True), 45)
    assert not notices(events)
    assert sum(isinstance(event, Audio) for event in events) == 46  # the first needs no input


def test_a_persona_that_fills_the_window_is_warned_of(tiny):
    events = live_call(tiny, TalkOptions("Talk a lot. " * 60, transcriber=None), 2)
    assert notices(events) == ["prompt_too_long"]


@pytest.mark.parametrize(
    ("window", "kept", "warned"), [(80, 80, False), (40, 40, True), (500, WINDOW, False)]
)
def test_the_window_can_be_shortened(window, kept, warned):
    async def capacity(context, model):
        return model.batch.state.temporal.capacity

    with open_engine("tiny", window=window) as engine:
        assert with_model(engine, capacity) == kept
        events = live_call(engine, recorded_options(restore_prompt=True), 2)
    assert notices(events) == ["prompt_too_long"] * warned


def test_the_best_part_of_a_long_voice_goes_into_the_prompt(tiny, say):
    clip = say("Please tell me about the weather today.")
    phrase = resample(clip.pcm, clip.sample_rate, 24000)
    pcm = np.concatenate([phrase, np.zeros(8 * 24000, np.float32), *[phrase] * 6])
    excerpt = voices.best_excerpt(pcm)
    assert 5 <= len(excerpt) / 24000 <= 10
    assert min(level_db(second) for second in np.array_split(excerpt, 8)) > -40

    async def lengths(context, model):
        options = [recorded_options(voice=Reference(pcm, 24000), raw_voice=raw) for raw in (False, True)]
        return [(await model.prefixes.get(context, each))[0].length for each in options]

    cut, whole = with_model(tiny, lengths)
    assert whole - cut == pytest.approx((len(pcm) - len(excerpt)) / 1920, abs=1)


@pytest.mark.parametrize(("seconds", "shortest", "longest"), [(3, 3, 3), (10, 10, 10), (11, 5, 10)])
def test_a_clip_without_speech_is_cut_only_if_it_is_long(seconds, shortest, longest):
    assert shortest <= len(voices.best_excerpt(np.zeros(seconds * 24000, np.float32))) / 24000 <= longest


def test_the_users_side_is_written_down_beside_it(tiny, say, monkeypatch):
    monkeypatch.setattr("speech.runtime.call.MAX_TAIL_SECONDS", 1)  # seeded weights never fall silent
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
