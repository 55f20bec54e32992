"""The first steps of each large model through the kernels, against the publishers' recordings."""

import pytest
import torch

from speech.layers.kernels import product
from speech.layers.placement import Placement
from speech.models.cosyvoice3.checkpoint import load_talker
from speech.models.cosyvoice3.config import FIRST_TEXT
from speech.models.mimi.checkpoint import CODEC_FILE, load_mimi
from speech.models.options import TalkOptions
from speech.models.personaplex.batch import CallBatch
from speech.models.personaplex.checkpoint import load_language_model, load_presets
from speech.models.personaplex.prompt import prefill, preset_prompt
from speech.models.voxcpm2.checkpoint import load_voxcpm2
from speech.models.voxtral.checkpoint import load_voxtral
from speech.models.voxtral.config import DEFAULT_DELAY
from tests.models.mimi.support import input_frames
from tests.support.bare import cosyvoice3_config
from tests.support.cases import assert_within, case

pytestmark = [pytest.mark.kernels, pytest.mark.parity]
STEPS = 3


@pytest.fixture
def placement(device, monkeypatch):
    if device.type == "cpu":  # the interpreter's time goes by the number of tiles
        monkeypatch.setitem(product.LINEAR_TILES, 16, (128, 256, 4, 4))
    return Placement(device, kernels="on")


def on_device(recorded, device, prefix=""):
    tensors = recorded.tensors.items()
    return {name.removeprefix(prefix): value.to(device) for name, value in tensors if name.startswith(prefix)}


def assert_fused(launches, blocks):
    assert (launches["_attend"], launches["_linear"]) == (STEPS * blocks, 4 * STEPS * blocks)


def test_a_personaplex_call_gives_the_recorded_tokens(placement, launches):
    recorded = case("personaplex", "tiny")
    lm, tensors = load_language_model(recorded.folder, placement), recorded.tensors
    prompt = preset_prompt(load_presets(recorded.folder)["NATF2"], tensors["preset.persona_ids"].tolist())
    prefix = lm.temporal.new_cache(1)
    prefill(lm, prompt, prefix, 0)
    batch, hidden = CallBatch(lm, load_mimi(recorded.folder / CODEC_FILE, placement), 1), []
    lm.temporal.register_forward_hook(lambda module, inputs, output: hidden.append(output[0]))
    call = batch.begin(0, TalkOptions(text_temperature=0, audio_temperature=0), prompt, prefix)
    heard = input_frames(tensors, "preset.").numpy()
    columns = [batch.advance([(call, frame)])[0].column for frame in (0 * heard[0], *heard[: STEPS - 1])]

    following = [*columns, batch.state.chosen[0].tolist()]
    expected = tensors["preset.columns"][prompt.length :].tolist()
    assert following == [*expected[:STEPS], expected[STEPS][:9]]
    tolerance = recorded.facts["tolerance"]["hidden"]
    assert_within(torch.cat(hidden), tensors["preset.hidden"][prompt.length :][:STEPS], tolerance)
    depth, codec = len(lm.depth) * lm.config.depformer_num_layers, 2 * batch.mimi.config.num_layers
    assert_fused(launches, lm.config.num_layers + depth + codec)
    assert launches["_sample"] == STEPS * 9


def test_voxtral(placement, launches):
    recorded = case("voxtral", "tiny")
    decoder = load_voxtral(recorded.folder, placement).decoder
    tensors = on_device(recorded, placement.device, "delay_480.")
    embeds, start = tensors["audio_embeds"][None], len(tensors["prompt_ids"]) - 1
    tokens = torch.cat([tensors["prompt_ids"], tensors["tokens"]]).long()[None]
    state = decoder.new_state(1, block=start)
    state.gains.copy_(decoder.gains(DEFAULT_DELAY))
    decoder(embeds[:, :start], tokens[:, :start], state, start)
    logits = [decoder(embeds[:, [at]], tokens[:, [at]], state, at + 1) for at in range(start, start + STEPS)]
    assert_within(torch.cat(logits), tensors["logits"][:STEPS].cpu(), recorded.facts["tolerance_abs"])
    assert_fused(launches, len(decoder.transformer.blocks))


def test_voxcpm2(placement, launches):
    recorded = case("voxcpm2", "tiny")
    network, _ = load_voxcpm2(recorded.folder, placement)
    name = next(name for name, run in recorded.facts["runs"].items() if run["patches"] > STEPS)
    tensors = on_device(recorded, placement.device, f"{name}.")
    caches = network.new_caches(1, length := len(tensors["tokens"]) + STEPS)
    network.read(tensors["prefill.embeds"][None], tensors["audio_mask"].bool()[None], caches, length)
    is_audio = torch.ones(1, 1, dtype=torch.bool, device=placement.device)
    for step in range(STEPS):
        plan, _ = network.read(tensors["step.embeds"][None, [step]], is_audio, caches, length)
        assert_within(plan.flatten(), tensors["mu"][step + 1].cpu(), 2e-4)
    assert_fused(launches, len(network.base.blocks) + len(network.residual.blocks))


def test_voxcpm2s_dit_and_patch_encoder(placement, launches):
    recorded = case("voxcpm2", "tiny")
    network, _ = load_voxcpm2(recorded.folder, placement)
    flow, tensors = network.flow, on_device(recorded, placement.device)
    plan, previous = tensors["dit.mu"].unflatten(1, (2, -1)), flow.previous_in(tensors["dit.cond"].mT)
    velocity = flow.velocity(tensors["dit.x"].mT, plan, flow.time_tokens(tensors["dit.t"]), previous)
    assert_within(velocity.mT, recorded.tensors["dit.velocity"], 2e-4)
    name = next(iter(recorded.facts["runs"]))
    embeds = network.patch_encoder(tensors[f"{name}.latents"][:1])
    assert_within(embeds, recorded.tensors[f"{name}.step.embeds"][:1], 2e-4)
    assert launches["_attend_block"] == len(flow.dit.blocks) + len(network.patch_encoder.transformer.blocks)


def test_cosyvoice3(placement, launches):
    recorded = case("cosyvoice3", "tiny")
    talker = load_talker(recorded.folder / "llm.pt", cosyvoice3_config("tiny").talker, placement)
    tensors, cache = on_device(recorded, placement.device, "talker."), talker.stack.new_cache(1, length=64)
    prompt = tensors["zero_shot.ids"] + FIRST_TEXT * tensors["zero_shot.is_text"]
    passes = [prompt, *tensors["forced"][:STEPS, None]]
    logits = torch.stack([talker.head(talker.stack(talker.embed(ids[None]), cache)[0, -1]) for ids in passes])
    assert_within(logits[:, tensors["columns"]], tensors["zero_shot.logits"][: 1 + STEPS].cpu(), 2e-4)
    assert_fused(launches, len(talker.stack.blocks))
