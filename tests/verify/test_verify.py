"""`doctor --verify` passes real weights and fails seeded ones."""

import shutil
from types import SimpleNamespace

import jiwer
import pytest
import torch
from hypothesis import given, settings, strategies

from speech.cli.doctor import verify
from speech.engine import Engine, ModelSettings, Settings
from speech.hub import downloads
from speech.models import catalogue
from speech.verify import mimi as mimi_checks
from speech.verify import voxcpm2 as voxcpm2_checks
from speech.verify.checks import Check, same_words, word_error_rate
from tests.support.cases import case
from tests.support.cli import run_cli
from tests.support.needs import downloaded

SLOW = pytest.mark.slow
SENTENCES = strategies.lists(strategies.sampled_from("abc"), max_size=8).map(" ".join)


def marks(report):
    """Each line's mark, by the name of its check."""
    return {line[9:].partition(":")[0]: line[:9].strip() for line in report.splitlines()[:-1]}


@settings(derandomize=True, deadline=None)
@given(SENTENCES.filter(bool), SENTENCES)
def test_word_error_rate_agrees_with_jiwer(said, heard):
    assert word_error_rate(said.upper() + ".", heard) == pytest.approx(jiwer.wer(said, heard))


def test_saying_nothing_is_not_being_understood():
    assert not same_words("", "", "").passed


@pytest.mark.parametrize(
    "name",
    [
        "piper",
        "whisper",
        *(pytest.param(name, marks=SLOW) for name in ("smollm2", "cascade", "whisper-tiny")),
    ],
)
def test_light_models_pass(engine, name, capsys):
    assert verify(engine, catalogue.find(name)), capsys.readouterr().out
    report = capsys.readouterr().out
    assert report.splitlines()[-1].startswith("PASS")
    assert {"Load", "Speed", "Memory"} < marks(report).keys()
    assert {"Versions", "System", "Card", "Model", "Runs on"} < marks(report).keys()
    assert ("WER" in report and "frame time" in report) or name == "smollm2"


@pytest.mark.parametrize(
    ("broken", "last"), [("", "PASS: 2 models"), ("piper", "FAIL: 1 of 2 models (piper)")]
)
def test_without_a_name_each_downloaded_model_is_checked(capsys, monkeypatch, tmp_path, broken, last):
    def checks(engine, spec, follow):
        return [Check("Load", spec.name != broken, "")]

    there = {catalogue.find(name).repo for name in ("piper", "whisper")}
    monkeypatch.setattr(downloads, "cached", lambda repo, *_: tmp_path if repo in there else None)
    monkeypatch.setattr("speech.verify.report._checks", checks)
    outcome = run_cli(capsys, "doctor", "--verify")
    verdicts = [line for line in outcome.out.splitlines() if line[:5] in ("PASS:", "FAIL:")]
    assert verdicts == [f"{last[:4]}: Piper", "PASS: Whisper base", last]
    assert outcome.code == bool(broken) and outcome.out.count("Versions") == 1
    there.clear()
    assert "No model is downloaded" in run_cli(capsys, "doctor", "--verify").err


def test_the_report_names_no_home_user_or_token(capsys, monkeypatch, tmp_path):
    for name, value in {"HOME": tmp_path, "LOGNAME": "adalove", "HF_TOKEN": "s3cr3t-token"}.items():
        monkeypatch.setenv(name, str(value))
    folder = tmp_path / "of-adalove" / "s3cr3t-token" / f"hf_{'x' * 34}"
    folder.mkdir(parents=True)
    outcome = run_cli(capsys, "doctor", "--verify", "whisper", "--model-dir", folder)
    assert outcome.code == 1 and "~/of-USER/TOKEN/TOKEN" in outcome.out
    assert not [secret for secret in (str(tmp_path), "adalove", "s3cr3t") if secret in outcome.out]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "voxcpm2",
            {"Speak, then transcribe": "FAIL", "audiovae.pth": "differs", "Korean tokens": "differs"},
        ),
        ("voxtral", {"Transcribe": "FAIL"}),
        ("mimi", dict.fromkeys(("Mimi, silence", "Mimi, sine", "Mimi, encode then decode"), "FAIL")),
        pytest.param("cosyvoice3", {"Speak, then transcribe": "FAIL"}, marks=SLOW),
        pytest.param(
            "personaplex",
            {
                "Presets' embeddings": "pass",  # true of the seeded presets too
                "Presets' last columns": "pass",
                "Persona tokens": "differs",
                "Mimi, silence": "FAIL",
                "Mimi, sine": "FAIL",
                "Mimi, encode then decode": "FAIL",
                "Ask": "FAIL",
                "Listen to the answer": "FAIL",
            },
            marks=SLOW,
        ),
    ],
)
def test_seeded_checkpoints_load_and_fail(name, expected, capsys):
    outcome = run_cli(capsys, "doctor", "--verify", name, "--model-dir", case(name, "tiny").folder)
    assert outcome.code == 1, outcome.err
    assert outcome.out.splitlines()[-1].startswith("FAIL")
    assert marks(outcome.out).items() >= {"Load": "pass", **expected}.items(), outcome.out
    assert name == "mimi" or "Kernels" in marks(outcome.out)


def test_a_checkpoint_of_another_model_fails_to_load(tmp_path, capsys):
    folder = shutil.copytree(
        case("voxcpm2", "tiny").folder, tmp_path / "model", copy_function=shutil.copyfile
    )
    shutil.copyfile(case("voxtral", "tiny").folder / "model.safetensors", folder / "model.safetensors")
    with Engine(Settings({"voxcpm2": ModelSettings(folder)})) as engine:
        assert not verify(engine, catalogue.find("voxcpm2"))
    report = capsys.readouterr().out
    assert marks(report)["Load"] == "FAIL" and "does not belong to this model" in report


@pytest.mark.parametrize("decisive", [False, True])
def test_an_unconfirmed_fact_does_not_fail_it_alone(engine, monkeypatch, decisive):
    async def own_checks(spec, context):
        return [Check("Hearsay", False, "not so", decisive)]

    monkeypatch.setattr("speech.verify.report._own_checks", own_checks)
    assert verify(engine, catalogue.find("piper")) != decisive


def test_a_perfect_codec_passes_mimis_checks(engine, tmp_path):
    stream = SimpleNamespace(
        encode_frame=torch.from_numpy,
        decode_frame=torch.clone,
        decode_frames=lambda codes: torch.zeros(1, 1920 * codes.shape[2]),
    )
    codec = SimpleNamespace(sample_rate=24_000, frame_size=1920, streaming_init=lambda _: stream)
    checks = engine.run(lambda context: mimi_checks.checks(context, codec, tmp_path)).result()
    assert [check.passed for check in checks] == [True] * 3, checks


def test_voxcpm2s_reported_facts_are_those_of_its_reference_case():
    facts = case("voxcpm2", "published").facts
    assert {
        name: facts["files"][name]["sha256"] for name in catalogue.find("voxcpm2").files
    } == voxcpm2_checks.SHA256
    assert [(each["text"], each["ids"]) for each in facts["real_tokenizer"]] == list(
        voxcpm2_checks.TOKENS.values()
    )


@pytest.mark.real_weights
@pytest.mark.parametrize(
    "name", ["mimi", *(name for name, spec in catalogue.CATALOGUE.items() if spec.large)]
)
def test_real_weights_pass(name):
    downloaded(name)
    with Engine(Settings()) as engine:
        assert verify(engine, catalogue.find(name))
