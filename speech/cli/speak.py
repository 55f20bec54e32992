"""`speak`: a text or a book, to the speakers or to a file."""

import re
import sys
import textwrap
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
from speech.jobs.audiobook import FileRequest, check_subtitles, input_files, speak_to_file, write_subtitles
from speech.jobs.speak import SpeakRequest, preview, speak
from speech.library.pronunciations import parse_pronunciations
from speech.models import catalogue
from speech.text.books import Book, read_book, read_pasted
from speech.text.files import decode, read_bytes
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
        "--include",
        metavar="LIST",
        help="parts of the file that are left out by default: their numbers or kinds from --dry-run, or all",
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
    text = _text(arguments, raw=bool(options.get("raw")))
    request = SpeakRequest(
        text=text, say=parse_pronunciations(arguments.say), **given_voice(arguments), **options
    )
    if arguments.dry_run:
        _print_plan(replace(request, model=arguments.model or _light_model(request), live=False))
        book = read_pasted(text) if isinstance(text, str) and not request.raw else request.book
        if len(book.parts) > 1 or arguments.chapters:
            _print_parts(book)
    elif arguments.output:
        files = arguments.output, arguments.per_chapter, arguments.subtitles, arguments.text_file
        _write(arguments, FileRequest(request, *files))
    elif arguments.per_chapter:
        raise InputError("--per-chapter needs a name and a format, such as -o book.mp3.")
    else:
        _play(arguments, request)
    return 0


def _text(arguments: Namespace, raw: bool) -> str | Book:
    path, chapters, include = arguments.text_file, arguments.chapters, _included(arguments.include)
    if (chapters is not None and (raw or not path)) or (include and raw):
        raise InputError("--chapters goes with --text-file. Neither it nor --include goes with --raw.")
    if not path:
        return read_pasted(arguments.text).only(include=include) if include else arguments.text
    if raw:
        text, notice = decode(read_bytes(path), path.name)
        if notice:
            warn(notice)
        return text
    book = read_book(path)
    return book.only(_chapter_numbers(chapters, book), include)


def _light_model(request: SpeakRequest) -> str:
    """For a dry run, as finding the default model takes torch."""
    spec = catalogue.model_of_preset(request.voice, "speak") if isinstance(request.voice, str) else None
    return spec.name if spec else "piper"


def _included(listed: str | None) -> list[int | str]:
    return [int(word) if word.isdecimal() else word for word in re.findall(r"[^,\s]{1,40}", listed or "")]


def _chapter_numbers(listed: str | None, source: Book) -> list[int]:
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


def _print_parts(book: Book) -> None:
    """Last, so that the pieces do not push the lists off the screen."""
    sys.stdout.flush()
    if book.title:  # a typed text has none, and no chapters
        print(f"Chapters of {book.title}:", file=sys.stderr)
    for number, chapter in enumerate(book.chapters if book.title else (), 1):
        length = rough_duration(spoken_seconds(chapter.text)) if chapter.spoken else "left out"
        print(f"{number:4}  {chapter.title} ({length})", file=sys.stderr)
    if book.left_out:
        print("In no chapter. --include speaks them, by their number or kind:", file=sys.stderr)
    for number, part in enumerate(book.left_out, 1):
        place = f"after chapter {part.position}" if part.position else "at the start"
        facts = [part.kind, place, rough_duration(spoken_seconds(part.text)), *["included"] * part.spoken]
        opening = textwrap.shorten(part.text[:400], 60, placeholder="…")
        print(f"{number:4}  {part.title} ({', '.join(facts)}): {opening}", file=sys.stderr)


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
    check_subtitles(arguments.subtitles, input_files(request, arguments.text_file))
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
