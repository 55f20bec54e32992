"""A sound card made of two pipes and ALSA's file plugin, which this process works in real time."""

import fcntl
import os
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np

from speech.audio.devices import BLOCK_SECONDS
from speech.audio.resample import resample

CONFIGURATION = """
pcm.pipe_microphone {{
  type asym
  capture.pcm {{ type file slave.pcm null file "/dev/null" infile "{0}/in" format raw }}
}}
pcm.pipe_speakers {{
  type asym
  playback.pcm {{ type file slave.pcm null file "{0}/out" format raw }}
}}
"""
INPUT = ("--input-device", "pipe_mic")
OUTPUT = ("--output-device", "pipe_speak")


class SoundCard:
    """`rate` is the one that the command will ask for. With `echo`, the microphone hears the speakers."""

    def __init__(self, folder, rate, echo):
        (folder / "alsa.conf").write_text(CONFIGURATION.format(folder))
        self.variables = {"ALSA_CONFIG_PATH": f"/usr/share/alsa/alsa.conf:{folder / 'alsa.conf'}"}
        self.rate = rate
        self.unspoken = np.zeros(0, np.float32)
        self.stopped = threading.Event()
        self._echo = echo
        self._played = bytearray()
        self.pipes = [_pipe(folder / name) for name in ("in", "out")]

    @property
    def played(self):
        return np.frombuffer(bytes(self._played), np.float32)

    def say(self, clip):
        self.unspoken = resample(clip.pcm, clip.sample_rate, self.rate)

    def run(self):
        microphone, speakers = self.pipes
        samples = int(BLOCK_SECONDS * self.rate)
        due = time.monotonic()
        while not self.stopped.wait((due := due + BLOCK_SECONDS) - time.monotonic()):
            block = np.zeros(samples, np.float32)
            with suppress(BlockingIOError):
                self._played += (data := os.read(speakers, block.nbytes))
                block[: len(data) // 4] = np.frombuffer(data, np.float32) * self._echo
            spoken = self.unspoken[:samples]
            block[: len(spoken)] += spoken
            with suppress(BlockingIOError):  # nobody is listening
                os.write(microphone, block.tobytes())
                if len(spoken):
                    self.unspoken = self.unspoken[samples:]


def _pipe(path):
    os.mkfifo(path)
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 8192)
    return pipe


@contextmanager
def sound_card(folder, rate, echo=False):
    card = SoundCard(folder, rate, echo)
    thread = threading.Thread(target=card.run)
    thread.start()
    try:
        yield card
    finally:
        card.stopped.set()
        thread.join()
        for pipe in card.pipes:
            os.close(pipe)
