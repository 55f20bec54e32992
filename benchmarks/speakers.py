"""Speaker labels: the share of words with the wrong one, and the time that they add.

    python -m benchmarks.speakers [--model-dir FOLDER] [--time]

It needs human speech: see ANTIPHON_SPEECH_CLIPS. Without `--model-dir` it uses the tests' export of the
speaker model. A word's true speaker is whoever speaks during most of it, and either if two do.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.audio.spans import speech_spans
from speech.engine import Engine, ModelSettings, Settings
from speech.events import Words
from speech.jobs.request import Caller
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library.visitors import Visitor
from tests.support.needs import SPEECH_CLIPS, human_clips
from tests.support.speaker_model import speaker_model_folder

RATE = 16_000
SPLICES = ((2, 0), (3, 1), (4, 2), (5, 3))  # readers, and the seed
TARGETS = {"spliced": 0.03, "meeting": 0.08, "time": 0.15}


def spliced(readers, seed):
    """Turns of 1 to 10 s, cut at pauses, 0 to 0.5 s apart and equally loud. Gives the clip and the turns."""
    chance, pieces = random.Random(seed), defaultdict(list)
    for row in human_clips():
        if row["speaker"].startswith("librispeech"):
            pcm = read_audio(row["path"], RATE).pcm
            pieces[row["speaker"]] += _turns(pcm * (0.05 / pcm.std()), chance)
    left = {name: pieces[name] for name in chance.sample(sorted(pieces), readers)}
    parts, turns, now, last = [], [], 0.0, None
    while others := [name for name in left if left[name] and name != last]:
        last = chance.choice(others)
        pcm = left[last].pop(0)
        turns.append((last, now, now + len(pcm) / RATE))
        parts.append(np.pad(pcm, (0, round(chance.uniform(0, 0.5) * RATE))))
        now += len(parts[-1]) / RATE
    return Clip(np.concatenate(parts), RATE), turns


def _turns(pcm, chance):
    spans = speech_spans(pcm)
    start, length = spans[0].start, chance.uniform(1, 7)
    for span, following in pairwise([*spans, None]):
        if following is None or span.end - start >= length:
            yield pcm[round(start * RATE) : round(span.end * RATE)]
            start, length = following and following.start, chance.uniform(1, 7)


def meeting():
    """The two excerpts, one after the other."""
    folder, parts, offsets = SPEECH_CLIPS / "meeting", [], {}
    for path in sorted(folder.glob("*.flac")):
        offsets[path.stem] = sum(map(len, parts)) / RATE
        parts.append(read_audio(path, RATE).pcm)
    rows = (line.split() for line in (folder / "speakers.rttm").read_text().splitlines())
    turns = [(row[7], start := offsets[row[1]] + float(row[3]), start + float(row[4])) for row in rows]
    return Clip(np.concatenate(parts), RATE), turns


def wrong_labels(words, turns):
    """How many words are wrong under the best one-to-one match of labels and speakers."""
    labels, speakers = sorted({word.speaker for word in words}), sorted({turn[0] for turn in turns})
    right = np.zeros((len(labels), len(speakers)))
    for word in words:
        overlaps = [(min(end, word.end) - max(start, word.start), name) for name, start, end in turns]
        enough = min(max(overlaps)[0], (word.end - word.start) / 2)
        for name in {name for seconds, name in overlaps if seconds >= enough}:
            right[labels.index(word.speaker), speakers.index(name)] += 1
    return len(words) - int(right[linear_sum_assignment(right, maximize=True)].sum())


def run(engine, caller, clip, speakers):
    """The words as they came, the final words, and the seconds taken."""
    started = time.perf_counter()
    stream = transcribe(engine, TranscribeRequest(model="whisper", source=clip, speakers=speakers), caller)
    running = [word for event in stream if isinstance(event, Words) for word in event.final]
    return running, stream.result().words, time.perf_counter() - started


def accuracy(engine, caller):
    for kind, recordings in (("spliced", [spliced(*splice) for splice in SPLICES]), ("meeting", [meeting()])):
        totals = np.zeros(3, int)
        for clip, turns in recordings:
            running, final, _ = run(engine, caller, clip, True)
            counts = (wrong_labels(final, turns), wrong_labels(running, turns), len(final))
            found, present = len({word.speaker for word in final}), len({turn[0] for turn in turns})
            print(
                f"  {clip.duration:.0f} s, {found} of {present} speakers: {counts[0]} of {len(final)} wrong"
            )
            totals += counts
        final_share, running_share = totals[:2] / totals[2]
        print(
            f"{kind}: {final_share:.1%} wrong (target {TARGETS[kind]:.0%}); {running_share:.1%} as they came"
        )


def added_time(engine, caller, rounds=3):
    clip, _ = spliced(*SPLICES[-1])
    run(engine, caller, Clip(clip.pcm[: 5 * RATE], RATE), True)
    pairs = [[run(engine, caller, clip, speakers)[2] for speakers in (False, True)] for _ in range(rounds)]
    plain, labelled = map(statistics.median, zip(*pairs, strict=True))
    print(f"{clip.duration:.0f} s of speech: {plain:.2f} s plain, {labelled:.2f} s with speakers")
    print(f"time: {labelled / plain - 1:.1%} more (target {TARGETS['time']:.0%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model-dir", type=Path, help="the folder of the speaker model")
    parser.add_argument("--time", action="store_true", help="measure the time instead of the accuracy")
    arguments = parser.parse_args()
    settings = Settings({"speakers": ModelSettings(arguments.model_dir or speaker_model_folder())})
    with Engine(settings) as engine, tempfile.TemporaryDirectory() as home:
        (added_time if arguments.time else accuracy)(engine, Caller(Visitor(Path(home))))


if __name__ == "__main__":
    main()
