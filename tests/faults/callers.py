"""One way to be a client of each large model, at its `tiny` size."""

from contextlib import closing, suppress

import numpy as np

from speech.audio.clip import Clip
from speech.audio.resample import resample
from speech.engine import ModelSettings, Settings
from speech.errors import AntiphonError
from speech.events import Audio, Words
from speech.models.options import SpeakOptions
from speech.models.voxtral.config import SAMPLE_RATE
from speech.runtime.context import CALL_FRAME, CALL_RATE
from tests.models.cosyvoice3.tiny import reference
from tests.models.personaplex.support import recorded_options
from tests.models.voxtral.support import TINY
from tests.support import jobs
from tests.support.cases import case

MODELS = ("personaplex", "voxtral", "voxcpm2", "cosyvoice3")
SLOTS = 3
FRAMES = 14  # that a listening model is given
HEARD = resample(TINY.pcm, SAMPLE_RATE, CALL_RATE)
SEEDS = (0, 3, 4)  # the stretches of that for which Voxtral writes words
TOLERANCE = 1e-3


def tiny_settings():
    return Settings({name: ModelSettings(case(name, "tiny").folder, "cpu", slots=SLOTS) for name in MODELS})


def slots_in_use(engine, model):
    return engine.metrics.registry.get_sample_value("antiphon_slots", {"model": model, "state": "used"})


class Caller:
    """`kind` is a model, or `voxtral file`. Each `seed` gives other input, and so other output."""

    def __init__(self, engine, kind, seed):
        heard = HEARD[seed * FRAMES * CALL_FRAME :][: FRAMES * CALL_FRAME]
        self.live = kind in ("personaplex", "voxtral")
        self.outputs = []
        self.stream = _start(engine, kind, seed, Clip(heard, CALL_RATE))
        self._unsent = list(np.split(heard, FRAMES)) if self.live else []
        self._coming = (event for event in self.stream if isinstance(event, Audio | Words))
        self.send(3)  # resampling and look-ahead hold some back

    def send(self, frames=1):
        for frame in self._unsent[:frames]:
            self.stream.send(frame)
        del self._unsent[:frames]
        if not self._unsent:
            self.stream.end()

    def receive(self):
        if event := next(self._coming, None):
            self.outputs.append(event)

    def finish(self):
        self.send(FRAMES)
        self.outputs += self._coming
        return self

    def close(self):
        self.stream.cancel()
        with suppress(AntiphonError):  # whoever reads the outputs gets that
            self.stream.result()

    @property
    def pcm(self):
        return np.concatenate([[], *(event.pcm for event in self.outputs if isinstance(event, Audio))])

    @property
    def words(self):
        return [word for event in self.outputs if isinstance(event, Words) for word in event.final]

    def assert_starts_like(self, other):
        np.testing.assert_allclose(self.pcm, other.pcm[: len(self.pcm)], atol=TOLERANCE)
        assert self.words == other.words[: len(self.words)]

    def assert_like(self, other):
        assert (len(self.pcm), len(self.words)) == (len(other.pcm), len(other.words)) != (0, 0)
        self.assert_starts_like(other)


def served(engine, kind, seed):
    """A caller who has had all of their output."""
    with closing(Caller(engine, kind, seed)) as caller:
        return caller.finish()


def _start(engine, kind, seed, clip):
    match kind:
        case "personaplex":
            return jobs.talk(engine, recorded_options(audio_temperature=0.8, audio_top_k=8, seed=seed), kind)
        case "voxtral" | "voxtral file":
            return jobs.transcribe(engine, model="voxtral", source=None if kind == "voxtral" else clip)
    voice = reference() if kind == "cosyvoice3" else None
    return jobs.speak(engine, "Hi", SpeakOptions(voice=voice, seed=seed, raw=True), kind)
