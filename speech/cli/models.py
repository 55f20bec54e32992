"""`models`: what is downloaded, and fetching or removing it."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from speech.cli.console import download
from speech.engine import Engine, inventory
from speech.models.catalogue import size_text


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser(
        "list", help="show each model's size, licence and state, and whether it fits and keeps up"
    )
    actions.add_parser("download", help="fetch a model now").add_argument("name")
    actions.add_parser("remove", help="delete a model from the Hugging Face cache").add_argument("name")


def run(arguments: Namespace) -> int:
    with Engine() as engine:
        if arguments.action == "list":
            print_models(engine)
        elif arguments.action == "download":
            download(engine, arguments.name, consent=True)  # asking for a model by name is consent
        else:
            inventory.remove(engine, arguments.name)
    return 0


def print_models(engine: Engine) -> None:
    rows = [("MODEL", "JOB", "DOWNLOAD", "MEMORY", "SPEED (ESTIMATE)", "STATE", "LICENCE")]
    for status in inventory.survey(engine):
        spec, fit = status.spec, status.fit
        size, memory = size_text(status.download_bytes), f"{size_text(fit.needed)}, {status.verdict}"
        rows.append((spec.name, spec.job, size, memory, fit.speed(spec.job), status.files, spec.licence))
    print_table(rows)


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """Wrapped to a terminal's width. A pipe gets each row whole, on one line."""
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(cell, overflow="fold") for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    for line in console.render_lines(table, pad=False):
        print("".join(segment.text for segment in line).rstrip())
