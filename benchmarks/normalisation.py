"""How many of NVIDIA NeMo's English text normalisation cases are read as NeMo reads them.

The cases are in tests/nemo_text_processing/en/data_text_normalization of NVIDIA/NeMo-text-processing.
Words are compared, without case or punctuation. The second figure also leaves out "and", which
NeMo puts after "hundred" and we put before the cents.
"""

import re
from argparse import ArgumentParser
from pathlib import Path

from speech.text.prepare import prepare

TARGET = 0.68
KINDS = "address cardinal date decimal fraction math measure money ordinal range roman telephone time"


def words(text: str, without: str = "") -> list[str]:
    return [word for word in re.findall(r"\w+", text.lower()) if word != without]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with NeMo's test_cases_*.txt")
    parser.add_argument("--misses", action="store_true", help="list the cases that differ")
    arguments = parser.parse_args()
    results: dict[str, list[tuple[bool, bool]]] = {}
    for kind in KINDS.split():
        for path in arguments.folder.glob(f"test_cases_{kind}.txt"):
            for line in filter(None, path.read_text(encoding="utf-8").splitlines()):
                written, expected = line.split("~")[:2]
                said = " ".join(segment.spoken for segment in prepare(written, "en"))
                near = words(said, "and") == words(expected, "and")
                results.setdefault(kind, []).append((words(said) == words(expected), near))
                if arguments.misses and not near:
                    print(f"{written!r}: {said!r}, not {expected!r}")
    if not results:
        parser.error("the folder has no cases")
    results["all"] = [case for cases in results.values() for case in cases]
    for kind, cases in results.items():
        same, close = map(sum, zip(*cases, strict=True))
        print(f'{kind:10} {len(cases):4} cases, {same / len(cases):6.1%} ({same}), "and" aside {close}')
    print(f"The target is {TARGET:.0%}.")


if __name__ == "__main__":
    main()
