"""`models`: what is downloaded, and fetching or removing it."""

from argparse import ArgumentParser, Namespace

from speech.cli.console import download
from speech.engine import Engine, inventory
from speech.models.catalogue import GB


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("list", help="show each model's size, licence and state, and whether it fits")
    actions.add_parser("download", help="fetch a model now").add_argument("name")
    actions.add_parser("remove", help="delete a model from the Hugging Face cache").add_argument("name")


def run(arguments: Namespace) -> int:
    if arguments.action == "list":
        print(*table(), sep="\n")
        return 0
    with Engine() as engine:
        if arguments.action == "download":
            download(engine, arguments.name, consent=True)  # asking for a model by name is consent
        else:
            inventory.remove(engine, arguments.name)
    return 0


def table() -> list[str]:
    with Engine() as engine:
        rows = [("MODEL", "JOB", "DOWNLOAD", "MEMORY", "STATE", "LICENCE")]
        rows += map(_row, inventory.survey(engine))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _row(status: inventory.Status) -> tuple[str, str, str, str, str, str]:
    size, memory = f"{status.download_bytes / GB:.1f} GB", f"{status.fit.needed / GB:.1f} GB"
    entry = status.entry
    return entry.name, entry.job, size, f"{memory}, {status.verdict}", status.files, entry.licence
