"""How well a small chat model answers from notes, and how long that takes.

    python -m benchmarks.notes [--tuning] [--among BOOK] [--verbose]

An answer is right if it holds the words that the question is labelled with, or admits that the notes have
no answer when they have none. --verbose prints every answer, to be read for contradictions.
"""

import argparse
import statistics
import time
import tomllib
from collections import Counter
from pathlib import Path

from speech.engine import Engine
from speech.models.chat.opening import open_chat
from speech.models.options import Sampling
from speech.notes import Note, NotesChat, open_notes, read_note
from speech.notes.answers import NOT_IN_NOTES
from speech.runtime.context import Context

FAQS = Path(__file__).with_name("faqs")


def verdict(answer: str, expected: str) -> str:
    if not expected:
        return "right: no answer" if answer == NOT_IN_NOTES else "wrong: quoted, with no answer in the notes"
    if expected in answer:
        return "right: answered"
    return "wrong: not found" if answer == NOT_IN_NOTES else "wrong: other sentences"


async def measure(context: Context, arguments: argparse.Namespace) -> None:
    file = FAQS / ("tuning.toml" if arguments.tuning else "held_out.toml")
    others = [read_note(arguments.among)] if arguments.among else []
    verdicts: Counter[str] = Counter()
    seconds = []
    for faq in tomllib.loads(file.read_text(encoding="utf-8"))["faq"]:
        notes, began = [Note(faq["name"], faq["text"]), *others], time.perf_counter()
        async with open_notes(context, notes, arguments.cache) as index:
            characters = sum(len(note.text) for note in notes)
            print(f"{faq['name']}: {characters:,} characters read in {time.perf_counter() - began:.1f} s")
            async with open_chat(context, "smollm2") as model:
                for question, expected in faq["questions"]:
                    began = time.perf_counter()
                    parts = NotesChat(model, index).reply(
                        context, [{"role": "user", "content": question}], Sampling(0, 1)
                    )
                    answer = "".join([part async for part in parts if isinstance(part, str)])
                    seconds.append(time.perf_counter() - began)
                    verdicts[found := verdict(answer, expected)] += 1
                    if arguments.verbose or found.startswith("wrong"):
                        print(f"  {found} | {question} | {answer}")
    for name, count in sorted(verdicts.items()):
        print(f"{count:3} {name}")
    right = sum(count for name, count in verdicts.items() if name.startswith("right"))
    print(f"Right: {right} of {verdicts.total()} ({right / verdicts.total():.0%})")
    print(f"A turn: median {statistics.median(seconds) * 1000:.0f} ms, at most {max(seconds) * 1000:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tuning", action="store_true", help="the FAQs on which thresholds were chosen")
    parser.add_argument("--among", type=Path, metavar="BOOK", help="a further document among the notes")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="for the vectors of the notes")
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    with Engine() as engine:
        engine.run(lambda context: measure(context, arguments)).result()


if __name__ == "__main__":
    main()
