"""`minutes`: a recording or a transcript as a meeting's minutes."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from speech.audio.decode import AudioFile
from speech.cli.arguments import add_chat_arguments, add_model_arguments, open_engine
from speech.cli.console import Running
from speech.errors import InputError
from speech.jobs.minutes import MinutesRequest, make_minutes
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library.documents.minutes import FORMATS
from speech.library.documents.transcript import Transcript
from speech.outputs import check_output
from speech.paths import atomic_path
from speech.text import transcript_files


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="a recording, or a transcript as JSON, SRT or VTT"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="a .md, .docx or .json file; by default Markdown is printed",
    )
    add_chat_arguments(parser)
    add_model_arguments(parser)


def run(arguments: Namespace) -> int:
    path, output = arguments.file, arguments.output
    format = output.suffix[1:].lower() if output else "md"
    if format not in FORMATS:
        raise InputError(f"Minutes are written as .md, .docx or .json, not as {output.name!r}.")
    if output:
        check_output(output, [path])
    is_text = path.suffix.lower() in transcript_files.SUFFIXES
    source = Transcript(tuple(transcript_files.read_words(path)), None) if is_text else AudioFile(path)
    with open_engine(arguments, "transcribe") as engine:
        if isinstance(source, AudioFile):
            source = Running(transcribe, engine, TranscribeRequest(source=source, speakers=True)).result()
        minutes = Running(make_minutes, engine, MinutesRequest.of_file(path, source, None)).result()
    if output:
        with atomic_path(output) as draft:
            draft.write_bytes(minutes.export(format))
    else:
        sys.stdout.write(minutes.export(format).decode())
    return 0
