"""How often three seconds of the clips in ANTIPHON_SPEECH_CLIPS are taken for another language."""

from argparse import ArgumentParser
from collections import Counter

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.audio.vad import SAMPLE_RATE
from speech.engine import Engine, Settings
from speech.events import Words, text_of
from speech.models.options import TranscribeOptions
from tests.support import jobs
from tests.support.needs import human_clips

SAMPLES = 3 * SAMPLE_RATE


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="whisper")
    parser.add_argument("--hop", type=float, default=0.7, help="seconds from one excerpt to the next")
    arguments = parser.parse_args()
    tried, wrong = Counter[str](), Counter[str]()
    with Engine(Settings(defaults={"transcribe": arguments.model})) as engine:
        for row in human_clips():
            pcm = read_audio(row["path"], SAMPLE_RATE).pcm
            for start in range(0, len(pcm) - SAMPLES, round(arguments.hop * SAMPLE_RATE)):
                clip = Clip(pcm[start : start + SAMPLES], SAMPLE_RATE)
                events = jobs.transcribe(engine, TranscribeOptions(word_times=False), source=clip)
                (words,) = (event for event in events if isinstance(event, Words))
                tried[row["language"]] += 1
                if words.language != row["language"]:
                    wrong[row["language"]] += 1
                    print(
                        f"{row['file']}, {start / SAMPLE_RATE:.1f} s: {words.language},{text_of(words.final)}"
                    )
    for language, count in tried.items():
        print(f"{language}: {wrong[language]} of {count} wrong")


if __name__ == "__main__":
    main()
