import pytest
import soundfile
import torch

from speech.audio.loudness import loudness
from speech.layers.placement import Placement
from speech.layers.transformer import Transformer
from speech.models.mimi.checkpoint import load_mimi
from speech.models.personaplex.batch import CallBatch
from speech.models.personaplex.checkpoint import load_language_model, load_presets
from speech.models.personaplex.config import LmConfig
from speech.models.personaplex.prompt import prefill
from speech.models.personaplex.tokenizer import IncrementalDetokenizer
from speech.runtime.batch import Shape
from tests.models.mimi.support import assert_recorded_pcm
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
from tests.support.cli import run_cli
from tests.support.meta import assert_graphable
from tests.support.needs import DEVICES

pytestmark = pytest.mark.parity
TINY = case("personaplex", "tiny")


def teacher_forced(name, run, dtype):
    """Our prompt, then the recorded columns: hidden states, text logits and audio logits."""
    options = recorded_options(name, run)
    columns = case("personaplex", name).tensors[f"{run}.columns"].long()

    async def job(context, model):
        lm = model.batch.lm
        prompt = await model.prefixes.prompt(context, options)
        assert torch.equal(prompt.columns, columns[len(prompt.embeddings) : prompt.length + 1])
        cache, depth = lm.temporal.new_cache(1), lm.new_depth_cache(1)
        hidden, logits = [prefill(lm, prompt, cache, 0)], []
        for column, following in zip(columns[prompt.length : -1], columns[prompt.length + 1 :], strict=True):
            hidden.append(lm.temporal(lm.embed(column[None, None]), cache)[0])
            lm.choose(
                hidden[-1],
                depth,
                lambda row, scores, given=following: logits.append(scores) or given[row, None],
            )
        audio = torch.cat([scores for index, scores in enumerate(logits) if index % 9])
        return torch.cat(hidden).float(), torch.cat(logits[::9]).float(), audio.unflatten(0, (-1, 8)).float()

    with open_engine(name, dtype=dtype) as engine:
        return with_model(engine, job)


@pytest.mark.parametrize(
    ("name", "run"),
    [("tiny", "preset"), ("tiny", "wav"), pytest.param("wide", "preset", marks=pytest.mark.slow)],
)
def test_hidden_states_and_logits(name, run):
    tensors, facts = case("personaplex", name).tensors, case("personaplex", name).facts
    hidden, text, audio = teacher_forced(name, run, "float32")
    tolerance = facts["tolerance"]
    assert_within(hidden[:, :: facts.get("hidden_stride", 1)], tensors[f"{run}.hidden"], tolerance["hidden"])
    assert_within(
        text[:, :: facts.get("text_logit_stride", 1)], tensors[f"{run}.text_logits"], tolerance["logits"]
    )
    assert_within(
        audio[..., :: facts["audio_logit_stride"]], tensors[f"{run}.audio_logits"], tolerance["logits"]
    )


def test_bfloat16_stays_near_the_recording():
    _, text, _ = teacher_forced("tiny", "preset", "bfloat16")
    assert_within(text, TINY.tensors["preset.text_logits"], 0.3)


