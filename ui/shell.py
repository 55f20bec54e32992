"""The page's header. Its events let scripts select a tab, and read and fill its controls, in the browser.

`assets/js/tabs.js` and `form.js` are the other end.
"""

import json
from collections.abc import Iterable
from typing import Any

import gradio as gr
from gradio.components import Component

from assets import ASSETS
from ui.gradio_hooks import RETRY_EVENTS
from ui.widget import Trigger, loading, named_event, script


class Shell:
    def __init__(self, tabs: Iterable[str], *, login: bool) -> None:
        markup = (ASSETS / "panels" / "header.html").read_text(encoding="utf-8")
        panels = sorted({file.stem for file in (ASSETS / "panels").glob("*.html")} - {"header"})
        on_load = RETRY_EVENTS + loading("page", login=login, panels=panels)
        self._header = gr.HTML(markup, js_on_load=on_load, apply_default_css=False)
        self._controls: dict[str, dict[str, Any]] = {title: {} for title in tabs}
        self._remembered: set[Component] = set()

    def share(self, tab: str, name: str, control: Component, *, remembered: bool) -> None:
        self._controls[tab][name] = control
        if remembered:
            self._remembered.add(control)

    def event(self, tab: str, name: str) -> Trigger:
        return named_event(self._header, f"{tab.lower()}_{name}")

    def connect(self, blocks: gr.Blocks, tabs: gr.Tabs) -> None:
        """Call it once all tabs are built."""
        for tab, named in self._controls.items():
            controls, form = [*named.values()], f'{script("form")}.form("{tab.lower()}")'
            described = json.dumps([self._describe(name, control) for name, control in named.items()])
            fill = f"async () => {form}.takeChanges({described}, {json.dumps(gr.skip())})"
            filling = gr.on([blocks.load, self.event(tab, "fill")], None, None, controls, js=fill)
            filling.then(None, controls, js=f"async (...values) => {form}.filled(values)")
            changes = [self.event(tab, "read"), *(each.change for each in controls)]
            gr.on(changes, None, controls, js=f"async (...values) => {form}.changed(values)")
            self.event(tab, "show")(None, None, tabs, js=f"() => ({json.dumps(gr.update(selected=tab))})")

    def _describe(self, name: str, control: Any) -> dict[str, Any]:
        return {
            "name": name,
            "label": control.label,
            "standard": control.value,
            "remembered": control in self._remembered,
            "draft": isinstance(control, gr.Textbox) and control.lines > 1,
            "number": "number" in (control.elem_classes or ()),
            "whole": isinstance(control, gr.Slider) and control.precision == 0,
        }
