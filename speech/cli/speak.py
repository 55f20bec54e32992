"""`speak`: a text or a book, to the speakers or to a file."""

import re
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from itertools import chain
from pathlib import Path

from speech.audio import devices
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
from speech.jobs.audiobook import FileRequest, check_subtitles, speak_to_file, write_subtitles
from speech.jobs.speak import SpeakRequest, preview, speak
from speech.library.pronunciations import parse_pronunciations
from speech.text.books import Book, read_book
from speech.text.files import read_text
from speech.text.language import preload_detector
from speech.text.split import rough_duration, spoken_seconds

_RANGE = re.compile(r"\s*(\d{1,5})\s*(?:(-)\s*(\d{1,5})?)?\s*")


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("text", nargs="?", metavar="TEXT", help="what to say")
    source.add_argument(
        "--text-file", type=Path, metavar="FILE", help="EPUB, DOCX, PDF, HTML, Markdown or text"
    )
    parser.add_argument(
        "--chapters", metavar="LIST", help="those to speak, such as 1,3-5. --dry-run lists them"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="a .wav, .flac, .mp3, .opus or .m4b file. After a stop, the same command goes on",
    )
    parser.add_argument(
        "--per-chapter", action="store_true", help="-o NAME.mp3 fills the folder NAME instead"
    )
    parser.add_argument("--subtitles", type=Path, metavar="FILE", help="also write a .srt or .vtt file")
    parser.add_argument(
        "--say", action="append", default=[], metavar="WORD=SPOKEN", help="a pronunciation; may be repeated"
    )
    add_voice_argument(parser)
    add_options(parser, SpeakRequest)
    parser.add_argument("--dry-run", action="store_true", help="print the pieces that would be spoken")
    add_device_arguments(parser, "output")
    add_model_arguments(parser)


def run(arguments: Namespace) -> int:
    preload_detector()
    options = given_options(arguments, SpeakRequest)
    whole = arguments.text
    if arguments.text_file:
        whole = read_text(arguments.text_file) if options.get("raw") else read_book(arguments.text_file)
    numbers = _chapter_numbers(arguments.chapters, whole)
    text = whole.only(numbers) if numbers else whole
    request = SpeakRequest(
        text=text, say=parse_pronunciations(arguments.say), **given_voice(arguments), **options
    )
    if arguments.dry_run:
        # Without a model's name this is the light model's plan, as finding the default takes torch.
        _print_plan(replace(request, model=arguments.model or "piper", live=False))
        if len(numbers) > 1 or arguments.chapters:
            _print_chapters(whole, numbers)
    elif arguments.output:
        _write(arguments, FileRequest(request, arguments.output, arguments.per_chapter, arguments.subtitles))
    elif arguments.per_chapter:
        raise InputError("--per-chapter needs a name and a format, such as -o book.mp3.")
    else:
        _play(arguments, request)
    return 0


def _chapter_numbers(listed: str | None, source: str | Book) -> list[int]:
    if isinstance(source, str):
        if listed is not None:
            raise InputError("--chapters goes with --text-file, and without --raw.")
        return []
    numbers: list[int] = []
    for part in ("1-" if listed is None else listed).split(","):
        if not (found := _RANGE.fullmatch(part)) or int(found[3] or found[1]) < int(found[1]):
            raise InputError(f"Cannot read the chapters {listed!r}. Write them as 1,3-5 or as 2-.")
        first, last = int(found[1]), int(found[3] or (len(source.chapters) if found[2] else 0))
        numbers += range(first, max(first, last) + 1)
    return numbers


def _print_plan(request: SpeakRequest) -> None:
    with Engine() as engine:
        planned = Running(preview, engine, request).result()
    for notice in planned.notices:
        warn(notice.text)
    for piece in planned.pieces:
        print(" ".join(piece.text.splitlines()))


def _print_chapters(book: Book, chosen: list[int]) -> None:
    """Last, so that the pieces do not push the list off the screen."""
    sys.stdout.flush()
    print(f"Chapters of {book.title}:", file=sys.stderr)
    for number, chapter in enumerate(book.chapters, 1):
        length = rough_duration(spoken_seconds(chapter.text)) if number in chosen else "left out"
        print(f"{number:4}  {chapter.title} ({length})", file=sys.stderr)


def _write(arguments: Namespace, request: FileRequest) -> None:
    with open_engine(arguments, "speak") as engine:
        running = Running(speak_to_file, engine, request)
        try:
            running.result()
        except KeyboardInterrupt:
            if running.stream.so_far().pieces:
                print("note: Stopped. The same command goes on from here.", file=sys.stderr)
            raise


def _play(arguments: Namespace, request: SpeakRequest) -> None:
    check_subtitles(arguments.subtitles)
    devices.check("output", arguments.output_device)
    with open_engine(arguments, "speak") as engine:
        running = Running(speak, engine, request)
        audio = (event for event in running if isinstance(event, Audio))
        if (first := next(audio, None)) is None:
            raise ModelError("The model made no audio for this text.")
        devices.play(
            (event.pcm for event in chain([first], audio)), first.sample_rate, arguments.output_device
        )
    if arguments.subtitles:
        write_subtitles(running.stream.so_far(), arguments.subtitles)
