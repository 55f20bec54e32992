"""The time to first audio in a voice that was just saved, and the time to list 500 voices."""

import os
import shutil
import tempfile
import time
import uuid

import numpy as np

from speech.audio.clip import Clip
from speech.engine import Engine, Settings
from speech.events import Audio
from speech.jobs.enrol import EnrolRequest, enrol
from speech.jobs.examples import VOICE
from speech.jobs.speak import SpeakRequest, speak
from speech.library.visitors import owner
from speech.models.piper.presets import HIGH_VOICE, LOW_VOICE

TEXT = "Most of the passengers were still asleep when the train left the station."
SETTINGS = Settings(defaults={"speak": "piper"})
VOICES = 500


def first_audio(engine: Engine, voice: str | None) -> float:
    started = time.perf_counter()
    with speak(engine, SpeakRequest(text=TEXT, voice=voice)) as stream:
        next(event for event in stream if isinstance(event, Audio))
        return time.perf_counter() - started


def save(engine: Engine, name: str, speaker: str) -> None:
    events = speak(engine, SpeakRequest(text=VOICE.text, voice=speaker))
    chunks = [event for event in events if isinstance(event, Audio)]
    clip = Clip(np.concatenate([chunk.pcm for chunk in chunks]), chunks[0].sample_rate)
    started = time.perf_counter()
    enrol(engine, EnrolRequest(name=name, source=clip, ref_text=VOICE.text)).result()
    print(f"{name}: saved and prepared in {time.perf_counter() - started:.1f} s, from {clip.duration:.0f} s")


def measure() -> None:
    speakers = {"High": HIGH_VOICE, "Low": LOW_VOICE}
    with Engine(SETTINGS) as saving, Engine(SETTINGS) as other:
        first_audio(other, None)  # as an app that was running while the command line saved the voice
        for name, speaker in speakers.items():
            save(saving, name, speaker)
            here, there = first_audio(saving, name), first_audio(other, name)
            print(f"{name}: first audio {here:.2f} s where it was saved, {there:.2f} s in another engine")
    library = owner().voices
    folder = library.get("Low").folder
    for _ in range(VOICES - len(speakers)):
        shutil.copytree(folder, library.folder / uuid.uuid4().hex, copy_function=os.link)
    started = time.perf_counter()
    print(f"{len(library.list())} voices are listed in {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["ANTIPHON_HOME"]:
        measure()
