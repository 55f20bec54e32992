"""`python -m tests.faults.saver HOME (voices | history)` saves an item for each name that it reads.

For the name `stall` it stops for good, when the item is written but not yet in its place.
"""

import os
import sys
import threading
from pathlib import Path

import numpy as np

from speech.audio.clip import Clip
from speech.library.history import History
from speech.library.voices import VoiceLibrary
from tests.support.history import add_speech

CLIP = Clip(np.full(16_000, 0.25, np.float32), 16_000)


def save(home, what, name):
    if what == "voices":
        VoiceLibrary(home / what).add(name, CLIP)
    else:
        add_speech(History(home / what), name, CLIP)


def saved(home, what):
    """The names, each from an item that has proved whole."""
    if what == "voices":
        library = VoiceLibrary(home / what)
        assert not library.damaged()
        assert all(np.array_equal(voice.reference().pcm, CLIP.pcm) for voice in library.list())
        return sorted(voice.name for voice in library.list())
    entries = History(home / what).list()
    assert all(np.array_equal(*entry.samples(), CLIP.pcm) for entry in entries)
    return sorted(entry.text for entry in entries)


def stall(descriptor):
    print("stalled", flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    home, what = Path(sys.argv[1]), sys.argv[2]
    for line in sys.stdin:
        if line.strip() == "stall":
            os.fsync = stall
        save(home, what, line.strip())
        print("saved", flush=True)
