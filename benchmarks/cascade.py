"""A call with the cascade in Chromium: the wait for an answer, stopping when spoken over, and memory.

A Piper voice asks each question through the fake microphone, and the next one cuts into its answer.
Both ends are recorded on one clock inside the page, so the times include the socket and the jitter buffer.
"""

import tempfile
from argparse import ArgumentParser
from itertools import pairwise

import numpy as np
import psutil

from speech.audio.clip import Clip
from speech.engine import Engine
from speech.events import Audio
from speech.models.options import SpeakOptions
from tests.support import browser as drive
from tests.support import jobs
from tests.support.servers import chat_server
from tests.support.turn_model import turn_model_folder

QUESTIONS = (
    "Can you explain why the sky is blue?",
    "How do bees make their honey?",
    "Tell me something about the history of Rome.",
    "What should I cook for dinner tonight?",
    "How does an airplane stay in the air?",
    "Why do cats sleep so much?",
    "What is the best way to learn the piano?",
    "Describe the weather on the planet Mars.",
    "How do plants grow from a seed?",
    "Where should I travel next summer?",
    "Which is the largest animal in the sea?",
)
SCRIPTED_ANSWER = "That is a good question, and the answer to it takes a little while to explain in full."
LISTEN_SECONDS = 0.8  # to each answer, before the next question
GAP_SECONDS = 0.7  # of silence, that ends a question or an answer
TURN_TIMES = "(turns) => turns.map((turn) => [turn.matches('.user'), +turn.dataset.start, +turn.dataset.end])"


def spoken() -> list[Clip]:
    clips = []
    with Engine() as engine:
        for text in QUESTIONS:
            events = jobs.speak(engine, text, SpeakOptions(voice="en_US-john-medium", seed=0), "piper")
            chunks = [event for event in events if isinstance(event, Audio)]
            clips.append(Clip(np.concatenate([chunk.pcm for chunk in chunks]), chunks[0].sample_rate))
    return clips


def stretches(pcm: np.ndarray, sample_rate: int) -> np.ndarray:
    """[N, 2]: where each stretch of sound starts and ends, in seconds."""
    loud = np.flatnonzero(np.abs(pcm) > drive.AUDIBLE) / sample_rate
    return np.array(
        [(run[0], run[-1]) for run in np.split(loud, np.flatnonzero(np.diff(loud) > GAP_SECONDS) + 1)]
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model-dir", metavar="FOLDER", help="Smart Turn's; by default the tests' copy")
    parser.add_argument("--instant-chat", action="store_true", help="a scripted chat server, not SmolLM2")
    arguments = parser.parse_args()
    turn_model = arguments.model_dir or turn_model_folder()
    clips = spoken()
    with (
        tempfile.TemporaryDirectory() as home,
        chat_server(SCRIPTED_ANSWER) as (chat_url, _),
        drive.running_app(
            home,
            f"--model-dir=turns={turn_model}",
            *([f"--chat-url={chat_url}", "--chat-model=any"] if arguments.instant_chat else []),
        ) as app,
        drive.chromium() as browser,
        drive.open_page(browser, app.url) as page,
    ):
        drive.start_call(page)
        memory = []
        for clip in clips:
            drive.say(page, clip)
            page.wait_for_timeout((clip.duration + 0.4) * 1000)
            drive.wait_for_sound(page)
            page.wait_for_timeout(LISTEN_SECONDS * 1000)
            memory.append(psutil.Process(app.process.pid).memory_info().rss)
        delay = page.locator("[data-part=delay]").text_content()
        turns = page.locator(".turn").evaluate_all(TURN_TIMES)
        recorded = drive.playback(page)  # last, since it stalls the page

    asked, answered = (stretches(pcm, recorded.sample_rate) for pcm in (recorded.microphone, recorded.pcm))
    waits = [min(start for start, _ in answered if start > end) - end for _, end in asked]
    stops = [end - cut for cut, _ in asked for start, end in answered if start < cut < end]
    print(f"First audio after the end of speech, {len(waits)} turns: median {np.median(waits):.2f} s", end="")
    print(f", longest {max(waits):.2f} s (target: a median of 0.8 s)")
    print("  Each:", *(f"{wait:.2f}" for wait in waits))
    inside = [start - end for (asks, _, end), (again, start, _) in pairwise(turns) if asks and not again]
    print(f"  Of that, on the call's own clock: median {np.median(inside):.2f} s. Audio delay: {delay}")
    print(f"Silence after an interruption, {len(stops)} of them: median {np.median(stops):.2f} s", end="")
    print(f", longest {max(stops):.2f} s (target: 0.5 s)")
    print(f"The app's memory, at most: {max(memory) / 1e9:.2f} GB (target: under 2.5 GB)")


if __name__ == "__main__":
    main()
