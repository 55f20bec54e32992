import re

import numpy as np
import pytest

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.audio.resample import resample
from speech.events import Notice, Words
from tests.support import jobs
from tests.support.needs import SPEECH_CLIPS

RATE = 16_000
UNBROKEN = (
    "The children walked to the river in the morning and they found a small boat under the old bridge "
    "so they asked their father if they could take it across the water to the village on the other side "
    "where their friends were waiting for them with a basket of apples"
)


def at_16k(clip):
    return resample(clip.pcm, clip.sample_rate, RATE)


def silence(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def noise(seconds, level):
    return np.random.default_rng(0).normal(0, level, int(seconds * RATE)).astype(np.float32)


def human(name):
    """One of the human clips, or of the `cases` beside them, by the start of its path."""
    found = sorted(SPEECH_CLIPS.parent.glob(f"{name}*")) or pytest.skip(f"needs the clip {name}")
    return read_audio(found[0], RATE).pcm


def plain(text):
    return re.findall(r"\w+", text.lower())


def final_words(events):
    return [word for event in events if isinstance(event, Words) for word in event.final]


def heard(events):
    return plain("".join(word.text for word in final_words(events)))


def notices(events):
    return [event for event in events if isinstance(event, Notice)]


def recorded(engine, pcm, options=None, model=None):
    return list(jobs.transcribe(engine, options, model, source=Clip(pcm, RATE)))


def in_lockstep(engine, pcm, options=None, step_seconds=1, model=None):
    """The events of a live stream that gets its next audio only after each update, so no clock matters."""
    step = int(step_seconds * RATE)
    pcm = np.pad(pcm, (0, -len(pcm) % step))
    events = []
    with jobs.transcribe(engine, options, model, sample_rate=RATE) as stream:
        incoming = iter(stream)
        for chunk in pcm.reshape(-1, step):
            stream.send(chunk)
            for event in incoming:
                events.append(event)
                if isinstance(event, Words):
                    break
        stream.end()
        return events + list(incoming)
