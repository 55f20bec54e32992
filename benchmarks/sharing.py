"""One live call while a long speech job and a file transcription share the engine thread with it.

All three are `tiny` seeded networks, the size that runs in real time on two cores. A frame is late if
its reply takes longer than the 80 ms until the next one. Then callers join until one is refused.
"""

import time
from argparse import ArgumentParser
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import numpy as np

from speech.audio.clip import Clip
from speech.engine import Engine, ModelSettings, Settings, Stream
from speech.errors import BusyError
from speech.events import Audio, Words
from speech.models.options import SpeakOptions, TalkOptions
from speech.runtime import heap
from speech.runtime.context import CALL_FRAME, FRAME_SECONDS
from tests.support import jobs
from tests.support.cases import case

CALL = TalkOptions("You are calm.", transcriber=None)
NOISE = np.random.default_rng(0).normal(0, 0.1, 600 * 16_000).astype(np.float32)
SLOTS = 4


def call(stream: Stream, frames: int) -> np.ndarray:
    """How long after each frame was due its reply came."""
    replies = (time.perf_counter() for event in stream if isinstance(event, Audio))
    start, delays = next(replies), []
    for frame in range(1, frames + 1):
        due = start + frame * FRAME_SECONDS
        time.sleep(max(0, due - time.perf_counter()))
        stream.send(NOISE[:CALL_FRAME])
        delays.append(next(replies) - due)
    return np.array(delays)


def speak(engine: Engine, done: Counter[str], stop: Event) -> None:
    with jobs.speak(
        engine, "This is one more sentence of a long chapter. " * 4000, SpeakOptions(seed=0), "voxcpm2"
    ) as stream:
        for event in stream:
            if stop.is_set():
                return
            if isinstance(event, Audio):
                done["spoken"] += len(event.pcm) / event.sample_rate


def transcribe(engine: Engine, done: Counter[str], stop: Event) -> None:
    while not stop.is_set():
        before = done["transcribed"]
        with jobs.transcribe(engine, model="voxtral", source=Clip(NOISE, 16_000)) as stream:
            for event in stream:
                if stop.is_set():
                    return
                if isinstance(event, Words):
                    done["transcribed"] = before + event.heard


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1500)
    frames = parser.parse_args().frames
    heap.claim()  # as `serve` does; else a pass of the garbage collector takes several frames
    names = ("personaplex", "voxcpm2", "voxtral")
    models = {name: ModelSettings(case(name, "tiny").folder, "cpu", slots=SLOTS) for name in names}
    done, stop = Counter[str](), Event()
    with Engine(Settings(models)) as engine, ThreadPoolExecutor() as pool, ExitStack() as calls:
        calls.callback(stop.set)
        others = [pool.submit(job, engine, done, stop) for job in (speak, transcribe)]
        while not (done["spoken"] and done["transcribed"]) and not any(job.done() for job in others):
            time.sleep(0.1)
        before = done.copy()
        delays = call(calls.enter_context(jobs.talk(engine, CALL, "personaplex")), frames) * 1000
        stop.set()
        for job in others:
            job.result()
        late = int((delays > FRAME_SECONDS * 1000).sum())
        print(f"Late frames: {late} of {frames}, {late / frames:.2%} (target: under 0.1%)")
        median, p99, longest = np.percentile(delays, [50, 99, 100])
        print(f"Reply: median {median:.0f} ms, p99 {p99:.0f} ms, longest {longest:.0f} ms")
        print(f"Meanwhile: {', '.join(f'{seconds:.0f} s {job}' for job, seconds in (done - before).items())}")
        for caller in range(2, SLOTS + 2):
            try:
                call(calls.enter_context(jobs.talk(engine, CALL, "personaplex")), 3)
            except BusyError as error:
                print(f"Caller {caller} was refused: {error}")
                return
        raise SystemExit("No caller was refused.")


if __name__ == "__main__":
    main()
