import numpy as np
import pytest
import torch

from speech.layers.placement import Placement
from speech.models.voxtral.checkpoint import load_voxtral
from speech.models.voxtral.config import ENCODER_STRIDE, FRAME, LEFT_PAD, MEL_WINDOW, OVERLAP
from tests.models.voxtral.support import TINY, TINY_LATE, WIDE, open_rig, text_of, watch_logits
from tests.support.cases import assert_within

pytestmark = pytest.mark.parity
both_delays = pytest.mark.parametrize("recording", [TINY, TINY_LATE], ids=["480", "2400"])


def check_through_engine(rig, monkeypatch, recording, live):
    seen = watch_logits(monkeypatch, rig.batch(live=live))
    events = rig.run(recording.pcm, recording.delay_ms, live=live)
    recording.check(seen[0])
    return events


def step_alone(batch, inputs):
    return [batch.logits([each])[0] for each in inputs]


@both_delays
def test_tiny(rig, monkeypatch, recording, live):
    assert text_of(check_through_engine(rig, monkeypatch, recording, live)) == recording.text


@pytest.mark.slow
def test_wide(monkeypatch):
    with open_rig(WIDE.case.folder, slots=1) as rig:
        for live in (True, False):
            check_through_engine(rig, monkeypatch, WIDE, live)


def test_mel_and_embeds_in_one_pass():
    encoder = load_voxtral(TINY.case.folder, Placement.choose("cpu")).encoder
    steps = len(TINY["audio_embeds"])
    pcm = torch.zeros(1, OVERLAP + steps * FRAME)
    pcm[0, MEL_WINDOW // 2 + LEFT_PAD * FRAME :][: len(TINY.pcm)] = torch.from_numpy(TINY.pcm)
    assert_within(encoder.log_mel(pcm)[0].T, TINY["log_mel"], TINY.tolerance)
    embeds = encoder(pcm[:, OVERLAP:], encoder.new_state(1, block=steps), steps)
    assert_within(embeds[0], TINY["audio_embeds"], TINY.tolerance)


@pytest.mark.parametrize("longest", [50, 1281, 30_000])
def test_any_chunking(rig, monkeypatch, longest):
    seen = watch_logits(monkeypatch, rig.model.live)
    sizes = np.random.default_rng(longest).integers(0, longest, 4 * len(TINY.pcm) // longest)
    stream = rig.start()
    next(iter(stream))  # so that the chunks reach a model that is listening
    for chunk in np.split(TINY.pcm, sizes.cumsum()):  # some are empty
        stream.send(chunk)
    stream.end()
    assert text_of(stream) == TINY.text
    TINY.check(seen[0])


def test_staggered_paused_and_reused_slots(rig):
    batch, random = rig.model.live, np.random.default_rng(0)
    queues = {0: [TINY_LATE, TINY], 1: [TINY, TINY_LATE], 2: [TINY]}
    starts = {0: 40, 1: 0, 2: 77}
    running, tick = {}, 0
    while running or any(queues.values()):
        for slot, queue in queues.items():
            if queue and slot not in running and tick >= starts[slot]:
                recording = queue.pop()
                batch.reset(slot, recording.delay)
                running[slot] = recording, recording.inputs(slot), []
        inputs = [left.pop(0) for _, left, _ in running.values() if random.random() < 0.8]
        logits = batch.logits(inputs) if inputs else []
        for each, row in zip(inputs, logits, strict=True):
            recording, left, seen = running[each.slot]
            seen.append(row)
            if not left:
                recording.check(seen)
                del running[each.slot]
        tick += 1


def test_as_exact_after_a_day(rig):
    batch = rig.model.live
    batch.reset(0, TINY.delay)
    inputs = TINY.inputs(0)
    # The shift comes once both rings are full of real entries, and is a whole number of laps of each.
    full = batch.state.decoder.cache.capacity
    logits = step_alone(batch, inputs[:full])
    lap = batch.state.encoder.cache.capacity * full
    shift = (24 * 3600 * 1000 // 80 // lap + 1) * lap
    for network, state, positions in (
        (batch.network.encoder, batch.state.encoder, ENCODER_STRIDE * shift),
        (batch.network.decoder, batch.state.decoder, shift),
    ):
        move_on(state.cache.row(0), network.transformer.config, positions)
    logits += step_alone(batch, [each._replace(position=each.position + shift) for each in inputs[full:]])
    TINY.check(logits)


def move_on(cache, config, positions):
    """As if the cached keys had been made `positions` later, worked out in float64."""
    rates = config.rope_base ** (-torch.arange(0, config.head_dim, 2, dtype=torch.float64) / config.head_dim)
    for ring in cache.layers:
        keys = torch.view_as_complex(ring[:, : config.kv_heads].unflatten(-1, (-1, 2)))
        keys *= torch.polar(torch.ones_like(rates), positions * rates)
    cache.position += positions


def test_bfloat16():
    with open_rig(TINY.case.folder, dtype="bfloat16", slots=1) as rig:
        rig.model.live.reset(0, TINY.delay)
        logits = torch.stack(step_alone(rig.model.live, TINY.inputs(0)))
        assert logits.dtype == torch.bfloat16
        assert_within(logits[-len(TINY["logits"]) :].float(), TINY["logits"], 0.2)
        assert text_of(rig.run(TINY.pcm, live=False))[:10] == TINY.text[:10]
