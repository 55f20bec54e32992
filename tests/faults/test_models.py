"""Steps that fail, and checkpoints that cannot be loaded."""

import os
import shutil
from contextlib import closing, contextmanager
from itertools import pairwise
from operator import attrgetter

import pytest
import torch

from speech.engine import Engine, ModelSettings, Settings
from speech.errors import ModelError
from speech.models.catalogue import CATALOGUE
from tests.faults.callers import MODELS, SEEDS, Caller, served, slots_in_use
from tests.support.cases import case


def not_numbers(output):
    return output * torch.nan


def out_of_memory(output):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")


@contextmanager
def spoiling(engine, model, part, fault):
    async def borrow(context):
        async with context.borrow(model) as loaded:
            return loaded

    module = attrgetter(part)(engine.run(borrow).result())
    with module.register_forward_hook(lambda module, inputs, output: fault(output)):
        yield


# A NaN is put before an attention cache, where there is one, so that it would last.
@pytest.mark.parametrize(
    ("kind", "part", "fault"),
    [
        ("personaplex", "batch.lm.temporal.blocks.0.attention_norm", not_numbers),
        ("personaplex", "batch.lm.temporal.blocks.0", out_of_memory),
        ("voxtral", "live.network.encoder.conv1", not_numbers),
        ("voxtral", "live.network.decoder.transformer.blocks.0", out_of_memory),
        ("voxtral file", "live.network.encoder.conv1", not_numbers),
        ("voxtral file", "live.network.decoder.embedding", not_numbers),
        ("voxcpm2", "generator.network.fusion", not_numbers),
        ("voxcpm2", "generator.network.fusion", out_of_memory),
        ("cosyvoice3", "generator.talker.talker.speech_embedding", not_numbers),
        ("cosyvoice3", "generator.flow.flow.dit.blocks.0", not_numbers),
        ("cosyvoice3", "generator.flow.flow.dit.blocks.0", out_of_memory),
        ("cosyvoice3", "generator.vocoder.vocoder.ahead", not_numbers),
    ],
)
def test_a_failing_step_is_named_and_spoils_neither_its_slot_nor_a_neighbour(tiny, alone, kind, part, fault):
    model = kind.split()[0]
    other = "personaplex" if model == "voxtral" else "voxtral"
    expected, expected_beside = alone(kind, 0), alone(other, 0)
    with closing(Caller(tiny, other, 0)) as beside:
        beside.receive()
        with (
            spoiling(tiny, model, part, fault),
            pytest.raises(ModelError, match=fault.__name__.replace("_", " ")),
        ):
            served(tiny, kind, SEEDS[1])
        beside.finish().assert_like(expected_beside)
    assert slots_in_use(tiny, model) == 0
    served(tiny, kind, 0).assert_like(expected)


def refusal(model, folder):
    """Some files are opened only when a request needs them."""
    settings = Settings({model: ModelSettings(folder, "cpu", slots=1)})
    with Engine(settings) as engine, pytest.raises(ModelError) as raised:
        served(engine, model, 0)
    return str(raised.value)


@pytest.mark.parametrize("model", MODELS)
def test_whichever_file_is_cut_short_is_named(model, tmp_path):
    whole = case(model, "tiny").folder
    folder = shutil.copytree(whole, tmp_path / model)
    for name in CATALOGUE[model].files:
        if "/" in name or name.endswith((".yaml", "tokenizer_config.json")):  # half of these may be valid
            continue
        os.truncate(folder / name, (folder / name).stat().st_size // 2)
        assert name.removesuffix(".tgz") in refusal(model, folder)
        shutil.copyfile(whole / name, folder / name)


@pytest.mark.parametrize(("model", "other"), list(pairwise([*MODELS, MODELS[0]])))
def test_another_models_folder_is_named(model, other):
    folder = case(other, "tiny").folder
    assert str(folder) in refusal(model, folder)
