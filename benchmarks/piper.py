"""Piper's time to first audio and its real-time factor, through the engine."""

import statistics
import time

from speech.engine import Engine, Settings
from speech.events import Audio
from speech.models.catalogue import CATALOGUE
from speech.models.options import SpeakOptions
from tests.support import jobs

TARGET_MS = 300
RUNS = 7
TEXTS = {
    "short sentence": "Good morning, how can I help?",
    "long sentence": "The committee that had been appointed in the winter to look into the state of the "
    "harbour wall published a report which nobody in the town had the patience to read to its end.",
}


def measure(engine: Engine, text: str, voice: str) -> tuple[float, float]:
    """Milliseconds to the first audio, and the real-time factor."""
    start = time.perf_counter()
    arrivals, seconds = [], 0.0
    for event in jobs.speak(engine, text, SpeakOptions(voice=voice), "piper"):
        if isinstance(event, Audio):
            arrivals.append(time.perf_counter() - start)
            seconds += len(event.pcm) / event.sample_rate
    return arrivals[0] * 1000, arrivals[-1] / seconds


def main() -> None:
    with Engine(Settings()) as engine:
        for voice in CATALOGUE["piper"].presets:
            measure(engine, "Loading.", voice)
            for name, text in TEXTS.items():
                firsts, factors = zip(*(measure(engine, text, voice) for _ in range(RUNS)), strict=True)
                print(
                    f"{voice}, {name}: first audio {statistics.median(firsts):.0f} ms, "
                    f"at worst {max(firsts):.0f} ms (target {TARGET_MS} ms); "
                    f"real-time factor {statistics.median(factors):.3f}"
                )


if __name__ == "__main__":
    main()
