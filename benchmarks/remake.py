"""What remaking one sentence with Piper costs, in a speech of 10 sentences and in one of 5,000."""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.long_text import sentences
from speech.engine import Engine, Settings
from speech.jobs.remake import RemakeRequest, remake
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, speak
from speech.library.documents.speech import piece_record, source_record
from speech.library.takes import shared
from speech.library.visitors import Visitor
from tests.support.history import add

ROUNDS = 7
MAX_RATIO = 1.5


def main() -> int:
    written, process, medians = sentences(400_000), psutil.Process(), {}
    with Engine(Settings(defaults={"speak": "piper"})) as engine, tempfile.TemporaryDirectory() as folder:
        caller = Caller(Visitor(Path(folder)), keeps=True)
        (piece,) = speak(engine, SpeakRequest(text=written[0]), caller).result().pieces
        first = caller.visitor.history.get(caller.visitor.history.list()[0].id)
        for count in (10, 5000):
            # All pieces have the first one's audio, which a remake never reads.
            pieces = (
                replace(piece, number=n, written=text, takes=(replace(piece.take, typed=text, text=text),))
                for n, text in enumerate(written[:count])
            )
            records = [source_record(" ".join(written[:count])), *map(piece_record, pieces)]
            entry = add(caller.visitor.history, "speech", records, request=first.request)
            shared(piece.takes, first.folder, entry.folder)
            for job in ("remake", "reword"):
                seconds, sizes = [], []
                for number in range(ROUNDS):
                    request = RemakeRequest(entry.id, number, written[-1] if job == "reword" else None)
                    started, before = time.perf_counter(), process.io_counters().write_chars
                    remake(engine, request, caller).result()
                    seconds.append(time.perf_counter() - started)
                    sizes.append(process.io_counters().write_chars - before)
                medians[job, count] = took = statistics.median(seconds)
                megabytes = statistics.median(sizes) / 1e6
                print(f"{job} one of {count:5,}: {took * 1000:4.0f} ms, {megabytes:.2f} MB written")
    return int(medians["remake", 5000] > MAX_RATIO * medians["remake", 10])


if __name__ == "__main__":
    raise SystemExit(main())
