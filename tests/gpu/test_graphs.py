"""The four large models through their graphs, against the publishers' recordings. A fallback is a failure.

These need only torch, triton, numpy, safetensors and pytest. On the CPU, traced graphs stand in for CUDA's.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch

from speech.layers.placement import Placement
from speech.models.cosyvoice3 import batch as cosy
from speech.models.cosyvoice3.config import FIRST_TEXT, TASK
from speech.models.cosyvoice3.flow import VoicePrompt
from speech.models.cosyvoice3.vocoder import Waveform
from speech.models.mimi.checkpoint import CODEC_FILE, load_mimi
from speech.models.options import TalkOptions
from speech.models.personaplex.batch import CallBatch
from speech.models.personaplex.checkpoint import load_language_model, load_presets
from speech.models.personaplex.prompt import PREFILL_BLOCK, prefill, preset_prompt
from speech.models.voxcpm2 import batch as voxcpm2
from speech.models.voxtral.batch import BLOCK, Runners, StepInput
from speech.models.voxtral.config import DEFAULT_DELAY, FRAME, LOOK_AHEAD, SILENT_STEPS
from speech.runtime import batch
from speech.runtime.batch import BatchRunner
from speech.runtime.capture import capture_graphs
from tests.models.mimi.support import assert_recorded_pcm, input_frames
from tests.support.bare import Alone, cosyvoice3_config, run
from tests.support.cases import assert_within, case
from tests.support.meta import traced_graph
from tests.support.needs import GPU

pytestmark = pytest.mark.parity
SECOND_GPU = [pytest.mark.gpu, pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")]
GREEDY = TalkOptions(
    text_temperature=0, text_top_k=1, audio_temperature=0, audio_top_k=1, restore_prompt=False
)
ON_GPU = [pytest.param(name, marks=GPU) for name in ("cuda", "cuda with kernels")]
EVERYWHERE = ["cpu", *ON_GPU, pytest.param("cuda:1 with kernels", marks=SECOND_GPU)]


@pytest.fixture(params=EVERYWHERE)
def placement(request, monkeypatch):
    """Exact arithmetic, and on a GPU more than one slot."""
    device, _, kernels = request.param.partition(" with ")
    if device == "cpu":
        monkeypatch.setattr(batch, "graph_backend", lambda device: traced_graph)
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield Placement(
            torch.device(device), slots=1 if device == "cpu" else 3, kernels="on" if kernels else "off"
        )


@pytest.fixture(params=["tiny", pytest.param("wide", marks=GPU)])
def size(request, placement):
    if request.param == "wide" and placement.device.type == "cpu":
        pytest.skip("tests/models runs the wide cases on the CPU")
    return request.param


@pytest.fixture
def replayed(monkeypatch):
    """`replayed(runners)` checks that they have all their graphs, and gives a set of those used since."""

    def watch(runners):
        assert_graphed(runners)
        used, replay = set(), BatchRunner._replay
        monkeypatch.setattr(BatchRunner, "_replay", lambda self, *args: used.add(self) or replay(self, *args))
        return used

    return watch


def assert_graphed(runners):
    for runner in runners:
        assert runner.fallback is None
        assert {*runner.graphs} == {*runner.shapes()} != set()


async def gather(context, items):
    return [item async for item in items]


def load_personaplex(placement, size="tiny"):
    folder = case("personaplex", size).folder
    lm, mimi = load_language_model(folder, placement), load_mimi(folder / CODEC_FILE, placement)
    runner = CallBatch(lm, mimi, placement.slots)
    run(capture_graphs, [runner])
    return runner


def load_voxtral(placement, size="tiny"):
    runners = run(Runners.load, case("voxtral", size).folder, placement)
    run(capture_graphs, runners)
    return runners


def load_voxcpm2(placement, size="tiny"):
    generator = run(voxcpm2.Generator.load, case("voxcpm2", size).folder, placement)
    run(capture_graphs, [generator.batch])
    return generator


def load_cosyvoice3(placement):
    """Set to take the likeliest token and never to draw again."""
    config = cosyvoice3_config("tiny")
    config = replace(config, talker=replace(config.talker, top_k=1, repeats=np.inf))
    generator = run(cosy.Generator.load, case("cosyvoice3", "tiny").folder / "llm.pt", config, placement)
    run(capture_graphs, generator.runners)
    return generator


def test_personaplex(placement, replayed):
    recorded, runner = case("personaplex", "tiny"), load_personaplex(placement)
    used, tensors, facts = replayed([runner]), recorded.tensors, recorded.facts["runs"]["preset"]
    preset = load_presets(recorded.folder)[facts["voice"]]
    prompt = preset_prompt(preset, tensors["preset.persona_ids"].tolist())
    prefix = runner.lm.temporal.new_cache(1, block=PREFILL_BLOCK, length=prompt.length)
    prefill(runner.lm, prompt, prefix, 0)
    call, heard = runner.begin(runner.slots - 1, GREEDY, prompt, prefix), input_frames(tensors, "preset.")
    replies = [runner.advance([(call, frame.numpy())])[0] for frame in (0 * heard[0], *heard)]
    assert [reply.column for reply in replies] == tensors["preset.columns"][prompt.length :].tolist()
    spoken = torch.from_numpy(np.stack([reply.pcm for reply in replies[: facts["frames"]]]))
    assert_recorded_pcm(spoken, tensors, recorded.facts, "preset.")
    assert used == {runner}


def test_voxtral(placement, size, replayed):
    recorded, runners = case("voxtral", size), load_voxtral(placement, size)
    used, (live, encoder, decoder), slot = replayed(runners), runners, placement.slots - 1
    expected = {name.removeprefix("delay_480."): tensor for name, tensor in recorded.tensors.items()}
    tokens = [*expected["prompt_ids"].tolist(), *expected["tokens"].tolist()][SILENT_STEPS:-1]
    pcm = np.zeros(len(tokens) * FRAME, np.float32)
    pcm[FRAME - LOOK_AHEAD :][: len(expected["audio"])] = expected["audio"] / 32768
    for first in range(0, len(tokens), BLOCK):
        encoder.encode(pcm, first, decoder.state.embeds[slot])
    for runner, frames in ((live, pcm.reshape(-1, FRAME)), (decoder, [None] * len(tokens))):
        runner.reset(slot, DEFAULT_DELAY)
        steps = enumerate(zip(tokens, frames, strict=True), SILENT_STEPS)
        logits = torch.cat([runner.logits([StepInput(slot, position, *step)]) for position, step in steps])
        logits = logits[-len(expected["tokens"]) :]
        stride, name = (8, "logits_every_8th") if size == "wide" else (1, "logits")
        assert_within(logits[:, ::stride], expected[name], recorded.facts["tolerance_abs"])
        assert logits.argmax(dim=1).tolist() == expected["tokens"].tolist()
    assert used == {*runners}


def test_voxcpm2(placement, size, replayed):
    recorded, generator = case("voxcpm2", size), load_voxcpm2(placement, size)
    used, tensors = replayed([generator.batch]), recorded.tensors
    generator._prompt_block = 5

    def read(how, clip):
        return clip and run(how, tensors[f"audio.{clip}"].numpy() / np.float32(32768))

    async def generate(context, prompt, params):
        previous = generator.batch.state.previous[0]
        return [(*patch, previous.clone()) async for patch in generator.generate(context, prompt, params)]

    for name, facts in recorded.facts["runs"].items():
        reference = read(generator.read_reference, facts.get("reference_audio"))
        prompt = voxcpm2.Prompt([], reference, read(generator.read_continued, facts.get("prompt_audio")))
        tokens = tensors[f"{name}.tokens"][prompt.reference_length :].tolist()
        prompt = replace(prompt, tokens=tokens[: tokens.index(voxcpm2.AUDIO_START)])
        seed = facts["seed"] + len(facts.get("attempt_patches", [None])) - 1
        limits = facts["patch_cap"], facts["min_len"] + 2
        params = voxcpm2.SamplingParams(seed, *limits, facts["inference_timesteps"], facts["cfg_value"])
        chunks, stops, latents = zip(*run(generate, prompt, params), strict=True)
        assert stops[-1] == (facts["ended_by"] == "stop")
        assert_within(torch.stack(latents), tensors[f"{name}.latents"], 2e-4)
        if f"{name}.waveform" in tensors:
            assert_within(np.concatenate(chunks), tensors[f"{name}.waveform"], 2e-4)
    assert used == {generator.batch}


def test_cosyvoice3(placement, replayed):
    recorded, generator = case("cosyvoice3", "tiny"), load_cosyvoice3(placement)
    used, tensors, slot = replayed(generator.runners), recorded.tensors, placement.slots - 1

    ids = (tensors["talker.zero_shot.ids"] + FIRST_TEXT * tensors["talker.zero_shot.is_text"]).tolist()
    counted = recorded.facts["modes"]["zero_shot"]["max_len"] // cosy.MAX_PER_TEXT_TOKEN
    prompt = cosy.Prompt(ids[1 : ids.index(TASK)], speech=ids[ids.index(TASK) + 1 :], counted=counted)
    drawn = cosy.shorten_silences(cosy.TalkerSequence(Alone(), generator.talker, slot, 0).of_text(prompt, []))
    assert run(gather, drawn) == tensors["talker.zero_shot.greedy"].tolist()

    async def speech():
        for token in tensors["flow.tokens"][0].tolist():
            yield token

    tokens, mel, speaker = (tensors[f"prompt.{name}"][0] for name in ("tokens", "mel", "embedding"))
    voice = VoicePrompt("recorded", tokens.tolist(), mel.numpy(), speaker.numpy())
    hops = run(gather, cosy.Token2Wav(Alone(), generator, slot, voice).streamed_mel(speech()))
    assert_within(torch.cat([mel for mel, _ in hops]).T[None], tensors["flow.stream"], 2e-4)
    assert generator.flow.resume(slot, voice)
    generator.flow.steps[0].reset_slots()  # as a later capture does
    assert not generator.flow.resume(slot, voice)

    waveform = Waveform(generator.vocoder, slot)
    hops = tensors["hift.mel"][0].T.to(placement.device).split(generator.flow.flow.config.chunk_frames)
    pcm = np.concatenate([waveform(hop, last=hop is hops[-1]) for hop in hops])
    assert_within(pcm[None], tensors["hift.whole"], 2e-3)
    assert used == {*generator.runners}


@pytest.mark.parametrize("placement", [pytest.param("cpu", marks=pytest.mark.slow), *ON_GPU], indirect=True)
@pytest.mark.parametrize("eight_bits", [False, True])
def test_no_graph_falls_back_in_the_precisions_that_gpus_use(placement, eight_bits):
    placement = replace(placement, dtype=torch.bfloat16)
    if eight_bits:
        placement = replace(placement, quantize="int8", cache_dtype=torch.float8_e4m3fn)
    assert_graphed([load_personaplex(placement), load_voxcpm2(placement).batch])
    assert_graphed([*load_voxtral(placement), *load_cosyvoice3(placement).runners])
