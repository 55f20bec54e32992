"""`speak`: text to the speakers or to a file."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from speech.audio import devices
from speech.audio.encode import format_of, write_speech
from speech.cli.arguments import (
    add_model_arguments,
    add_options,
    add_voice_argument,
    given_options,
    given_voice,
    open_engine,
)
from speech.cli.console import Running, warn
from speech.cli.desktop import add_device_arguments
from speech.engine import Engine
from speech.errors import InputError, ModelError
from speech.events import Audio
from speech.jobs.speak import SpeakRequest, preview, speak
from speech.text.files import read_text


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("text", nargs="?", metavar="TEXT", help="what to say")
    source.add_argument("--text-file", type=Path, metavar="FILE", help="read the text from a file")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="a .wav, .flac, .mp3 or .opus file")
    add_voice_argument(parser)
    add_options(parser, SpeakRequest)
    parser.add_argument("--dry-run", action="store_true", help="print the pieces that would be spoken")
    add_device_arguments(parser, "output")
    add_model_arguments(parser)


def run(arguments: Namespace) -> int:
    if arguments.output:
        format_of(arguments.output)
        if arguments.output.is_dir():
            raise InputError(f"Cannot write {str(arguments.output)!r}: it is a folder.")
    text = read_text(arguments.text_file) if arguments.text_file else arguments.text
    request = SpeakRequest(text=text, **given_voice(arguments), **given_options(arguments, SpeakRequest))
    if arguments.dry_run:
        # Without a model's name this is the light model's plan, as finding the default takes torch.
        _print_plan(replace(request, model=arguments.model or "piper"))
        return 0
    if not arguments.output:
        devices.check("output", arguments.output_device)
    with open_engine(arguments, "speak") as engine:
        audio = (event for event in Running(speak, engine, request) if isinstance(event, Audio))
        _deliver(audio, arguments.output, arguments.output_device)
    return 0


def _print_plan(request: SpeakRequest) -> None:
    with Engine() as engine:
        planned = Running(preview, engine, request).result()
    for notice in planned.notices:
        warn(notice.text)
    for piece in planned.pieces:
        print(" ".join(piece.text.splitlines()))


def _deliver(audio: Iterator[Audio], output: Path | None, device: str | None) -> None:
    if (first := next(audio, None)) is None:
        raise ModelError("The model made no audio for this text.")
    chunks = (event.pcm for event in chain([first], audio))
    if output:
        write_speech(output, first.sample_rate, chunks)
    else:
        devices.play(chunks, first.sample_rate, device)
