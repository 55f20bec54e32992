"""PersonaPlex at its published size under a memory limit: it loads as for a user, and answers a recording.

The weights are seeded, so the answer is noise. They take 17 GB of disk. The limit needs Linux.
"""

import json
import math
import resource
import shutil
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import torch

from speech.audio.decode import read_audio
from speech.audio.pcm import level_db
from speech.engine import Engine, ModelSettings, Settings
from speech.events import Audio, Progress, Ready, Said
from speech.models.options import TalkOptions
from speech.runtime.context import FRAME_SECONDS
from tests.reference.synth import seeded_tensor
from tests.support import jobs
from tests.support.cases import case, safetensors_header

BLOCK_VALUES = 1_000_003  # a prime, so that no two rows of a tensor that repeats this block are equal
ANSWER_FRAMES = 12  # after the recording's end; a seeded model never falls silent


def build(source: Path, folder: Path) -> None:
    """As `synth.build`, with one block in memory at a time. A larger tensor repeats its block."""
    shutil.copytree(source / "files", folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    manifest = json.loads((source / "manifest.json").read_text())
    for name, entry in manifest["files"].items():
        path, specs, seed = folder / name, entry["tensors"], manifest["seed"]
        path.parent.mkdir(exist_ok=True)
        if path.suffix != ".safetensors":
            torch.save({key: seeded_tensor(key, spec, seed) for key, spec in specs.items()}, path)
            continue
        with path.open("wb") as file:
            file.write(safetensors_header(entry)[0])
            for key, spec in specs.items():
                count = math.prod(spec["shape"])
                block = seeded_tensor(key, spec | {"shape": [min(count, BLOCK_VALUES)]}, seed)
                for start in range(0, count, BLOCK_VALUES):
                    file.write(block[: count - start].view(torch.uint8).numpy())


def call(folder: Path, recording: Path, device: str | None) -> None:
    clip = read_audio(recording)
    wanted = math.ceil(len(clip.pcm) / clip.sample_rate / FRAME_SECONDS) + ANSWER_FRAMES
    times, frames, text, reports = {"start": time.perf_counter()}, [], "", 0
    with Engine(Settings({"personaplex": ModelSettings(folder, device)})) as engine:
        stream = jobs.talk(engine, TalkOptions(transcriber="none", seed=0), "personaplex", clip)
        for event in stream:
            now = time.perf_counter()
            match event:
                case Progress() if event.text.startswith("Loading"):
                    reports += 1
                case Progress():
                    times.setdefault("loaded", now)
                case Ready():
                    times["ready"] = now
                case Said():
                    text += event.text
                case Audio():
                    frames.append((now, event.pcm))
            if len(frames) == wanted:
                break
        fit = engine.fit("personaplex")
    arrivals, pcm = zip(*frames, strict=True)
    median, p99 = 1000 * np.percentile(np.diff(arrivals), [50, 99])
    print(f"{fit.device.title}, {fit.dtype}, {fit.quantize or 'no'} quantisation")
    print(f"load {times['loaded'] - times['start']:.1f} s, with {reports} reports of progress")
    print(f"voice and persona {times['ready'] - times['loaded']:.1f} s")
    print(f"frame: median {median:.0f} ms, p99 {p99:.0f} ms, over {len(frames)} frames")
    print(f"answer: {level_db(np.concatenate(pcm)):.0f} dB, {len(text)} characters")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.memory_limit", description=__doc__)
    parser.add_argument("recording", type=Path, help="a few seconds of speech")
    parser.add_argument("--limit", type=float, default=16, help="in GB, as `ulimit -d` sets it")
    parser.add_argument("--case", choices=("tiny", "published"), default="published")
    parser.add_argument("--device")
    parser.add_argument("--model-dir", type=Path, help="weights to use; an absent folder is built and kept")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.model_dir or Path(scratch, "model")
        if not folder.exists():
            build(case("personaplex", arguments.case).source, folder)
        resource.setrlimit(resource.RLIMIT_DATA, (int(arguments.limit * 1e9),) * 2)
        call(folder, arguments.recording, arguments.device)


if __name__ == "__main__":
    main()
