"""From speech tokens to audio: the flow, the vocoder, and both together."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from speech.layers.attention import AttentionMetadata
from speech.layers.conv import ConvState
from speech.models.cosyvoice3 import flow as flow_module
from speech.models.cosyvoice3.batch import TalkerSequence
from speech.models.cosyvoice3.config import FRAMES_PER_TOKEN, MEL_BANDS
from speech.models.cosyvoice3.flow import FlowChunk, FlowSolver
from speech.models.cosyvoice3.vocoder import FILTER_AHEAD, PITCH_AHEAD, Source, Waveform
from speech.models.options import SpeakOptions
from tests.models.cosyvoice3.tiny import TINY, as_recorded, flow_tokens, one_by_one, recorded_voice, reference
from tests.support.cases import assert_within


def streamed_mel(running, voice, tokens, slot=0):
    hops = running.collect(
        lambda context: running.token2wav(context, voice, slot).streamed_mel(one_by_one(tokens))
    )
    assert [last for _, last in hops] == [False] * (len(hops) - 1) + [True]
    return as_recorded(hops)


def whole_mel(running, voice, tokens, speed=1):
    return as_recorded(
        running.collect(
            lambda context: running.token2wav(context, voice).whole_mel(one_by_one(tokens), speed)
        )
    )


def vocode(running, recorded_mel, sizes=None):
    vocoder = running.model.generator.vocoder
    mel, waveform = recorded_mel[0].T.to(vocoder.device), Waveform(vocoder, 0)
    hops = mel.split(sizes or len(mel))
    return np.concatenate([waveform(hop, last=hop is hops[-1]) for hop in hops])[None]


@pytest.mark.parity
def test_noise(each):
    recording, running = each
    flow_noise, vocoder_noise = recording.tensors["noise.flow"][0].T, recording.tensors["noise.hift_head"][0]
    assert_within(running.model.generator.flow.noise[: len(flow_noise)], flow_noise, 1e-5)
    assert_within(Source(running.model.generator.vocoder).noise(1)[0, : len(vocoder_noise)], vocoder_noise, 0)


@pytest.mark.parity
def test_conditions_and_the_first_velocity(each):
    recording, running = each
    flow, voice, expected = running.model.generator.flow, recorded_voice(recording), recording.tensors
    dit, tokens = flow.flow.dit, voice.tokens + flow_tokens(recording)
    frames = len(tokens) * FRAMES_PER_TOKEN
    conditions = flow.conditions(voice, tokens, 0, frames)
    _, content, timbre = conditions.split(MEL_BANDS, dim=1)
    assert_within(content[::FRAMES_PER_TOKEN].T, expected["flow.mu"][0], 1e-4)
    assert_within(timbre[:1], expected["flow.speaker"], 1e-4)

    x = dit.enter(flow.noise[None, :frames], conditions[None], ConvState.of(dit, 2))
    for block in dit.blocks:
        x = block(x, 0, AttentionMetadata(dit.rotation(torch.arange(frames, device=flow.device)[None])))
    assert_within(dit.velocities(x, 0)[:, -16:].transpose(1, 2), expected["flow.velocity0"], 1e-4)


@pytest.mark.parity
def test_the_flow_solved_whole(each):
    recording, running = each
    mel = whole_mel(running, recorded_voice(recording), flow_tokens(recording))
    assert_within(mel, recording.tensors["flow.whole"], 2e-4)


@pytest.mark.parity
def test_the_cached_flow_equals_the_masked_one(each):
    recording, running = each
    mel = streamed_mel(running, recorded_voice(recording), flow_tokens(recording))
    partial = recording.tensors["flow.partial"]
    assert_within(mel, recording.tensors["flow.stream"], 2e-4)
    assert_within(mel[..., : partial.shape[2]], partial, 2e-4)


@pytest.mark.parity
def test_pitch_and_source(each):
    recording, running = each
    slots, expected = running.model.generator.vocoder, recording.tensors
    mel = torch.nn.functional.pad(expected["hift.mel"], (0, PITCH_AHEAD)).transpose(1, 2).to(slots.device)
    pitch = slots.vocoder.pitch(mel, ConvState.of(slots.vocoder, 1), first=True).cpu()
    assert_within(pitch, expected["hift.f0"], 2e-3)
    assert_within(Source(slots)(pitch[0]), expected["hift.source"][0, 0], 2e-3)


@pytest.mark.parity
@pytest.mark.parametrize("hop", [None, 10, FILTER_AHEAD + 1])
def test_the_vocoder_in_hops_of_any_size(each, hop):
    recording, running = each
    expected = recording.tensors
    pcm = vocode(running, expected["hift.mel"], hop)
    assert_within(pcm, expected["hift.whole"], 2e-3)
    assert_within(pcm[:, : expected["hift.partial"].shape[1]], expected["hift.partial"], 2e-3)


@pytest.mark.parity
def test_the_vocoder_from_the_recorded_source(each, monkeypatch):
    recording, running = each
    monkeypatch.setattr(Source, "__call__", lambda self, pitch: recording.tensors["hift.source"][0, 0])
    assert_within(vocode(running, recording.tensors["hift.mel"]), recording.tensors["hift.whole"], 1e-4)


@pytest.mark.parity
def test_a_loud_mel_is_limited(each):
    recording, running = each
    pcm, expected = vocode(running, recording.tensors["hift.loud_mel"]), recording.tensors["hift.loud"]
    assert_within(pcm, expected, 5e-2)
    assert np.abs(pcm).max() <= np.float32(0.99)
    assert np.abs(pcm).max() == pytest.approx(expected.abs().max().item(), abs=5e-2)


@pytest.mark.parity
def test_whole_mode_from_tokens(tiny):
    facts, voice = TINY.facts["e2e"], recorded_voice(TINY)
    tokens = flow_tokens(TINY)[: facts["whole_tokens"]]
    for name, speed in (("whole", 1), ("fast", facts["fast_speed"])):
        mel = whole_mel(tiny, voice, tokens, speed)
        assert_within(mel, TINY.tensors[f"e2e.{name}_mel"], 2e-4)
        assert_within(vocode(tiny, mel), TINY.tensors[f"e2e.{name}"], 5e-3)


@pytest.mark.parity
def test_from_a_clip_to_audio_at_another_speed(tiny, monkeypatch):
    facts = TINY.facts["e2e"]
    tokens = flow_tokens(TINY)[: facts["whole_tokens"]]
    monkeypatch.setattr(TalkerSequence, "of_text", lambda *_, **__: one_by_one(tokens))
    pcm = tiny.speak("Any text.", SpeakOptions(voice=reference(), speed=facts["fast_speed"]))
    assert_within(pcm[None], TINY.tensors["e2e.fast"], 5e-3)


@pytest.mark.parity
def test_from_a_clip_to_streamed_audio(tiny, monkeypatch):
    """The publisher drops the chunk mask in its last hop, so that hop differs."""
    monkeypatch.setattr(TalkerSequence, "of_text", lambda *_, **__: one_by_one(flow_tokens(TINY)))
    pcm, expected = (
        tiny.speak("Any text.", SpeakOptions(voice=reference())),
        TINY.tensors["e2e.stream"][0],
    )
    last_hop = TINY.tensors["e2e.stream_sizes"][-1].item()
    assert len(pcm) == len(expected)
    assert_within(pcm[:-last_hop], expected[:-last_hop], 3e-2)


def test_each_chunk_is_solved_once_and_a_prompt_once_for_all_slots(tiny, monkeypatch):
    starts, begin = [], FlowSolver.begin

    def spy(flow, stage, *rest):
        starts.append(stage.start)
        begin(flow, stage, *rest)

    monkeypatch.setattr(FlowSolver, "begin", spy)
    voice, config = recorded_voice(TINY, "not heard before"), tiny.model.generator.flow.flow.config
    chunks = list(
        range(0, (len(voice.tokens) + len(flow_tokens(TINY))) * FRAMES_PER_TOKEN, config.chunk_frames)
    )
    reusable = (len(voice.tokens) - config.tokens_ahead) // config.chunk_tokens
    other = replace(voice, key="other", mel=-voice.mel)

    def solved_in(slot):
        starts.clear()
        assert_within(streamed_mel(tiny, voice, flow_tokens(TINY), slot), TINY.tensors["flow.stream"], 2e-4)
        return starts

    assert solved_in(0) == chunks
    assert solved_in(0) == solved_in(2) == chunks[reusable:] != chunks
    for slot in (0, 2):
        streamed_mel(tiny, other, [1], slot)
    assert solved_in(0) == chunks


def test_a_full_cache_keeps_its_first_and_its_latest_frames(tiny, monkeypatch):
    """With one block, a frame's keys depend on no attention, so a dense mask predicts the first step."""
    first, latest = 30, 20
    for name, value in (("FIRST_FRAMES", first), ("LATEST_FRAMES", latest), ("CAPACITY", first + latest)):
        monkeypatch.setattr(flow_module, name, value)
    shallow = deepcopy(tiny.model.generator.flow.flow)
    del shallow.dit.blocks[1:]
    flow, voice = FlowSolver(shallow, 1), recorded_voice(TINY)
    dit, tokens, chunk, frames = flow.flow.dit, voice.tokens + flow_tokens(TINY), 10, 120
    for start in range(0, frames, chunk):
        stage = FlowChunk(0, start, chunk)
        flow.begin(stage, voice, tokens)
        flow.advance([stage])

    positions = torch.arange(frames)
    bias = torch.where((positions < first) | (positions >= frames - latest), 0, -torch.inf)
    x = dit.enter(
        flow.noise[None, :frames], flow.conditions(voice, tokens, 0, frames)[None], ConvState.of(dit, 2)
    )
    x = dit.blocks[0](x, 0, AttentionMetadata(dit.rotation(positions[None]), bias[None]))
    expected = flow.noise[:frames] + dit.change(dit.velocities(x, 0), 0)[0]
    assert_within(flow.solved(stage), expected[-chunk:], 1e-5)


@pytest.mark.parametrize("speed", [1, 4])
@pytest.mark.parametrize("count", [0, 1, 2, 5, 7, 10])
def test_a_few_tokens_give_all_their_audio(tiny, count, speed):
    tokens = one_by_one(flow_tokens(TINY)[:count])
    chunks = tiny.collect(lambda context: tiny.token2wav(context, recorded_voice(TINY)).audio(tokens, speed))
    frames = count and max(1, count * FRAMES_PER_TOKEN // speed)
    assert sum(map(len, chunks)) == frames * tiny.model.generator.vocoder.vocoder.config.frame_samples
