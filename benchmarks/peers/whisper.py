"""Live Whisper against `whisperlivekit`, on the real base model and the clips of ANTIPHON_SPEECH_CLIPS.

Both hear the audio at the pace of a microphone. Each chooses its own precision.
"""

import asyncio
import json
import shutil
import time
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

import soundfile

from benchmarks.peers.measure import Setup, Timing, Timings
from benchmarks.transcription import english_clips, error_rate, lags, plain, transcribe_live
from speech.audio.clip import Clip
from speech.audio.pcm import to_int16
from speech.engine import Engine, Settings
from speech.events import Word, Words
from speech.hub import downloads
from speech.models import catalogue
from speech.models.whisper.checkpoint import for_ctranslate2
from speech.runtime.context import FRAME_SECONDS
from tests.support import jobs
from tests.support.cases import scratch_folder

# By default it decodes every 40 ms of audio, with up to 30 s held, and falls ever further behind on 2 cores.
PEER_SETTINGS = {"asr_coalesce_min_s": 1.5, "audio_max_len": 15.0}
PEER = f"whisperlivekit: SimulStreaming and faster-whisper's encoder, with {PEER_SETTINGS}"
CASES = ("whisper-base",)
LAG = "from the end of a word until it is final"
TARGETS = {LAG: 1.25}
SETTINGS = Settings(defaults={"transcribe": "whisper"})
WARM_UP_SECONDS = 3
GRACE_SECONDS = 20  # after the audio; what the peer has not written by then counts as errors


def _checkpoint() -> Path:
    spec = catalogue.find("whisper")
    return downloads.cached(spec.repo, spec.files)


def copy_converted(folder: Path) -> Path:
    """Our int8 conversion of the checkpoint, laid out as faster-whisper reads it."""
    shutil.copytree(for_ctranslate2(_checkpoint()), folder)
    shutil.copy(_checkpoint() / "tokenizer.json", folder)
    return folder


def prepare(size: str) -> Path:
    """A folder with the time of each word, from a run over the whole file, and the peer's encoder."""
    folder, (clip, _) = scratch_folder(), english_clips()
    with Engine(SETTINGS) as engine:
        updates = [event for event in jobs.transcribe(engine, source=clip) if isinstance(event, Words)]
    (folder / "spoken.json").write_text(json.dumps([astuple(w) for update in updates for w in update.final]))
    soundfile.write(folder / "warm-up.wav", clip.pcm[: WARM_UP_SECONDS * clip.sample_rate], clip.sample_rate)
    copy_converted(folder / "encoder")
    return folder


def _score(setup: Setup, reference: str, updates: list[tuple[float, Words]], note: str) -> Timings:
    spoken = [Word(*fields) for fields in json.loads((setup.folder / "spoken.json").read_text())]
    errors = error_rate(reference, [word for _, update in updates for word in update.final])
    return {LAG: Timing(lags(updates, spoken)[1], note=note, error_rate=errors)}


def ours(setup: Setup) -> Timings:
    clip, reference = english_clips()
    with Engine(SETTINGS) as engine:
        return _score(setup, reference, transcribe_live(engine, clip), "detects the language")


def peer(setup: Setup) -> Timings:
    from whisperlivekit import AudioProcessor, TranscriptionEngine
    from whisperlivekit.whisper import _ALIGNMENT_HEADS

    engine = TranscriptionEngine(
        decoder_model_path=str(_checkpoint()),
        encoder_model_path=str(setup.folder / "encoder"),
        custom_alignment_heads=_ALIGNMENT_HEADS["base"].decode(),  # which it picks only by a model's name
        warmup_file=str(setup.folder / "warm-up.wav"),
        lan="en",
        pcm_input=True,
        **PEER_SETTINGS,
    )
    clip, reference = english_clips()

    async def run() -> list[tuple[float, list[str]]]:
        return await _follow(AudioProcessor(transcription_engine=engine), clip)

    return _score(setup, reference, _final_words(asyncio.run(run())), "is told the language")


async def _follow(processor: Any, clip: Clip) -> list[tuple[float, list[str]]]:
    """The words that it had committed at each of its updates."""
    results, started = await processor.create_tasks(), time.monotonic()

    async def play() -> None:
        frame = round(FRAME_SECONDS * clip.sample_rate)
        for start in range(0, len(clip.pcm), frame):
            await asyncio.sleep(started + (start + frame) / clip.sample_rate - time.monotonic())
            await processor.process_audio(to_int16(clip.pcm[start : start + frame]).tobytes())
        await processor.process_audio(b"")

    playing, seen = asyncio.create_task(play()), []
    with suppress(TimeoutError):
        async with asyncio.timeout(clip.duration + GRACE_SECONDS):
            async for result in results:
                words = " ".join(line.text or "" for line in result.lines).split()
                seen.append((time.monotonic() - started, words))
    playing.cancel()
    await processor.cleanup()
    return seen


def _final_words(seen: list[tuple[float, list[str]]]) -> list[tuple[float, Words]]:
    """A word counts as final once it is committed with all its letters. Punctuation may follow later."""
    updates = []
    for index, text in enumerate(seen[-1][1]):
        arrival = next(at for at, words in seen if plain("".join(words[index : index + 1])) == plain(text))
        updates.append((arrival, Words((Word(f" {text}", 0, 0),), (), arrival)))
    return updates
