"""Conversations with no model behind them, to test and time what lies between the browser and the engine.

`python -m tests.support.stand_ins ARGS` is the app with these added to its catalogue.
"""

import sys

from speech.events import Audio, Notice, Ready, Said
from speech.models.catalogue import CATALOGUE
from speech.models.spec import ModelSpec
from speech.runtime.context import CALL_FRAME, CALL_RATE

PROGRAM = ("-m", "tests.support.stand_ins")
TOO_SLOW = "This machine is too slow. Choose a lighter model."


class Echo:
    """Plays the microphone back."""

    def __init__(self, title, script=lambda options: ()):
        self.title = title
        self.script = script

    async def converse(self, context, microphone, options):
        await context.emit(Ready(self.title))
        script = iter(self.script(options))
        while len(frame := await microphone.read(CALL_FRAME)):
            await context.emit(Audio(frame, CALL_RATE))
            if event := next(script, None):
                await context.emit(event)


def _script(options):
    """One event a frame. The agent recites its persona, and the user's earlier words arrive after that."""
    yield Said("agent", options.persona, 2.0, 3.0)
    yield Said("user", "Who are", 0.5, 1.0)
    yield Said("user", " you?", 1.0, 1.5)
    yield Notice(TOO_SLOW, "too_slow")


async def load_echo(context, folder, placement):
    return Echo("Echo")


async def load_scripted(context, folder, placement):
    return Echo("Scripted", _script)


ENTRIES = {
    name: ModelSpec(name, "talk", name.title(), f"tests.support.stand_ins:load_{name}", licence="MIT")
    for name in ("echo", "scripted")
}

if __name__ == "__main__":
    from app import main

    CATALOGUE.update(ENTRIES)
    sys.exit(main())
