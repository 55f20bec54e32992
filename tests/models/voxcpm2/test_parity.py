"""Against what the publisher's code computed: each stage from recorded inputs, then whole runs."""

import re

import numpy as np
import pytest
import soundfile
import torch

from speech.layers.conv import ConvState
from speech.models.options import Reference, SpeakOptions
from tests.models.voxcpm2.support import FSQ_TOLERANCE, TINY, TOLERANCE, clip, params_of, rig_of
from tests.support.cases import assert_within, case
from tests.support.cli import run_cli

pytestmark = pytest.mark.parity

RUNS = TINY.facts["runs"]
# The options give one clip, and no way to forbid an early stop.
EXPRESSIBLE = [
    name
    for name, run in RUNS.items()
    if not {"reference_audio", "prompt_audio"} <= run.keys() and run["ended_by"] == "stop"
]


@pytest.fixture(scope="module", params=["tiny", pytest.param("wide", marks=pytest.mark.slow)])
def rig(request):
    with rig_of(case("voxcpm2", request.param), slots=1) as rig:
        yield rig


def runs_of(recorded):
    """Each run's facts, and its tensors by their short names."""
    for name, run in recorded.facts["runs"].items():
        tensors = recorded.tensors.items()
        yield (
            run,
            {key.removeprefix(f"{name}."): value for key, value in tensors if key.startswith(f"{name}.")},
        )


def waveform_of(rig, name):
    """As recorded, or else the whole decode of the recorded latents."""
    tensors, vae = rig.case.tensors, rig.generator.vae
    if f"{name}.waveform" in tensors:
        return tensors[f"{name}.waveform"]
    latents = tensors[f"{name}.latents"]
    primer = tensors[f"{name}.feats"][-3:] if "prompt_audio" in rig.case.facts["runs"][name] else latents[:0]
    patches = torch.cat([primer, latents]).to(rig.generator.batch.device)
    pcm = vae.decode(patches.flatten(0, 1)[None], ConvState.of(vae.decoder, 1))
    return pcm.reshape(len(patches), -1)[len(primer) :].flatten().cpu()


def test_tokenizer(tiny):
    for sample in TINY.facts["tokenizer"]:
        assert tiny.model.tokenizer.encode(sample["text"]) == sample["ids"], sample["text"]


@pytest.mark.parametrize(("name", "pad_start"), [("reference", False), ("prompt", True)])
def test_vae_encoder(rig, name, pad_start):
    patches = rig.run(
        lambda context: rig.generator.encode(context, clip(rig.case, name), pad_start=pad_start)
    )
    assert_within(patches, rig.case.tensors[f"vae.{name}_latents"], TOLERANCE)


def dit_inputs(recorded):
    return recorded.tensors["dit.mu"].unflatten(1, (2, -1)), recorded.tensors["dit.cond"].mT


def test_one_dit_call(rig):
    flow, tensors = rig.generator.network.flow, rig.case.tensors
    plan, previous = dit_inputs(rig.case)
    time = flow.time_tokens(tensors["dit.t"])
    velocity = flow.velocity(tensors["dit.x"].mT, plan, time, flow.previous_in(previous))
    assert_within(velocity.mT, tensors["dit.velocity"], TOLERANCE)


def test_solver(rig):
    flow, tensors = rig.generator.network.flow, rig.case.tensors
    for name, solve in rig.case.facts["solves"].items():
        guidance = None if solve["cfg_value"] == 1 else torch.full((2,), solve["cfg_value"])
        intervals = flow.schedule(solve["inference_timesteps"])
        patch = flow.solve(tensors["solve.noise"].mT, *dit_inputs(rig.case), intervals, guidance)
        assert_within(patch.mT, tensors[f"solve.{name}"], TOLERANCE)


def test_embeddings(rig):
    network = rig.generator.network
    for _, tensors in runs_of(rig.case):
        is_audio = tensors["audio_mask"].bool()[:, None]
        patches, tokens = network.patch_encoder(tensors["feats"]), network.embedding(tensors["tokens"])
        assert_within(torch.where(is_audio, patches, tokens), tensors["prefill.embeds"], TOLERANCE)
        assert_within(network.patch_encoder(tensors["latents"][:-1]), tensors["step.embeds"], TOLERANCE)


def test_language_models(rig):
    """FSQ is given the recorded values after they are compared, so that no near-tie can flip a code."""
    network = rig.generator.network
    seen = {}
    watched = {"base": network.base, "residual": network.residual, "stop": network.stop}
    hooks = [
        module.register_forward_hook(lambda module, inputs, output, name=name: seen.update({name: output[0]}))
        for name, module in watched.items()
    ]
    hooks.append(network.stop.register_forward_pre_hook(lambda _, inputs: seen.update(hidden=inputs[0][0])))

    def read(embeds, is_audio, caches, base, levels):
        def recorded_levels(hidden):
            computed = type(network.fsq).levels(network.fsq, hidden)
            if is_audio.any():
                assert_within(computed[0, is_audio], levels, FSQ_TOLERANCE)
                computed[0, is_audio] = levels
            return computed

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(network.fsq, "levels", recorded_levels)
            plan, _ = network.read(embeds[None], is_audio[None], caches, caches.base.capacity)
        assert_within(seen["base"], base, TOLERANCE)
        return plan

    for run, tensors in runs_of(rig.case):
        caches = network.new_caches(1, len(tensors["tokens"]) + run["patches"])
        prefill = tensors["prefill.base"], tensors.get("prefill.fsq")
        plan = read(tensors["prefill.embeds"], tensors["audio_mask"].bool(), caches, *prefill)
        assert_within(seen["residual"], tensors["prefill.residual"], TOLERANCE)
        for index in range(run["patches"]):
            if index:
                embeds, base, levels = (
                    tensors[f"step.{key}"][[index - 1]] for key in ("embeds", "base", "fsq")
                )
                plan = read(embeds, torch.tensor([True]), caches, base, levels)
            assert_within(seen["hidden"], tensors["lm_hidden"][index], TOLERANCE)
            assert_within(seen["residual"][-1], tensors["residual_hidden"][index], TOLERANCE)
            assert_within(seen["stop"], tensors["stop_logits"][index], TOLERANCE)
            assert_within(plan.flatten(), tensors["mu"][index], TOLERANCE)
    for hook in hooks:
        hook.remove()


