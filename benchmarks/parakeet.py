"""Parakeet's memory, errors and speed on a file, beside Whisper base and transformers on the same weights.

`python -m benchmarks.transcription --model parakeet` measures it live.
"""

import resource
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil

from benchmarks.transcription import SAMPLE_RATE, english_clips, error_rate, plain
from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.engine import Engine, Settings
from speech.events import Word
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.models.catalogue import CATALOGUE
from speech.models.parakeet.checkpoint import convert
from speech.models.parakeet.network import log_mel
from speech.runtime import heap
from tests.support.needs import downloaded, human_clips

RUNS = 2  # of which the fastest counts


def conversion(folder: Path) -> str:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        convert(folder, Path(scratch) / "converted")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return f"converting: {time.perf_counter() - started:.0f} s, and {peak / 1e9:.2f} GB at the peak"


def ours(engine: Engine, model: str, clip: Clip, reference: str) -> None:
    times = []
    for _ in range(RUNS):
        started = time.perf_counter()
        words = transcribe(engine, TranscribeRequest(model=model, source=clip)).result().words
        times.append(time.perf_counter() - started)
    print(f"{model}: {error_rate(reference, words):.1%} errors in {min(times):.1f} s", flush=True)


def peer(folder: Path, speakers: list[str], reference: str) -> None:
    """In float32, and given each clip whole. It gets our spectrogram, since its own needs librosa."""
    import torch
    from transformers import AutoTokenizer, GenerationConfig, ParakeetForTDT

    model, tokenizer = ParakeetForTDT.from_pretrained(folder).eval(), AutoTokenizer.from_pretrained(folder)
    generation = GenerationConfig.from_pretrained(CATALOGUE["parakeet"].repo)
    generation.update(return_dict_in_generate=True, max_new_tokens=2000)
    rows = [row for row in human_clips() if row["language"] == "en"]
    clips = [
        read_audio(row["path"], SAMPLE_RATE).pcm for row in rows if row["speaker"].endswith(tuple(speakers))
    ]
    started, words = time.perf_counter(), []
    for pcm in clips:
        features = torch.from_numpy(log_mel(pcm, model.config.encoder_config.num_mel_bins))[None]
        mask = torch.ones(features.shape[:2], dtype=torch.bool)
        (tokens,) = model.generate(features, generation, attention_mask=mask).sequences
        words.append(Word(f" {tokenizer.decode(tokens, skip_special_tokens=True, group_tokens=False)}", 0, 0))
    print(f"transformers: {error_rate(reference, words):.1%} errors in {time.perf_counter() - started:.1f} s")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--speakers", nargs="+", default=[""], help="only those whose names end like this")
    speakers = parser.parse_args().speakers
    folder, (clip, reference) = downloaded("parakeet"), english_clips(speakers)
    print(f"{clip.duration:.0f} s of English, {len(plain(reference).split())} words")
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        print(process.submit(conversion, folder).result())
    heap.claim()
    before = psutil.Process().memory_info().rss
    with Engine(Settings()) as engine:
        ours(engine, "parakeet", clip, reference)
        after = psutil.Process().memory_info().rss
        print(f"loaded, with Whisper base: {(after - before) / 1e9:.2f} GB more, {after / 1e9:.2f} GB in all")
        ours(engine, "whisper", clip, reference)
    peer(folder, speakers, reference)


if __name__ == "__main__":
    main()
