"""False cut-offs in human speech, and the wait at true ends: with Smart Turn, and by pauses and text alone.

    python -m benchmarks.turns [--model-dir FOLDER] [FILE...]

Each recording is one turn, so every pause of 0.2 s or more within it is a chance to cut the speaker off.
Without files it takes the English clips of the tests' human speech.
"""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.audio.resample import resample
from speech.audio.vad import SAMPLE_RATE
from speech.engine import Engine, ModelSettings, Settings
from speech.models.references import words_in
from speech.pipeline.turn_strategies import ANALYZE_AFTER, end_of_turn_pause
from speech.pipeline.user_turns import MARGIN_SECONDS, ONSET_SECONDS
from speech.runtime.context import Context
from speech.runtime.endpointing import Endpointer
from tests.support.needs import human_clips
from tests.support.turn_model import turn_model_folder


class Pause(NamedTuple):
    seconds: float  # infinite at the end of a turn
    text: str  # of the turn so far
    over: float  # by Smart Turn


async def pauses_in(context: Context, file: Path) -> list[Pause]:
    clip = read_audio(file)
    endpointer = Endpointer(min_speech=ONSET_SECONDS, min_pause=0)
    endpointer.hear(np.pad(resample(clip.pcm, clip.sample_rate, SAMPLE_RATE), (0, SAMPLE_RATE)))
    speech, pauses = endpointer.speech, []
    async with context.borrow("whisper") as whisper, context.borrow("turns") as smart_turn:
        for span, following in zip(speech, [*(span.start for span in speech[1:]), np.inf], strict=False):
            if following - span.end >= ANALYZE_AFTER:
                turn = endpointer.audio.since(speech[0].start - MARGIN_SECONDS).until(
                    span.end + ANALYZE_AFTER
                )
                text = await words_in(context, whisper, Clip(turn.pcm, SAMPLE_RATE), "en")
                pauses.append(Pause(following - span.end, text, smart_turn.probability(turn.pcm)))
    return pauses


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument(
        "--model-dir", type=Path, metavar="FOLDER", help="Smart Turn's; by default the tests' copy"
    )
    arguments = parser.parse_args()
    files = arguments.files or [row["path"] for row in human_clips() if row["language"] == "en"]
    with Engine(Settings({"turns": ModelSettings(arguments.model_dir or turn_model_folder())})) as engine:
        pauses = [pause for file in files for pause in engine.run(partial(pauses_in, file=file)).result()]

    lengths = np.array([pause.seconds for pause in pauses])
    ends = np.isinf(lengths)
    print(f"{(~ends).sum()} pauses within turns, and {ends.sum()} ends")
    for rule, uses_model in (("Pauses and text alone", False), ("With Smart Turn", True)):
        waits = np.array([end_of_turn_pause(text, over if uses_model else None) for _, text, over in pauses])
        cut_off, waited = (waits <= lengths)[~ends].sum(), waits[ends]
        print(f"{rule}: {cut_off} false cut-offs", end="")
        print(f"; wait at an end: median {np.median(waited):.2f} s, mean {waited.mean():.2f} s")


if __name__ == "__main__":
    main()
