"""The signal that controls have been filled, for tabs that do not use `App.shown`."""

import gradio as gr
from gradio.events import Dependency

from ui.widget import script

__all__ = ["Memory", "script"]


class Memory:
    def __init__(self) -> None:
        self.filled = gr.Number(0, visible="hidden", container=False)

    def note_filled(self, event: Dependency) -> None:
        """Call it with an event that sets controls."""
        event.then(None, None, self.filled, js="() => Math.random()")
