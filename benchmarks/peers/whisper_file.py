"""Whisper on a file against `faster-whisper`, on the clips of ANTIPHON_SPEECH_CLIPS.

Both run the same int8 weights with the same beams and threads, find speech and language, and time words.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.peers.measure import Setup, Timing, Timings, repeat
from benchmarks.peers.whisper import SETTINGS, WARM_UP_SECONDS, copy_converted
from benchmarks.transcription import english_clips, error_rate
from speech.audio.clip import Clip
from speech.engine import Engine
from speech.events import Word, Words
from speech.models.whisper.transcriber import BEAMS
from tests.support import jobs
from tests.support.cases import scratch_folder

PEER = "faster-whisper"
CASES = ("whisper-base",)
PLAIN, BATCHED = "a file", "a file, with the peer's batched pipeline"
TARGETS = {PLAIN: None, BATCHED: None}
REPEATS = 2


def prepare(size: str) -> Path:
    return copy_converted(scratch_folder() / "model")


def _timed(transcribe: Callable[[Clip], list[Word]]) -> Timing:
    (clip, reference), runs = english_clips(), []
    transcribe(Clip(clip.pcm[: WARM_UP_SECONDS * clip.sample_rate], clip.sample_rate))
    seconds = repeat(lambda: runs.append(transcribe(clip)), REPEATS, warm_up=0)
    return Timing(seconds, note=f"{clip.duration:.0f} s of audio", error_rate=error_rate(reference, runs[-1]))


def ours(setup: Setup) -> Timings:
    def transcribe(clip: Clip) -> list[Word]:
        events = jobs.transcribe(engine, source=clip)
        return [word for event in events if isinstance(event, Words) for word in event.final]

    with Engine(SETTINGS) as engine:
        return dict.fromkeys(TARGETS, _timed(transcribe))


def peer(setup: Setup) -> Timings:
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    def transcribe(pipeline: Any, clip: Clip) -> list[Word]:
        segments, _ = pipeline.transcribe(clip.pcm, beam_size=BEAMS, word_timestamps=True, vad_filter=True)
        return [Word(word.word, word.start, word.end) for segment in segments for word in segment.words]

    model = WhisperModel(str(setup.folder), "cpu", compute_type="int8", cpu_threads=torch.get_num_threads())
    pipelines = {PLAIN: model, BATCHED: BatchedInferencePipeline(model)}
    return {figure: _timed(partial(transcribe, pipeline)) for figure, pipeline in pipelines.items()}
