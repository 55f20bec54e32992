"""The command line. Results go to standard output, and everything else to standard error."""

import io
import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

from speech.errors import AntiphonError, InputError

if TYPE_CHECKING:
    from speech.cli.serve import Launch

COMMANDS = {
    "serve": "open the page (the default)",
    "talk": "have a spoken conversation",
    "speak": "turn text into speech",
    "transcribe": "turn speech into text",
    "minutes": "turn a meeting into minutes",
    "voices": "manage saved voices",
    "personas": "manage saved personas",
    "models": "list, download and remove models",
    "doctor": "check this machine, or one model",
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(launch: "Launch", argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. `launch` serves the page, which this package knows nothing about."""
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words.insert(0, "serve")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # transcripts come in any script

    parser = _Parser(prog="antiphon", description="Talk with a model, make speech, and transcribe.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary.capitalize())
        if name == words[0]:
            module = import_module(f"speech.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run, launch=launch)
    try:
        arguments = parser.parse_args(words)
        return arguments.run(arguments)
    except AntiphonError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # such as `| head`; the last flush must not complain either
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        print(f"error: {error.filename or 'the system'}: {error.strerror or error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
