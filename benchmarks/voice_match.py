"""How much closer to a speaker the voice match brings Piper, and what it costs in word errors.

Each LibriSpeech speaker's longest clip is the reference, and similarity is measured against another
of their clips. Plain Piper is the voice that the match starts from, with the same seeds.

Install Resemblyzer outside `.venv`, so that the app's pins stay as they are:

    .venv/bin/pip install --no-deps --target build/resemblyzer resemblyzer webrtcvad-wheels librosa numba \\
        llvmlite lazy_loader decorator joblib cloudpickle msgpack pooch audioread scikit-learn \\
        threadpoolctl narwhals
    PYTHONPATH=build/resemblyzer .venv/bin/python -m benchmarks.voice_match --clips FOLDER

`FOLDER` holds at least two clips of each speaker, and a `clips.tsv` with the columns `file` and `speaker`,
such as `librispeech-1089`. The match's equaliser was chosen on speakers 367, 1089, 1998, 2414 and 3080.
"""

import argparse
import csv
import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import jiwer
import numpy as np
from resemblyzer import VoiceEncoder, preprocess_wav

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.engine import Engine, Settings
from speech.events import Audio, Words
from speech.library.reference import prepare_reference
from speech.models.options import Reference, SpeakOptions, TranscribeOptions, Voice
from speech.models.piper.match import Analysis
from speech.models.piper.presets import base_voice
from tests.support import jobs

TARGET_GAIN = 0.15
TARGET_WER_POINTS = 2
TEXTS = (
    "The train left the station before dawn, and most of the passengers were still asleep. "
    "She wrote a long letter to her brother but forgot to send it.",
    "Please bring a warm coat, because the weather in the mountains can change very quickly. "
    "We found the missing keys under a pile of old newspapers.",
    "After the meeting they walked along the river and talked about their plans for the summer. "
    "Nobody could remember who had first told the story.",
)


def speakers(folder: Path) -> dict[str, list[Clip]]:
    """Each speaker's clips, shortest first."""
    clips = defaultdict(list)
    with (folder / "clips.tsv").open(encoding="utf-8", newline="") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            if row["speaker"].startswith("librispeech"):
                clips[row["speaker"]].append(read_audio(folder / row["file"]))
    return {name: sorted(own, key=lambda clip: clip.duration) for name, own in clips.items() if len(own) > 1}


def words(text: str) -> str:
    return " ".join(re.findall(r"[\w']+", text.lower()))


class Judge:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._encoder = VoiceEncoder("cpu", verbose=False)

    def embed(self, clip: Clip) -> np.ndarray:
        return self._encoder.embed_utterance(preprocess_wav(clip.pcm, clip.sample_rate))

    def listen(self, voice: Voice) -> tuple[np.ndarray, float]:
        """The embedding of each text as Piper speaks it, and the word error rate in percent."""
        clips = [self._speak(text, SpeakOptions(voice, seed=seed)) for seed, text in enumerate(TEXTS)]
        errors = jiwer.wer([words(text) for text in TEXTS], [words(self._hear(clip)) for clip in clips])
        return np.array([self.embed(clip) for clip in clips]), 100 * errors

    def _speak(self, text: str, options: SpeakOptions) -> Clip:
        audio = [
            event for event in jobs.speak(self._engine, text, options, "piper") if isinstance(event, Audio)
        ]
        return Clip(np.concatenate([chunk.pcm for chunk in audio]), audio[0].sample_rate)

    def _hear(self, clip: Clip) -> str:
        events = jobs.transcribe(self._engine, TranscribeOptions("en", word_times=False), "whisper", clip)
        return "".join(word.text for event in events if isinstance(event, Words) for word in event.final)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    folder = os.environ.get("ANTIPHON_SPEECH_CLIPS")
    parser.add_argument("--clips", type=Path, default=folder, required=not folder, help="has a clips.tsv")
    arguments = parser.parse_args()

    rows = []
    print(f"{'':18}{'similarity: real':>17}{'plain':>8}{'matched':>8}{'WER %: plain':>15}{'matched':>8}")
    row_format = "{:18}{:17.3f}{:8.3f}{:8.3f}{:15.1f}{:8.1f}"
    with Engine(Settings()) as engine:
        judge = Judge(engine)
        listen = cache(judge.listen)
        for name, clips in speakers(arguments.clips).items():
            clip, held_out = prepare_reference(clips[-1]).clip, judge.embed(clips[0])
            plain, plain_wer = listen(base_voice(Analysis.of(clip.pcm, clip.sample_rate, careful=True).low))
            matched, matched_wer = listen(Reference(clip.pcm, clip.sample_rate))
            similarities = [np.mean(embedded @ held_out) for embedded in (judge.embed(clip), plain, matched)]
            rows.append([*similarities, plain_wer, matched_wer])
            print(row_format.format(name, *rows[-1]), flush=True)
    _, plain, matched, plain_wer, matched_wer = means = np.mean(rows, axis=0)
    print(row_format.format("mean", *means))
    print(f"Similarity {matched - plain:+.3f} (target: at least +{TARGET_GAIN})")
    print(f"Word error rate {matched_wer - plain_wer:+.1f} points (target: at most +{TARGET_WER_POINTS})")


if __name__ == "__main__":
    main()
