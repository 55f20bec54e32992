"""Kokoro through the engine: time to first audio, speed, and errors when Whisper transcribes it.

If `kokoro-onnx` can be imported, it speaks the same sentences in turn, from the same file.
`--gains` prints the table `GAINS_DB` of speech/models/kokoro/presets.py instead.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from speech.audio.clip import Clip
from speech.audio.effects import speech_gain
from speech.engine import Engine, ModelSettings, Settings
from speech.events import Audio
from speech.models.kokoro import presets
from speech.models.kokoro.network import SAMPLE_RATE, read_styles
from speech.models.options import SpeakOptions
from speech.runtime import machine
from speech.verify.checks import word_error_rate
from tests.support import jobs
from tests.support.kokoro import kokoro_folder

VOICES = ("af_heart", "am_michael", "bf_emma")
SENTENCES = (
    "Good morning, how can I help?",
    "Most of the passengers were still asleep when the train left the station.",
    "She put the kettle on and looked for a clean cup.",
    "The committee that had been appointed in the winter to look into the state of the old wall published "
    "a report which nobody in the town had the patience to read to its end.",
    "Would you rather walk through the garden, or wait here by the fire?",
    "A thin layer of ice had formed on the pond during the night.",
    "The judge asked the witness to speak a little louder.",
    "We changed the battery, but the engine still would not start.",
    "Every button on his jacket was made of polished brass.",
    "Please call your brother before the meeting on Thursday.",
    "The children enjoyed the noise of the waves against the rocks.",
    "It is usually cheaper to repair a bicycle than to buy a new one.",
)
LOUDNESS_TEXTS = {
    "en": "We always ask how loud this voice is.",
    "es": "Siempre preguntamos cómo suena esta voz.",
    "fr": "Nous demandons toujours si cette voix est forte.",
    "hi": "हम हमेशा पूछते हैं कि यह आवाज़ कैसी है।",
    "it": "Chiediamo sempre quanto è forte questa voce.",
    "pt": "Sempre perguntamos como soa esta voz.",
}


def spoken(engine: Engine, text: str, options: SpeakOptions) -> tuple[Clip, float, float, float]:
    """The audio, and the seconds to its first chunk, to its last, and of stalled playback."""
    started, arrivals, chunks = time.perf_counter(), [], []
    for event in jobs.speak(engine, text, options, "kokoro"):
        if isinstance(event, Audio):
            arrivals.append(time.perf_counter() - started)
            chunks.append(event.pcm)
    due = arrivals[0] + np.cumsum([0, *map(len, chunks[:-1])]) / SAMPLE_RATE
    return Clip(np.concatenate(chunks), SAMPLE_RATE), arrivals[0], arrivals[-1], max(arrivals - due)


def peer(folder: Path) -> Callable[[str, str], float]:
    """Gives the seconds that `kokoro-onnx` takes for a text in a voice."""
    from kokoro_onnx import Kokoro  # type: ignore[import-not-found]

    with tempfile.TemporaryDirectory() as scratch:
        styles = {name: read_styles(folder / presets.file_of(name))[:, None] for name in VOICES}
        np.savez(packed := Path(scratch) / "voices.npz", allow_pickle=False, **styles)
        model = Kokoro(str(folder / presets.WEIGHTS), str(packed))

    def seconds(text: str, voice: str) -> float:
        started = time.perf_counter()
        model.create(text, voice, lang="en-gb" if voice[0] == "b" else "en-us")
        return time.perf_counter() - started

    seconds("Loading.", VOICES[0])
    return seconds


def compare(engine: Engine, folder: Path, listener: str) -> None:
    other = peer(folder) if find_spec("kokoro_onnx") else None
    spoken(engine, "Loading.", SpeakOptions())
    firsts, stalls, clips = [], [], {}
    totals = dict.fromkeys(("live", "to a file", "kokoro-onnx"), 0.0)
    for index, text in enumerate(SENTENCES):
        voice = VOICES[index % len(VOICES)]
        for mode in ("live", "to a file"):
            clips[mode, text], first, last, stall = spoken(
                engine, text, SpeakOptions(voice, seed=index, live=mode == "live")
            )
            firsts += [first] if mode == "live" else []
            stalls += [stall] if mode == "live" else []
            totals[mode] += last
        totals["kokoro-onnx"] += other(text, voice) if other else np.nan
    print(f"First audio: median {statistics.median(firsts):.2f} s, at worst {max(firsts):.2f} s")
    print(f"Longest stall of playback: {max(stalls):.2f} s")
    print(f"This machine: {machine.speed():.2f} reference cores")
    duration = sum(clips["live", text].duration for text in SENTENCES)
    for mode, seconds in totals.items():
        print(f"{mode}: {seconds:.1f} s for {duration:.1f} s of speech")
    for mode in ("live", "to a file"):
        heard = [
            jobs.transcribe(engine, model=listener, source=clips[mode, text]).result().text
            for text in SENTENCES
        ]
        print(f"Word errors, {mode}: {word_error_rate(' '.join(SENTENCES), ' '.join(heard)):.1%}")


def print_gains(engine: Engine) -> None:
    for preset in presets.VOICES.listed:
        options = SpeakOptions(preset.name, raw=True, live=False)
        clip, *_ = spoken(engine, LOUDNESS_TEXTS[str(preset.language)], options)
        print(f'"{preset.name}": {20 * np.log10(speech_gain(clip.pcm, SAMPLE_RATE)):.1f},', end=" ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gains", action="store_true")
    parser.add_argument("--listener", default="whisper", help="the model that transcribes")
    arguments, folder = parser.parse_args(), kokoro_folder()
    with Engine(Settings(models={"kokoro": ModelSettings(folder)})) as engine:
        if arguments.gains:
            print_gains(engine)
        else:
            compare(engine, folder, arguments.listener)


if __name__ == "__main__":
    main()
