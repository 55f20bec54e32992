"""`talk`: a conversation, with a recording or through the microphone and speakers."""

import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from speech.audio import devices
from speech.audio.decode import AudioFile
from speech.audio.encode import AudioWriter
from speech.cli.common import Asking, add_chat_arguments, add_model_arguments, open_engine
from speech.cli.desktop import Meter, add_device_arguments
from speech.cli.voices import voice_argument
from speech.engine import Engine
from speech.events import Audio, Event, Ready, Said
from speech.models.options import DEFAULT_PERSONA, Sampling, TalkOptions
from speech.paths import atomic_path
from speech.runtime.context import CALL_RATE
from speech.text.turns import Turn, Turns

SETTLED_SECONDS = 4  # after which a turn gets no more words, though the user's come late


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--input", type=Path, metavar="FILE", help="your side, instead of the microphone")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the agent's side, on your timeline"
    )
    parser.add_argument("--voice", help="a preset, a saved voice or an audio file")
    parser.add_argument("--persona", default=DEFAULT_PERSONA, metavar="TEXT", help="who the agent is")
    parser.add_argument(
        "--greedy", action="store_true", help="no sampling, no restoring, a voice file as it is"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="for PersonaPlex's sampling")
    parser.add_argument("--no-restore", action="store_true", help="let PersonaPlex's prompt leave its window")
    parser.add_argument(
        "--transcriber", default="whisper", metavar="NAME", help="writes your side, or `none`"
    )
    parser.add_argument("--synthesizer", default="piper", metavar="NAME", help="the cascade's speech model")
    parser.add_argument("--headphones", action="store_true", help="the microphone cannot hear the agent")
    add_device_arguments(parser, "input", "output")
    add_model_arguments(parser)
    add_chat_arguments(parser)


def run(arguments: Namespace) -> int:
    source = AudioFile(arguments.input) if arguments.input else None
    options = _options(arguments)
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
        call: Iterable[Event]
        if source:
            call = Asking(lambda consent: engine.talk(options, source=source, consent=consent))
        else:
            call = _through_devices(engine, options, arguments, meter, stack)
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


def _options(arguments: Namespace) -> TalkOptions:
    options = TalkOptions(
        persona=arguments.persona,
        voice=voice_argument(arguments.voice, raw=arguments.greedy) if arguments.voice else None,
        seed=arguments.seed,
        restore_prompt=not (arguments.greedy or arguments.no_restore),
        transcriber=None if arguments.transcriber == "none" else arguments.transcriber,
        synthesizer=arguments.synthesizer,
        interruptible=arguments.headphones or arguments.input is not None,
    )
    greedy = Sampling(temperature=0, top_k=1)
    return replace(options, text_sampling=greedy, audio_sampling=greedy) if arguments.greedy else options


def _through_devices(
    engine: Engine, options: TalkOptions, arguments: Namespace, meter: Meter, stack: ExitStack
) -> Iterator[Event]:
    if not options.interruptible and "interruptible" not in engine.default("talk").controls:
        print(
            "warning: There is no echo cancellation here: wear headphones, and add --headphones.",
            file=sys.stderr,
        )
    play = stack.enter_context(devices.speaker(CALL_RATE, arguments.output_device))
    call = Asking(lambda consent: engine.talk(options, consent=consent))
    for event in call:
        if isinstance(event, Ready):
            hint = f"Talking with {event.model}. Press Ctrl-C to hang up."
            stack.enter_context(meter.listening(call.stream, CALL_RATE, arguments.input_device, hint))
        elif isinstance(event, Audio):
            play(event.pcm)
        yield event


def _print(turns: list[Turn], meter: Meter) -> None:
    for turn in turns:
        meter.write(f"{turn}\n")