@pytest.mark.parametrize("run", ["preset", "wav"])
def test_every_token_and_the_text(tiny, run):
    options = recorded_options(run=run)

    async def job(context, model):
        call = await begin(context, model, 1, run=run)
        columns = [model.batch.advance([(call, frame)])[0].column for frame in heard_frames(run)]
        return model.tokenizer, await model.prefixes.prompt(context, options), torch.tensor(columns)

    tokenizer, prompt, columns = with_model(tiny, job)
    tokens = columns[:-1, 0].tolist()
    facts = TINY.facts["runs"][run]
    assert prompt.length == facts["prompt_steps"]
    assert tokenizer.persona_ids(options.persona) == TINY.tensors[f"{run}.persona_ids"].tolist()
    assert torch.equal(columns, TINY.tensors[f"{run}.columns"][prompt.length :].long())
    assert tokens == TINY.tensors[f"{run}.tokens"][:, 0].tolist()
    pieces = [
        tokenizer.pieces.id_to_piece(token).replace("▁", " ") for token in tokens if token not in (0, 3)
    ]
    assert "".join(pieces) == facts["text"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("run", ["preset", "wav"])
def test_audio_in_to_audio_out(run, device):
    with open_engine("tiny", device) as engine:
        stream = jobs.talk(engine, recorded_options(run=run), source=recorded_input(run))
        frames = take_frames(stream, TINY.facts["runs"][run]["frames"])
    assert_recorded_pcm(frames, TINY.tensors, TINY.facts, f"{run}.")


def test_a_clip_gives_the_recorded_loudness_and_codes(tiny):
    facts, pcm = TINY.facts["runs"]["wav"], recorded_options(run="wav").voice.pcm
    assert loudness(pcm, 24000) == pytest.approx(
        facts["voice_lufs"], abs=TINY.facts["tolerance"]["loudness_lufs"]
    )
    codes = with_model(tiny, lambda context, model: model.prefixes.encode(context, pcm * facts["voice_gain"]))
    assert codes.tolist() == TINY.tensors["wav.voice_codes"].tolist()


def test_talk_greedy_writes_the_recorded_audio(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("speech.runtime.call.MAX_TAIL_SECONDS", 1)  # seeded weights never fall silent
    facts = TINY.facts["runs"]["preset"]
    soundfile.write(tmp_path / "in.wav", recorded_input().pcm, 24000, subtype="FLOAT")
    outcome = run_cli(
        capsys,
        *("talk", "--model", "personaplex", "--model-dir", TINY.folder, "--device", "cpu", "--greedy"),
        *("--voice", facts["voice"], "--persona", facts["persona"], "--transcriber", "none"),
        *("--input", tmp_path / "in.wav", "-o", tmp_path / "out.wav"),
    )
    assert outcome.code == 0
    assert {line.split()[0] for line in outcome.out.splitlines()} == {"agent:"}
    pcm, rate = soundfile.read(tmp_path / "out.wav", dtype="float32")
    assert len(pcm) <= facts["frames"] * 1920 + rate
    frames = torch.from_numpy(pcm).view(-1, 1920)[: facts["frames"]]
    assert_recorded_pcm(frames, TINY.tensors, TINY.facts, "preset.")


def test_bytes_are_joined_into_characters(tiny):
    async def job(context, model):
        return model.tokenizer

    tokenizer = with_model(tiny, job)
    spell = IncrementalDetokenizer(tokenizer)
    assert "".join(map(spell, [3, *tokenizer.pieces.encode("a café 日本"), 0, 2])) == " a café 日本"
    assert tokenizer.persona_ids(" ") == []
    assert tokenizer.persona_ids("<system> Hi <system>") == tokenizer.persona_ids("Hi")


def test_the_published_manifest_loads_strictly_and_its_step_could_be_a_graph():
    folder, placement = case("personaplex", "published").hollow_folder, Placement.choose("meta", "bfloat16")
    batch = CallBatch(load_language_model(folder, placement), load_mimi(folder, placement), 4)
    assert list(load_presets(folder)) == ["NATF2"]
    shape = Shape(range(2), batch.lm.config.window)
    inputs = [tensor.to("meta") for tensor in batch.pad(shape, {})]
    assert_graphable(lambda: batch.step(batch.state.rows(0, 2), shape, *inputs))


def test_off_the_cpu_a_prompt_longer_than_the_window_is_prefilled():
    config = LmConfig(dim=8, num_heads=2, num_layers=1, ffn_hidden=8, context=41).temporal
    stack, x = Transformer(config).to("meta"), torch.empty(1, 50, 8, device="meta")
    assert stack(x, stack.new_cache(1, block=256, length=200), kv_len=50).shape == x.shape
