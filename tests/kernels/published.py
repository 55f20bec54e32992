"""The large models at their published sizes on the `meta` device, with the kernels switched on."""

from functools import cache

import torch

from speech.layers.kernels import recording
from speech.layers.placement import Placement
from speech.models.cosyvoice3.batch import TalkerBatch
from speech.models.cosyvoice3.checkpoint import load_talker
from speech.models.mimi.checkpoint import CODEC_FILE, load_mimi
from speech.models.personaplex.batch import CallBatch
from speech.models.personaplex.checkpoint import load_language_model
from speech.models.voxcpm2.batch import DEFAULT_STEPS, PatchBatch
from speech.models.voxcpm2.checkpoint import load_voxcpm2
from speech.models.voxtral.batch import LiveBatch
from speech.models.voxtral.checkpoint import load_voxtral
from tests.kernels.support import FLOAT8
from tests.support.bare import cosyvoice3_config
from tests.support.cases import case

META = torch.device("meta")
SIXTEEN_BITS = Placement(META, torch.bfloat16, slots=64, kernels="on")
EIGHT_BITS = Placement(META, torch.bfloat16, slots=64, kernels="on", quantize="int8", cache_dtype=FLOAT8)


@cache
def published(model, placement):
    """A model's runner, and each of its networks with the placement that it was loaded for."""
    folder = case(model, "published").hollow_folder
    if model == "personaplex":
        lm, mimi = load_language_model(folder, placement), load_mimi(folder / CODEC_FILE, placement)
        return CallBatch(lm, mimi, placement.slots), {lm: placement, mimi: placement.exact()}
    if model == "voxcpm2":
        network, vae = load_voxcpm2(folder, placement)
        network.flow.schedule(DEFAULT_STEPS)  # as a first step does
        return PatchBatch(network, vae, placement.slots), {network: placement}
    if model == "voxtral":
        network = load_voxtral(folder, placement)
        return LiveBatch(network, None, placement), {network: placement}
    talker = load_talker(folder / "llm.pt", cosyvoice3_config("published").talker, placement)
    return TalkerBatch(talker, placement.slots), {talker: placement}


def steady_step(runner, slots):
    """The step that reads full caches, for the last `slots` slots. It gives the kernels that it launched."""
    shape = max(runner.shapes(), key=lambda shape: shape.kv_len)
    shape = shape._replace(rows=range(runner.slots - slots, runner.slots))
    state = runner.state.rows(shape.rows.start, shape.rows.stop)
    inputs = [tensor.to(META) for tensor in runner.pad(shape, {})]

    def step():
        with torch.no_grad(), recording() as launches:
            runner.step(state, shape, *inputs)
        return launches

    return step
