"""Controls whose values the browser keeps, so that they survive a reload and a restart of the app."""

import json
from typing import Any

import gradio as gr
from gradio.events import Dependency

from speech.server.page.tickets import PREFIX


def script(name: str) -> str:
    """A module in `assets/js`, as an expression for an event's async `js`."""
    return f'(await import(window.gradio_config.root.replace(/\\/$/, "") + "{PREFIX}/js/{name}.js"))'


_SCRIPT = script("memory")


class Memory:
    """It all runs in the browser, so no late answer of the server overwrites what the user has typed."""

    def __init__(self) -> None:
        self._controls: dict[str, Any] = {}
        # Changes after the page has filled controls. Those in a closed tab fire no event of their own.
        self.filled = gr.Number(0, visible="hidden", container=False)

    def add(self, key: str, control: Any) -> None:
        self._controls[key] = control

    def note_filled(self, event: Dependency) -> None:
        """Call it with an event that sets controls."""
        event.then(None, None, self.filled, js="() => Math.random()")

    def connect(self, blocks: gr.Blocks) -> None:
        """Call it once all tabs are built."""
        controls = list(self._controls.values())
        defaults = json.dumps({key: control.value for key, control in self._controls.items()})
        self.note_filled(blocks.load(None, None, controls, js=f"async () => {_SCRIPT}.restore({defaults})"))
        changes = [control.change for control in (self.filled, *controls)]
        gr.on(changes, None, controls, js=f"async (...values) => {_SCRIPT}.save(values)")
