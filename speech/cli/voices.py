"""`voices`: list, add, remove, export and import saved voices."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speech.audio.decode import AudioFile
from speech.cli.arguments import add_options, given_options
from speech.cli.console import Running, warn
from speech.engine import Engine
from speech.jobs.enrol import EnrolRequest, enrol
from speech.library.visitors import owner


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="show each saved voice's name, length and transcript (the default)")
    add = actions.add_parser("add", help="save the voice in a recording, with the speaker's agreement")
    add.add_argument("name", metavar="NAME")
    add.add_argument("file", metavar="FILE", type=Path, help="3 to 30 s of one person; more is cut")
    add_options(add, EnrolRequest)
    actions.add_parser("remove", help="delete a voice").add_argument("name", metavar="NAME")
    export = actions.add_parser("export", help="write a voice to one file")
    export.add_argument("name", metavar="NAME")
    export.add_argument("-o", "--output", metavar="FILE", type=Path, required=True)
    actions.add_parser("import", help="add an exported voice").add_argument("file", metavar="FILE", type=Path)


def run(arguments: Namespace) -> int:
    library = owner().voices
    match arguments.action:
        case "add":
            options = given_options(arguments, EnrolRequest)
            request = EnrolRequest(name=arguments.name, source=AudioFile(arguments.file), **options)
            with Engine() as engine:
                voice = Running(enrol, engine, request).result()
            print(f"Saved {voice.name} ({voice.duration:.1f} s): {voice.transcript}")
        case "remove":
            library.remove(arguments.name)
        case "export":
            library.export(arguments.name, arguments.output)
        case "import":
            voice = library.import_(arguments.file)
            print(f"Imported {voice.name} ({voice.duration:.1f} s): {voice.transcript}")
        case _:
            for voice in library.list():
                print(f"{voice.name}\t{voice.duration:.1f} s\t{voice.transcript}")
            for damaged in library.damaged():
                warn(damaged)
    return 0
