"""`transcribe`: a file or the microphone as text or subtitles."""

import signal
import sys
import threading
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from speech.audio import devices
from speech.audio.clip import AudioSource
from speech.audio.decode import AudioFile
from speech.cli.common import Asking, add_model_arguments, open_engine
from speech.cli.desktop import Meter, add_device_arguments
from speech.engine import Engine, Stream
from speech.events import Ready, Word, Words
from speech.models.options import TranscribeOptions
from speech.runtime.context import FRAME_SECONDS
from speech.text.subtitles import FORMATS, running_text, write_transcript

MICROPHONE_RATE = 16_000
HINT = "Listening. Press Ctrl-C to finish."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="by default, the microphone")
    parser.add_argument("--format", choices=FORMATS, default="txt")
    parser.add_argument("--language", metavar="CODE", help="such as en or de; by default it is detected")
    parser.add_argument("--delay", type=int, metavar="MS", help="how far Voxtral listens ahead")
    parser.add_argument("--live", action="store_true", help="play the file in as a microphone would")
    add_device_arguments(parser, "input")
    add_model_arguments(parser)


def run(arguments: Namespace) -> int:
    options = TranscribeOptions(language=arguments.language, delay_ms=arguments.delay)
    file = AudioFile(arguments.file) if arguments.file else None
    if not file:
        devices.check("input", arguments.input_device)
    meter = Meter()
    with open_engine(arguments, "transcribe") as engine:
        _warn_of_ignored_flags(engine, options)
        if file and not arguments.live:
            _print_at_the_end(_recorded(engine, options, file), arguments.format)
        elif arguments.format == "txt":
            _print_as_they_come(_live(engine, options, file, arguments.input_device, meter), meter)
        else:
            _print_at_the_end(_live(engine, options, file, arguments.input_device, meter), arguments.format)
    return 0


def _warn_of_ignored_flags(engine: Engine, options: TranscribeOptions) -> None:
    model = engine.default("transcribe")
    for flag, option in (("--language", "language"), ("--delay", "delay_ms")):
        if getattr(options, option) is not None and option not in model.controls:
            print(f"warning: {flag} has no effect on {model.title}.", file=sys.stderr)


def _print_at_the_end(updates: Iterator[Words], format: str) -> None:
    """The words so far are printed even if the stream fails or is interrupted."""
    words: list[Word] = []
    language = None
    complete = False
    try:
        for update in updates:
            words += update.final
            language = update.language or language
        complete = True
    finally:
        if words or complete:
            sys.stdout.write(write_transcript(words, format, language))


def _print_as_they_come(updates: Iterator[Words], meter: Meter) -> None:
    last = None
    try:
        for update in updates:
            if update.final:
                meter.write(running_text(update.final, after=last))
                last = update.final[-1]
    finally:
        if last:
            meter.write("\n")


def _recorded(engine: Engine, options: TranscribeOptions, file: AudioFile) -> Iterator[Words]:
    for event in Asking(lambda consent: engine.transcribe(options, source=file, consent=consent)):
        if isinstance(event, Words):
            yield event


def _live(
    engine: Engine, options: TranscribeOptions, file: AudioFile | None, device: str | None, meter: Meter
) -> Iterator[Words]:
    sample_rate = file.sample_rate if file else MICROPHONE_RATE
    captions = Asking(lambda consent: engine.transcribe(options, sample_rate=sample_rate, consent=consent))
    with ExitStack() as listening:
        for event in captions:
            if isinstance(event, Ready):
                stream = captions.stream
                listening.enter_context(_interrupt_ends(stream))
                listening.enter_context(
                    playing(file, stream) if file else meter.listening(stream, sample_rate, device, HINT)
                )
            elif isinstance(event, Words):
                yield event
    for warning in file.warnings if file else ():
        print(f"warning: {warning}", file=sys.stderr)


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
