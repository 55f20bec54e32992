import numpy as np
import torch

from speech.audio.clip import Clip
from speech.engine import Engine, ModelSettings, Settings
from speech.events import Audio
from speech.models.options import Reference, TalkOptions
from tests.models.mimi.support import input_frames
from tests.support.cases import case

GREEDY = {"text_temperature": 0, "text_top_k": 1, "audio_temperature": 0, "audio_top_k": 1}


def open_engine(name, device="cpu", dtype="float32", slots=1, **settings):
    model = ModelSettings(case("personaplex", name).folder, device, dtype, slots, **settings)
    return Engine(Settings({"personaplex": model}, {"talk": "personaplex"}))


def with_model(engine, job):
    """What `job(context, model)` returns on the engine."""

    async def borrowing(context):
        async with context.borrow("personaplex") as model:
            return await job(context, model)

    return engine.run(borrowing).result()


def recorded_options(name="tiny", run="preset", **changes):
    recorded = case("personaplex", name)
    facts = recorded.facts["runs"][run]
    voice = facts["voice"] or Reference(
        recorded.tensors[f"{run}.voice_pcm"].numpy() / np.float32(32768), 24000
    )
    chosen = {**GREEDY, "restore_prompt": False, "transcriber": None}
    return TalkOptions(facts["persona"], **{"voice": voice} | chosen | changes)


async def begin(context, model, slot, **changes):
    """A recorded call in a slot of the batch."""
    options = recorded_options(**changes)
    return model.batch.begin(slot, options, *await model.prefixes.get(context, options))


def heard_frames(run="preset"):
    """The user's frames as the steps take them: the first hears nothing."""
    return [np.zeros(1920, np.float32), *recorded_input(run).pcm.reshape(-1, 1920)]


def recorded_input(run="preset"):
    return Clip(input_frames(case("personaplex", "tiny").tensors, f"{run}.").flatten().numpy(), 24000)


def take_frames(stream, count):
    """The first frames of a call, which is then hung up."""
    frames = []
    with stream:
        for event in stream:
            if isinstance(event, Audio):
                frames.append(event.pcm)
                if len(frames) == count:
                    break
    return torch.from_numpy(np.stack(frames))