def check_whole_runs(rig):
    for name, (run, tensors) in zip(rig.case.facts["runs"], runs_of(rig.case), strict=True):

        async def generate(context, run=run):
            prompt, chunks, latents = await rig.prompt(context, run), [], []
            async for patch in rig.generator.generate(context, prompt, params_of(run)):
                chunks.append(patch.pcm)
                latents.append(rig.generator.batch.state.previous[0].clone())
            return prompt, np.concatenate(chunks), torch.stack(latents), patch.stop

        prompt, pcm, latents, stopped = rig.run(generate)
        assert prompt.length == len(tensors["tokens"])
        assert prompt.tokens == tensors["tokens"][prompt.reference_length :][: len(prompt.tokens)].tolist()
        assert stopped == (run["ended_by"] == "stop")
        assert_within(latents, tensors["latents"], TOLERANCE)
        assert_within(pcm, waveform_of(rig, name), TOLERANCE)


def test_whole_runs_streamed_patch_by_patch(rig):
    check_whole_runs(rig)


def style_and_text(run):
    return re.fullmatch(r"(?:\((.*)\))?(.*)", run["text"], re.DOTALL).groups()


@pytest.mark.parametrize("name", EXPRESSIBLE)
def test_raw_speech_with_a_seed_is_the_publishers(tiny, name):
    run = RUNS[name]
    style, text = style_and_text(run)
    source = run.get("reference_audio") or run.get("prompt_audio")
    options = SpeakOptions(
        voice=source and Reference(clip(TINY, source), TINY.facts["sample_rate_in"], run.get("prompt_text")),
        style=style,
        seed=run["seed"],
        guidance=run["cfg_value"],
        steps=run["inference_timesteps"],
        raw=True,
    )
    assert_within(tiny.speak(text, options), waveform_of(tiny, name), TOLERANCE)


@pytest.mark.parametrize("name", [name for name in EXPRESSIBLE if RUNS[name]["inference_timesteps"] == 10])
def test_the_command_line_gives_the_publishers_waveform(tiny, name, tmp_path, capsys):
    run = RUNS[name]
    style, text = style_and_text(run)
    flags = [
        "--model",
        "voxcpm2",
        "--model-dir",
        TINY.folder,
        "--device",
        "cpu",
        "--raw",
        "--seed",
        run["seed"],
    ]
    if style:
        flags += ["--style", style]
    if source := run.get("reference_audio") or run.get("prompt_audio"):
        samples = TINY.tensors[f"audio.{source}"].numpy()
        soundfile.write(tmp_path / "clip.wav", samples, TINY.facts["sample_rate_in"])
        flags += ["--voice", tmp_path / "clip.wav"]
    if "prompt_text" in run:
        flags += ["--ref-text", run["prompt_text"]]
    outcome = run_cli(capsys, "speak", text, "-o", tmp_path / "speech.wav", *flags)
    assert outcome.code == 0, outcome.err
    pcm, rate = soundfile.read(tmp_path / "speech.wav", dtype="float32")
    assert rate == TINY.facts["sample_rate_out"]
    assert_within(pcm, waveform_of(tiny, name), TOLERANCE)


def test_bfloat16_stays_within_three_times_the_publishers_own_error():
    def error(actual, expected):
        return (actual.float() - expected).norm() / expected.norm()

    tensors = TINY.tensors
    with rig_of(TINY, dtype="bfloat16") as rig:
        network = rig.generator.network
        assert error(network.patch_encoder(tensors["both.latents"][:-1]), tensors["both.step.embeds"]) < 0.03
        embeds = tensors["both.prefill.embeds"].bfloat16()[None]
        hidden = network.base(embeds, network.new_caches(1, embeds.shape[1]).base)
        assert error(hidden[0], tensors["both.prefill.base"]) < 0.03
        plan, previous = dit_inputs(TINY)
        solve = TINY.facts["solves"]["default"]
        settings = network.flow.schedule(solve["inference_timesteps"]), torch.full((2,), solve["cfg_value"])
        patch = network.flow.solve(tensors["solve.noise"].mT, plan.bfloat16(), previous, *settings)
        assert error(patch.mT, tensors["solve.default"]) < 0.09
        pcm = rig.speak(
            "Good morning.", SpeakOptions(Reference(clip(TINY, "prompt"), 16_000, "Hello."), seed=1)
        )
        assert np.isfinite(pcm).all()
