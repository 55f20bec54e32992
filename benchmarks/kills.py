"""Kills the app at random moments, with all four kinds of work running, and reports the worst loss.

python -m benchmarks.kills [--kills 50] [--seed 0]

A loss is the age at the kill of the oldest audio or final word that the client had sent or been shown,
and that History lacks. Speech counts once its sentence is finished.
It exits with 1 if one is over 5 s, or if an entry or a temporary file is amiss.
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.engine import Engine
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, speak
from speech.library.visitors import Visitor
from tests.faults.work import KINDS, PROMISED_SECONDS, TEXT, Work, leftovers
from tests.support.browser import running_app, wait_until

MAX_WAIT_SECONDS = 12  # from when all four are under way to the kill
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGHUP)  # in turn


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance, worst, faults = random.Random(arguments.seed), dict.fromkeys(KINDS, 0.0), []
    with tempfile.TemporaryDirectory() as folder:
        home, temporary = Path(folder, "home"), Path(folder, "temporary")
        temporary.mkdir()
        variables = {"TMPDIR": str(temporary), "GRADIO_TEMP_DIR": ""}
        clip = spoken(Visitor(Path(folder, "speaker")))
        for number in range(arguments.kills):
            ending, wait = SIGNALS[number % len(SIGNALS)], chance.uniform(0, MAX_WAIT_SECONDS)
            works, killed_at = one_life(home, variables, clip, ending, wait)
            losses = {work.kind: work.loss(killed_at) for work in works}
            worst = {kind: max(worst[kind], losses[kind]) for kind in KINDS}
            entries = filter(None, (work.stored() for work in works))
            faults += [f"{entry.id} is {entry.state}" for entry in entries if entry.state != "ended early"]
            print(f"{number + 1}. {ending.name} after {wait:.1f} s: {listed(losses)}", flush=True)
        with running_app(home, environment=variables):
            faults += [f"{path} is left" for path in temporary.rglob("*.wav")]
        faults += [f"{path} is left" for path in leftovers(home, temporary)]
    print(f"Worst loss in {arguments.kills} kills: {listed(worst)}", *faults, sep="\n")
    return int(bool(faults) or max(worst.values()) > PROMISED_SECONDS)


def spoken(visitor: Visitor) -> Clip:
    with Engine() as engine:
        speak(engine, SpeakRequest(text=TEXT, model="piper"), Caller(visitor, keeps=True)).result()
    (entry,) = visitor.history.list()
    return read_audio(entry.export("wav"))


def one_life(
    home: Path, variables: dict[str, str], clip: Clip, ending: signal.Signals, wait: float
) -> tuple[list[Work], float]:
    with running_app(home, environment=variables) as app:
        works = [Work(app, kind, clip) for kind in KINDS]
        wait_until(lambda: all(work.under_way for work in works))
        time.sleep(wait)
        killed_at = time.monotonic()
        app.process.send_signal(ending)
        app.process.wait()
    return works, killed_at


def listed(losses: dict[str, float]) -> str:
    return ", ".join(f"{kind} {seconds:.2f} s" for kind, seconds in losses.items())


if __name__ == "__main__":
    sys.exit(main())
