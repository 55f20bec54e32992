"""`voices`: list, add, remove, export and import saved voices. Also what `--voice` means."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from speech.audio.clip import Clip
from speech.audio.decode import AudioFile, read_audio
from speech.cli.common import result
from speech.engine import Engine
from speech.errors import InputError, ModelError
from speech.library.reference import prepare_reference
from speech.library.visitors import owner
from speech.models.options import Reference, Voice
from speech.models.references import transcript_of


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="show each saved voice's name, length and transcript (the default)")
    add = actions.add_parser("add", help="save the voice in a recording, with the speaker's agreement")
    add.add_argument("name", metavar="NAME")
    add.add_argument("file", metavar="FILE", type=Path, help="3 to 30 s of one person; more is cut")
    add.add_argument("--ref-text", metavar="TEXT", help="what is said in it; by default it is transcribed")
    actions.add_parser("remove", help="delete a voice").add_argument("name", metavar="NAME")
    export = actions.add_parser("export", help="write a voice to one file")
    export.add_argument("name", metavar="NAME")
    export.add_argument("-o", "--output", metavar="FILE", type=Path, required=True)
    actions.add_parser("import", help="add an exported voice").add_argument("file", metavar="FILE", type=Path)


def run(arguments: Namespace) -> int:
    library = owner().voices
    match arguments.action:
        case "add":
            library.check_name(arguments.name)
            clip, transcript = _prepared(arguments.file, arguments.ref_text)
            voice = library.add(arguments.name, clip, transcript or _transcribe(clip))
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
            _warn(library.damaged())
    return 0


def voice_argument(text: str | None, ref_text: str | None = None, raw: bool = False) -> Voice:
    """A saved voice, an audio file or a preset, in that order. `raw` takes a file as it is."""
    voice = owner().voices.resolve(text)
    if isinstance(voice, Reference):
        return replace(voice, transcript=ref_text) if ref_text else voice
    if voice and _names_a_file(voice):
        clip, transcript = (read_audio(voice), ref_text) if raw else _prepared(Path(voice), ref_text)
        return Reference(clip.pcm, clip.sample_rate, transcript)
    if ref_text:
        raise InputError("--ref-text says what is said in a clip: give a file or a saved voice with --voice.")
    return voice


def _names_a_file(text: str) -> bool:
    """No preset has a dot or a folder in its name, so a mistyped path gets the right error."""
    return "." in text or Path(text).name != text or os.path.isfile(text)  # noqa: PTH113 (Path's raises on long names)


def _prepared(path: Path, transcript: str | None) -> tuple[Clip, str | None]:
    prepared = prepare_reference(AudioFile(path))
    _warn(prepared.clip.warnings)
    if transcript and prepared.cut:
        _warn(["--ref-text was not used, because it does not fit the part that was kept."])
        transcript = None
    return prepared.clip, transcript


def _transcribe(clip: Clip) -> str:
    try:
        with Engine() as engine:
            return result(engine.run(partial(transcript_of, reference=Reference(clip.pcm, clip.sample_rate))))
    except ModelError as error:
        _warn([f"The voice is saved without a transcript. {error}"])
        return ""


def _warn(warnings: Iterable[object]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
