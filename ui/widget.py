"""A part of the page that a script of ours draws."""

import json
from typing import Any

import gradio as gr

from assets import ASSETS
from speech.server.page.tickets import PREFIX


def loading(script: str, **constants: Any) -> str:
    """A `js_on_load` that calls `mount` of a script in `assets/js`.

    The `constants` are not props, which an update takes from a component in a closed tab.
    """
    return f"""
    import(window.gradio_config.root.replace(/\\/$/, "") + "{PREFIX}/js/{script}.js")
        .then((script) => script.mount({{ element, props, trigger, watch, ...{json.dumps(constants)} }}));
    """


class Widget(gr.HTML):
    """`panel` names its markup in `assets/panels` and its script in `assets/js`. Its value is JSON."""

    def __init__(self, panel: str, constants: dict[str, Any] | None = None, **settings: Any) -> None:
        # Gradio reads each argument back for the config, and would take a missing one for an event.
        self.panel, self.constants = panel, None
        markup = (ASSETS / "panels" / f"{panel}.html").read_text(encoding="utf-8")
        script = loading(panel, panel=panel, markup=markup, **constants or {})
        super().__init__(
            **{"html_template": "", "js_on_load": script, "apply_default_css": False, **settings}
        )

    def postprocess(self, value: Any) -> Any:
        return value

    def api_info(self) -> dict[str, Any]:
        return {"type": "object"}
