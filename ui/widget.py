"""A part of the page that a script of ours draws."""

import json
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any, TypeAlias

import gradio as gr
from gradio.components import Component
from gradio.events import EventListener

from assets import ASSETS
from speech.library.documents import Kind
from speech.server.page.routes import PREFIX

Trigger: TypeAlias = Callable[..., Any]  # an event, such as `button.click`


def script(name: str) -> str:
    """A module in `assets/js`, as an expression for async JavaScript. The address holds behind a proxy."""
    return f'(await import(new URL(".{PREFIX}/js/{name}.js", location.href)))'


def loading(name: str, **constants: Any) -> str:
    """A `js_on_load` that calls `mount` of a script in `assets/js`.

    The `constants` are not props, which an update takes from a component in a closed tab.
    """
    arguments = f"{{ element, props, trigger, watch, upload, ...{json.dumps(constants)} }}"
    return f"(async () => {script(name)}.mount({arguments}))();"


def named_event(component: Component, name: str) -> Trigger:
    """An event that the component's script triggers. Unlike `gr.HTML`'s own, it can be given to `gr.on`."""
    return MethodType(EventListener(name).listener, component)


class Widget(gr.HTML):
    """`panel` names its markup in `assets/panels` and its script in `assets/js`. Its value is JSON.

    Each of its `events` becomes an attribute. Open in History hands it the entries of the kind `opens`.
    """

    def __init__(
        self,
        panel: str,
        constants: dict[str, Any] | None = None,
        events: Iterable[str] = (),
        opens: Kind | None = None,
        **settings: Any,
    ) -> None:
        self.panel, self.constants, self.opens = panel, None, opens  # Gradio reads each argument back
        markup = (ASSETS / "panels" / f"{panel}.html").read_text(encoding="utf-8")
        on_load = loading(panel, panel=panel, opens=opens, markup=markup, **constants or {})
        super().__init__(
            **{"html_template": "", "js_on_load": on_load, "apply_default_css": False, **settings}
        )
        for name in events:
            setattr(self, name, named_event(self, name))

    def call(self, trigger: Trigger, method: str, *arguments: Any) -> None:
        """On this event, the browser calls a method of the script."""
        component = f'(await {script("tabs")}.mounted("{self.panel}"))'
        trigger(None, js=f"async () => void {component}.{method}(...{json.dumps(arguments)})")

    def postprocess(self, value: Any) -> Any:
        return value

    def api_info(self) -> dict[str, Any]:
        return {"type": "object"}
