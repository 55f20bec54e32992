"""How many of a real meeting's annotated decisions the minutes hold.

    python -m benchmarks.minutes FILE [--chat-model NAME] [--chat-url URL] [--last SHARE]

FILE is QMSum's ES2004b.json, a meeting of the AMI corpus. The decisions are those in its annotators'
summaries. The patterns that recognise them were written by a model.
"""

import argparse
import re
import time
from pathlib import Path

from speech.cli.arguments import add_chat_arguments, chat_endpoint
from speech.cli.console import Running
from speech.engine import Engine
from speech.jobs.minutes import MinutesRequest, make_minutes
from speech.library.documents.transcript import Transcript
from speech.text.transcript_files import read_words

DECISIONS = {
    "a rechargeable battery": r"recharg",
    "fewer functions": r"(cutting down|reduc|simpl|fewer).*function|function.*simpl",
    "a flip-top": r"\bflip",
    "an alarm for a lost remote": r"alarm|beep|bleep",
    "for television only": r"only.*(T_?V|television)|(T_?V_?|television) only",
    "the corporate logo": r"logo|corporate image|company's image",
    "no speech recognition": r"(speech|voice) recognition",
    "a curved shape": r"curv|curl|mould",
    "lightweight plastic": r"plastic",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--last", type=float, default=1, metavar="SHARE", help="only this end of the meeting")
    add_chat_arguments(parser)
    arguments = parser.parse_args()
    words, chat = read_words(arguments.file), chat_endpoint(arguments)
    words = words[-round(arguments.last * len(words)) :]
    request = MinutesRequest(transcript=Transcript(tuple(words), "en"), chat=chat, own_sentences=not chat)
    began = time.perf_counter()
    with Engine() as engine:
        minutes = Running(make_minutes, engine, request).result()
    for item in minutes.items:
        print(f"{item.kind}: {item.text}")
    print(f"\n{len(words):,} words in {time.perf_counter() - began:.0f} s")
    for name, kinds in (
        ("among the decisions", {"decision"}),
        ("in any item", {item.kind for item in minutes.items}),
    ):
        texts = [item.text for item in minutes.items if item.kind in kinds]
        found = [
            what for what, pattern in DECISIONS.items() if re.search(pattern, "\n".join(texts), re.IGNORECASE)
        ]
        print(f"{len(found)} of {len(DECISIONS)} {name} ({len(texts)} items): {', '.join(found)}")


if __name__ == "__main__":
    main()
