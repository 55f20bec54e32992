"""`voices`: look after the saved voices, and the saved pronunciations."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from speech.audio.decode import AudioFile
from speech.cli.arguments import add_options, given_options
from speech.cli.console import Running, warn
from speech.engine import Engine
from speech.errors import InputError
from speech.jobs.enrol import EnrolRequest, enrol, import_voice
from speech.library.pronunciations import Pronunciations, parse_pronunciations
from speech.library.visitors import owner
from speech.models.catalogue import CATALOGUE


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="show each saved voice's name, length and transcript (the default)")
    actions.add_parser("presets", help="show each preset's id, name and model")
    add = actions.add_parser("add", help="save the voice in a recording, with the speaker's agreement")
    add.add_argument("name", metavar="NAME")
    add.add_argument("file", metavar="FILE", type=Path, help="1.5 to 30 s of one person; more is cut")
    add_options(add, EnrolRequest)
    accept = actions.add_parser("accept", help="confirm or correct a voice's transcript, so that it is used")
    accept.add_argument("name", metavar="NAME")
    accept.add_argument("--ref-text", metavar="TEXT", help="what is said, if the transcript is wrong")
    actions.add_parser("remove", help="delete a voice").add_argument("name", metavar="NAME")
    export = actions.add_parser("export", help="write a voice to one file")
    export.add_argument("name", metavar="NAME")
    export.add_argument("-o", "--output", metavar="FILE", type=Path, required=True)
    actions.add_parser("import", help="add an exported voice").add_argument("file", metavar="FILE", type=Path)
    say = actions.add_parser("say", help="save pronunciations for every voice, and list them")
    say.add_argument("pairs", nargs="*", metavar="WORD=SPOKEN")
    say.add_argument("--remove", action="append", default=[], metavar="WORD", help="forget a pronunciation")


def run(arguments: Namespace) -> int:
    library = owner().voices
    match arguments.action:
        case "add":
            options = given_options(arguments, EnrolRequest)
            request = EnrolRequest(name=arguments.name, source=AudioFile(arguments.file), **options)
            if arguments.name in library and not request.overwrite:
                raise InputError(f"There is already a voice {arguments.name!r}. --overwrite replaces it.")
            with Engine() as engine:
                voice = Running(enrol, engine, request).result()
            print(f"Saved {voice.name} ({voice.duration:.1f} s): {voice.transcript}")
            if voice.transcript and not voice.accepted:
                advice = f"If that is right, `voices accept {shlex.quote(voice.name)}` brings clones closer"
                print(f"note: {advice}. Add --ref-text to correct it.", file=sys.stderr)
        case "accept":
            transcript = arguments.ref_text or library.get(arguments.name).transcript
            voice = library.edit(arguments.name, transcript=transcript)
            print(f"Accepted for {voice.name}: {voice.transcript}")
        case "say":
            saved = Pronunciations(owner().folder)
            if arguments.pairs or arguments.remove:
                saved.change(parse_pronunciations(arguments.pairs), arguments.remove)
            for written, spoken in saved.read().items():
                print(f"{written}={spoken}")
        case "presets":
            for spec in CATALOGUE.values():
                for preset in spec.voices.listed:
                    print(f"{preset.name}\t{preset.label}\t{preset.description}\t{spec.name}")
        case "remove":
            library.remove(arguments.name)
        case "export":
            library.export(arguments.name, arguments.output)
        case "import":
            with Engine() as engine:
                voice = Running(import_voice, engine, arguments.file).result()
            print(f"Imported {voice.name} ({voice.duration:.1f} s): {voice.transcript}")
        case _:
            for voice in library.list():
                print(f"{voice.name}\t{voice.duration:.1f} s\t{voice.transcript}")
            for damaged in library.damaged():
                warn(damaged)
    return 0
