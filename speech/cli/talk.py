"""`talk`: a conversation, with a recording or through the microphone and speakers."""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from speech.audio import devices
from speech.audio.decode import AudioFile
from speech.audio.encode import AudioWriter
from speech.cli.arguments import (
    add_chat_arguments,
    add_model_arguments,
    add_options,
    add_voice_argument,
    given_options,
    given_voice,
    open_engine,
)
from speech.cli.console import Running, warn
from speech.cli.desktop import Meter, add_device_arguments
from speech.cli.personas import add_notes_argument
from speech.engine import Engine
from speech.events import Audio, Event, Ready, Said
from speech.jobs.talk import TalkRequest, talk
from speech.library.visitors import owner
from speech.library.voices_format import one_line
from speech.outputs import check_output
from speech.paths import atomic_path
from speech.runtime.context import CALL_RATE
from speech.text.turns import Turn, Turns

SETTLED_SECONDS = 4  # after which a turn gets no more words, though the user's come late


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--input", type=Path, metavar="FILE", help="your side, instead of the microphone")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the agent's side, on your timeline"
    )
    add_voice_argument(parser)
    add_notes_argument(parser)
    add_options(parser, TalkRequest, but={"interruptible"})  # --headphones decides that
    parser.add_argument("--headphones", action="store_true", help="the microphone cannot hear the agent")
    add_device_arguments(parser, "input", "output")
    add_model_arguments(parser, window=True)
    add_chat_arguments(parser)


def run(arguments: Namespace) -> int:
    source = AudioFile(arguments.input) if arguments.input else None
    given = given_voice(arguments) | given_options(arguments, TalkRequest)
    if arguments.output:
        files = (arguments.input, arguments.voice and Path(arguments.voice).expanduser(), *arguments.notes)
        check_output(arguments.output, filter(None, files))
    request = TalkRequest.of(owner(), source=source, model=arguments.model, notes=arguments.notes, **given)
    arguments.model = request.model  # a persona may name one
    if not source:
        devices.check("input", arguments.input_device)
        devices.check("output", arguments.output_device)
    turns, meter = Turns(), Meter()
    with open_engine(arguments, "talk") as engine, ExitStack() as stack:
        writer = None
        if arguments.output:
            draft = stack.enter_context(atomic_path(arguments.output))
            writer = stack.enter_context(AudioWriter(draft, CALL_RATE, synthetic=True))
        if not source:
            stack.enter_context(suppress(KeyboardInterrupt))  # that is how one hangs up
        stack.callback(lambda: _print(turns.take(math.inf), meter))
        call = (
            Running(talk, engine, request)
            if source
            else _through_devices(engine, request, arguments, meter, stack)
        )
        seconds = 0.0
        for event in call:
            if isinstance(event, Said):
                turns.add(event)
            elif isinstance(event, Audio):
                seconds += len(event.pcm) / CALL_RATE
                if writer:
                    writer.write(event.pcm)
                if not source:
                    _print(turns.take(seconds - SETTLED_SECONDS), meter)
    return 0


def _through_devices(
    engine: Engine, request: TalkRequest, arguments: Namespace, meter: Meter, stack: ExitStack
) -> Iterator[Event]:
    if "interruptible" in engine.default("talk").options:
        request = replace(request, interruptible=arguments.headphones)
    elif not arguments.headphones:
        warn("There is no echo cancellation here: wear headphones, and add --headphones.")
    play = stack.enter_context(devices.speaker(CALL_RATE, arguments.output_device))
    call = Running(talk, engine, request)
    for event in call:
        if isinstance(event, Ready):
            hint = f"Talking with {event.model}. Press Ctrl-C to hang up."
            stack.enter_context(meter.listening(call.stream, CALL_RATE, arguments.input_device, hint))
        elif isinstance(event, Audio):
            play(event.pcm)
        yield event


def _print(turns: list[Turn], meter: Meter) -> None:
    for turn in turns:
        sources = (f"  from {s.note}: {one_line(f'{s.heading} {s.text}')}\n" for s in turn.sources)
        meter.write("".join([f"{turn}\n", *sources]))
