from dataclasses import replace

import numpy as np
import pytest

from speech.errors import InputError
from speech.events import Audio, Tokens
from speech.models.options import TalkOptions
from speech.models.personaplex import resume as resuming
from speech.models.personaplex.resume import resume
from speech.models.personaplex.room import prompt_room
from speech.runtime.feed import Feed
from speech.runtime.lru import LruCache
from tests.models.personaplex.support import begin, heard_frames, recorded_options, with_model
from tests.support.cases import assert_within, case

TINY = case("personaplex", "tiny")
HEARD = heard_frames()
START = TINY.facts["runs"]["preset"]["prompt_steps"]
WINDOW = 95


def step(model, call):
    """The column that one step ran, and its text and first audio logits."""
    lm, logits = model.batch.lm, []

    def note(module, inputs, output):
        logits.append(output[0].clone())

    with lm.text_head.register_forward_hook(note), lm.depth[0].head.register_forward_hook(note):
        (reply,) = model.batch.advance([(call, HEARD[call.frames % len(HEARD)])])
    return reply.column, logits


@pytest.mark.parametrize("frames", [1, 2, 9, WINDOW - START])
def test_a_resumed_call_has_the_logits_of_an_unbroken_one(tiny, frames, monkeypatch):
    monkeypatch.setattr(resuming, "PREFILL_BLOCK", 4)

    async def job(context, model):
        unbroken = await begin(context, model, 0, restore_prompt=True)
        steps = [step(model, unbroken) for _ in range(frames)]
        resumed = await begin(context, model, 1, restore_prompt=True)
        await resume(context, model.batch, resumed, np.array([column for column, _ in steps]))
        return steps[-1], step(model, resumed), unbroken.position, resumed.position

    (column, expected), (again, logits), *positions = with_model(tiny, job)
    assert again == column and positions == [START + frames] * 2
    for ours, theirs in zip(logits, expected, strict=True):
        assert_within(ours, theirs, 1e-4)


def test_a_call_longer_than_the_window_resumes_from_the_prompt_and_its_latest_frames(tiny):
    async def job(context, model):
        call = await begin(context, model, 0, restore_prompt=True)
        columns = np.array([step(model, call)[0] for _ in range(WINDOW - START + 20)])
        results = []
        for tokens in (columns, columns[20:], columns[21:]):
            call = await begin(context, model, 1, restore_prompt=True)
            await resume(context, model.batch, call, tokens)
            results.append(step(model, call)[1][0])
        return results, int(model.batch.state.temporal.pinned[1])

    (whole, latest, fewer), pinned = with_model(tiny, job)
    assert_within(whole, latest, 1e-6)
    assert (whole - fewer).abs().max() > 1e-3 and pinned == START


def converse(engine, frames, earlier=None):
    class Listening:
        def __init__(self, context):
            self.context, self.events = context, []

        def __getattr__(self, name):
            return getattr(self.context, name)

        async def emit(self, event):
            self.events.append(event)

    async def job(context, model):
        microphone = Feed(24000, live=True, lossless=True)
        microphone.write(np.concatenate(HEARD[1 : 1 + frames]))
        microphone.end()
        options = replace(recorded_options(), earlier_tokens=earlier)
        await model.converse(listening := Listening(context), microphone, options)
        return listening.events

    events = with_model(engine, job)
    tokens = np.array([event.ids for event in events if isinstance(event, Tokens)])
    return tokens, sum(isinstance(event, Audio) for event in events)


def test_a_call_gives_each_frames_tokens_once(tiny):
    tokens, frames = converse(tiny, 5)
    assert frames == 6 and tokens.tolist() == TINY.tensors["preset.columns"][START : START + 6].tolist()
    more, frames = converse(tiny, 3, tokens)
    assert frames == 4 and len(more) == 3
    assert more[0, :2].tolist() == TINY.tensors["preset.columns"][START + 6, :2].tolist()


@pytest.mark.parametrize("tokens", [np.full((3, 17), 40_000), np.full((3, 17), -1), np.zeros((3, 9), int)])
def test_foreign_tokens_are_refused(tiny, tokens):
    with pytest.raises(InputError, match="cannot be continued"):
        converse(tiny, 1, tokens)


@pytest.mark.parametrize("run", ["preset", "wav"])
def test_the_prompts_room_is_known_without_the_weights(tiny, run):
    options, room = recorded_options(run=run), prompt_room(TINY.folder)

    async def job(context, model):
        return (await model.prefixes.prompt(context, options)).length, model.batch.state.temporal.max_pinned

    assert (room.used(options), room.size) == with_model(tiny, job)
    assert prompt_room(TINY.folder, 40).size == 30


def test_as_many_passages_as_fit_are_counted():
    room, options, passages = prompt_room(TINY.folder), TalkOptions("Hi."), ["We open."] * 500
    count = room.fitting(options, passages)
    used = [
        room.used(replace(options, persona="\n".join(["Hi.", *passages[:n]]))) for n in (count, count + 1)
    ]
    assert count and used[0] <= room.size < used[1]


def test_kept_prompts_are_bounded_in_bytes_and_leave_before_a_new_one_is_made(tiny):
    async def job(context, model):
        cache, held = LruCache(10), []

        async def make():
            held.append(sorted(cache._values))

        for key, size in (("a", 4), ("b", 4), ("a", 4), ("c", 6), ("huge", 11)):
            await cache.get(key, make, size)
        for words in range(12):
            await model.prefixes.get(context, TalkOptions("Talk. " * words))
        kept = [prefix.nbytes for prefix, _ in model.prefixes._prefilled._values.values()]
        return held, cache._values, sum(kept), model.prefixes.most_bytes

    held, left, kept, most = with_model(tiny, job)
    assert held == [[], ["a"], ["a"], []] and not left
    assert 0 < kept <= most * 1.01
