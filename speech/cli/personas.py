"""`personas`: list, save and remove personas."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speech.cli.arguments import add_options, given_options, given_voice
from speech.cli.console import warn
from speech.errors import InputError
from speech.library.visitors import owner
from speech.library.voices_format import one_line
from speech.models import catalogue
from speech.models.options import DEFAULT_PERSONA, TalkOptions
from speech.notes import read_note


def add_notes_argument(parser: ArgumentParser) -> None:
    text = "a document to answer from; may be given several times"
    parser.add_argument("--notes", type=Path, action="append", default=[], metavar="FILE", help=text)


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="show each persona's name, settings and instructions (the default)")
    save = actions.add_parser("save", help="save a persona, or change the given parts of one")
    save.add_argument("name", metavar="NAME")
    save.add_argument("--voice", metavar="V", help="a preset or a saved voice")
    save.add_argument("--model", help="the conversation model that it is for")
    add_notes_argument(save)
    add_options(save, TalkOptions, but={"interruptible"})
    actions.add_parser("remove", help="delete a saved persona").add_argument("name", metavar="NAME")


def run(arguments: Namespace) -> int:
    library = owner().personas
    match arguments.action:
        case "save":
            given = given_voice(arguments) | given_options(arguments, TalkOptions)
            if "clip" in given:
                raise InputError(
                    "A persona keeps a voice by its name. Save the file with `voices add` first."
                )
            given["model"] = arguments.model and catalogue.find(arguments.model, "talk").name
            given["notes"] = [_store_note(file) for file in arguments.notes] or None
            old = library.find(one_line(arguments.name))
            fields = old.fields if old else {"persona": DEFAULT_PERSONA}
            fields |= {name: value for name, value in given.items() if value is not None}
            print(f"Saved {library.save(arguments.name, fields['persona'], fields).name}")
        case "remove":
            library.remove(arguments.name)
        case _:
            names = {note_id: note.name for note_id, note in owner().notes.list() if note}
            for persona in library.list():
                notes = (
                    {"notes": " + ".join(names.get(note, "?") for note in persona.notes)}
                    if persona.notes
                    else {}
                )
                settings = ", ".join(
                    f"{name}={value}" for name, value in {**persona.settings, **notes}.items()
                )
                shown = "built in" if persona.built_in else one_line(settings)
                print(f"{persona.name}\t{shown}\t{one_line(persona.instructions)}")
            for damaged in library.damaged():
                warn(damaged)
    return 0


def _store_note(file: Path) -> str:
    if (note := read_note(file)).notice:
        warn(note.notice)
    return owner().notes.add(note)
