"""`transcribe`: files or the microphone as text or subtitles."""

import signal
import sys
import threading
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from speech.audio import devices
from speech.audio.clip import AudioSource
from speech.audio.decode import AudioFile
from speech.cli import batch
from speech.cli.arguments import add_model_arguments, add_options, given_options, open_engine
from speech.cli.console import Running, warn
from speech.cli.desktop import Meter, add_device_arguments
from speech.engine import Stream
from speech.errors import AntiphonError, InputError
from speech.events import Event, Ready, Words
from speech.jobs.sources import GatedSource
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library.documents.transcript import Transcript
from speech.library.outputs import Output
from speech.paths import discard_abandoned_drafts
from speech.runtime.context import FRAME_SECONDS
from speech.text.subtitles import FORMATS, running_text

MICROPHONE_RATE = 16_000
HINT = "Listening. Press Ctrl-C to finish."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", type=Path, metavar="FILE", help="files or folders; by default, the microphone"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="write NAME.FORMAT for each file")
    parser.add_argument("--format", choices=FORMATS, default="txt")
    parser.add_argument("--force", action="store_true", help="with -o: redo every file, and overwrite edits")
    add_options(parser, TranscribeRequest)
    parser.add_argument("--live", action="store_true", help="play the file in as a microphone would")
    add_device_arguments(parser, "input")
    add_model_arguments(parser)


def run(arguments: Namespace) -> int:
    paths = [*map(Path, getattr(arguments, "uncounted", ())), *arguments.files]
    request = TranscribeRequest(**given_options(arguments, TranscribeRequest))
    if arguments.output:
        if arguments.live or not paths:
            raise InputError("-o takes the transcripts of files, without --live.")
        return _write_each(arguments, request, batch.outputs(paths, arguments.output, arguments.format))
    if len(paths) > 1 or any(path.is_dir() for path in paths):
        raise InputError("Several files or a folder need -o FOLDER for their transcripts.")
    file = AudioFile(paths[0], track=request.track or 0) if paths else None
    if not file:
        devices.check("input", arguments.input_device)
    live = arguments.live or not file
    rate = file.sample_rate if file else MICROPHONE_RATE
    request = replace(request, source=None if live else file, sample_rate=rate)
    meter = Meter()
    with open_engine(arguments, "transcribe") as engine:
        running = Running(transcribe, engine, request)
        events = _listening(running, file, arguments.input_device, meter) if live else running
        if live and arguments.format == "txt":
            _print_as_they_come(events, meter)
        else:
            _print_at_the_end(events, running, arguments.format)
    return 0


def _write_each(arguments: Namespace, request: TranscribeRequest, outputs: dict[Path, Path]) -> int:
    """Prints each file that it writes. One that fails is reported, and the rest go on."""
    arguments.output.mkdir(parents=True, exist_ok=True)
    for folder in {output.parent for output in outputs.values()}:
        discard_abandoned_drafts(folder)
    failed = 0
    with open_engine(arguments, "transcribe") as engine:
        model = engine.choose(request.job, request.model).name
        settings = {**request.values(), "model": model, "folder": str(engine.settings.of(model).folder or "")}
        for number, (path, target) in enumerate(outputs.items(), 1):
            print(f"[{number}/{len(outputs)}] {path}", file=sys.stderr)
            try:
                file = AudioFile(path, track=request.track or 0)
                output = Output(target, path, settings)
                if _is_kept(output, arguments.force):
                    continue
                transcript = Running(transcribe, engine, replace(request, source=file)).result()
                if not _is_kept(output, arguments.force):  # it may have been edited meanwhile
                    output.write(transcript.export(arguments.format).encode())
                    print(target, flush=True)
            except (AntiphonError, OSError) as error:
                print(f"error: {error}", file=sys.stderr)
                failed += 1
    if failed:
        raise AntiphonError(f"{failed} of {len(outputs)} files could not be transcribed.")
    return 0


def _is_kept(output: Output, force: bool) -> bool:
    """Says why."""
    if force:
        return False
    if output.up_to_date:
        print(f"note: Skipped, since {output.path} is up to date.", file=sys.stderr)
    elif output.protected:
        warn(f"{output.path} is kept, since it was edited or is not Antiphon's. --force overwrites it.")
    else:
        return False
    return True


def _print_at_the_end(events: Iterable[Event], running: Running[Transcript], format: str) -> None:
    """The words so far are printed even if the stream fails or is interrupted."""
    complete = False
    try:
        for _ in events:
            pass
        complete = True
    finally:
        if (transcript := running.stream.so_far()).words or complete:
            sys.stdout.write(transcript.export(format))


def _print_as_they_come(events: Iterable[Event], meter: Meter) -> None:
    last = None
    try:
        for event in events:
            if isinstance(event, Words) and event.final:
                meter.write(running_text(event.final, after=last))
                last = event.final[-1]
    finally:
        if last:
            meter.write("\n")


def _listening(running: Running, file: AudioFile | None, device: str | None, meter: Meter) -> Iterator[Event]:
    """The events, while the stream is fed from the microphone, or from a file by the clock."""
    with ExitStack() as listening:
        for event in running:
            if isinstance(event, Ready):
                stream = running.stream
                listening.enter_context(_interrupt_ends(stream))
                listening.enter_context(
                    playing(GatedSource(file), stream)
                    if file
                    else meter.listening(stream, MICROPHONE_RATE, device, HINT)
                )
            yield event
    for warning in file.warnings if file else ():
        warn(warning)


@contextmanager
def playing(source: AudioSource, stream: Stream) -> Iterator[None]:
    """Send each frame of the audio when a microphone would have heard its end, then end the stream."""
    stopped = threading.Event()
    frame = round(FRAME_SECONDS * source.sample_rate)

    def play() -> None:
        due = time.monotonic()
        try:
            for chunk in source:
                for start in range(0, len(chunk), frame):
                    pcm = chunk[start : start + frame]
                    due += len(pcm) / source.sample_rate
                    if stopped.wait(due - time.monotonic()):
                        return
                    stream.send(pcm)
        finally:
            stream.end()

    with ThreadPoolExecutor(1) as thread:
        played = thread.submit(play)
        try:
            yield
        finally:
            stopped.set()
        played.result()


@contextmanager
def _interrupt_ends(stream: Stream) -> Iterator[None]:
    """The first Ctrl-C lets the last words become final. A second one stops at once."""

    def end(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        stream.end()

    usual = signal.signal(signal.SIGINT, end)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
