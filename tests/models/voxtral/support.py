"""The reference cases, and ways to run them with the logits in view."""

import asyncio
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from speech.audio.clip import Clip
from speech.engine import Engine, ModelSettings, Settings
from speech.events import Words
from speech.models.options import TranscribeOptions
from speech.models.voxtral.batch import StepInput
from speech.models.voxtral.config import FRAME_MS, LEFT_PAD, SAMPLE_RATE, SILENT_STEPS
from speech.models.voxtral.transcriber import read_frames
from speech.runtime.feed import Feed
from tests.support import jobs
from tests.support.cases import assert_within, case


@dataclass(frozen=True)
class Recording:
    name: str
    delay_ms: int = 480

    @property
    def case(self):
        return case("voxtral", self.name)

    def __getitem__(self, key):
        return self.case.tensors[f"delay_{self.delay_ms}.{key}"]

    @property
    def pcm(self):
        return self.case.tensors["audio"].numpy().astype(np.float32) / 32768

    @property
    def text(self):
        return self.case.facts["delays"][str(self.delay_ms)]["text"]

    @property
    def delay(self):
        return self.delay_ms // FRAME_MS

    @property
    def tolerance(self):
        return self.case.facts["tolerance_abs"]

    def check(self, logits):
        """`logits` has a row for every step after the silent ones."""
        logits = torch.stack(logits)[LEFT_PAD + self.delay - SILENT_STEPS :].cpu()
        if self.name == "wide":
            assert_within(logits[:, ::8], self["logits_every_8th"], self.tolerance)
        else:
            assert_within(logits, self["logits"], self.tolerance)
        assert logits.argmax(dim=1).tolist() == self["tokens"].tolist()

    def inputs(self, slot):
        """Every step after the silent ones, fed the recorded tokens."""

        async def frames():
            return [frame async for frame in read_frames(Feed.of(self.pcm, SAMPLE_RATE), self.delay)]

        tokens = [*self["prompt_ids"].tolist(), *self["tokens"].tolist()]
        steps = enumerate(asyncio.run(frames()), SILENT_STEPS)
        return [StepInput(slot, position, tokens[position], frame.pcm) for position, frame in steps]


TINY = Recording("tiny")
TINY_LATE = Recording("tiny", 2400)
WIDE = Recording("wide")


class Rig:
    """An engine, and the model that it has loaded."""

    def __init__(self, engine):
        async def borrow(context):
            async with context.borrow("voxtral") as model:
                return model

        self.engine = engine
        self.model = engine.run(borrow).result()

    def start(self, delay_ms=None, pcm=None):
        """A file if there is `pcm`, and otherwise a live stream."""
        source = None if pcm is None else Clip(pcm, SAMPLE_RATE)
        options = TranscribeOptions(delay_ms=delay_ms)
        return jobs.transcribe(self.engine, options, "voxtral", source, sample_rate=SAMPLE_RATE)

    def run(self, pcm, delay_ms=None, *, live):
        if not live:
            return list(self.start(delay_ms, pcm))
        stream = self.start(delay_ms)
        stream.send(pcm)
        stream.end()
        return list(stream)

    def batch(self, *, live):
        return self.model.live if live else self.model.file_decoder


@contextmanager
def open_rig(folder, device="cpu", dtype="float32", slots=3):
    settings = ModelSettings(folder=folder, device=device, dtype=dtype, slots=slots)
    with Engine(Settings(models={"voxtral": settings})) as engine:
        yield Rig(engine)


def watch_logits(monkeypatch, batch):
    """The logits of each slot's steps from now on, by slot."""
    seen, real = {}, batch.logits

    def logits(inputs):
        result = real(inputs)
        for each, row in zip(inputs, result, strict=True):
            seen.setdefault(each.slot, []).append(row)
        return result

    monkeypatch.setattr(batch, "logits", logits)
    return seen


def final_words(events):
    return [word for event in events if isinstance(event, Words) for word in event.final]


def text_of(events):
    return "".join(word.text for word in final_words(events))
