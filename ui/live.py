"""The live-audio component: a panel in the browser, joined to a session by its own socket."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr
from gradio.components import Component

from assets import ASSETS
from speech.errors import AntiphonError
from speech.library.visitors import Visitor
from speech.server.page.session import Message, Session, error_message
from speech.server.page.tickets import PREFIX
from ui.context import App
from ui.form import Values

_MOUNT = f"""
const base = window.gradio_config.root.replace(/\\/$/, "") + "{PREFIX}";
import(`${{base}}/js/${{props.panel}}.js`).then((panel) =>
    panel.mount({{ base, element, props, trigger, watch }}));
"""


class Live(gr.HTML):
    """`panel` names its markup in `assets/panels` and its script in `assets/js`.

    It fires `submit` to ask for a session, and `stop`, with the session's result, when one has ended.
    """

    def __init__(self, panel: str, **settings: Any) -> None:
        markup = (ASSETS / "panels" / f"{panel}.html").read_text(encoding="utf-8")
        own = {"html_template": "", "js_on_load": _MOUNT, "apply_default_css": False, "markup": markup}
        super().__init__(**{**own, **settings}, panel=panel)

    def serve(
        self,
        app: App,
        triggers: Sequence[Callable[..., Any]],
        prepare: Callable[[Visitor, Values], Session],
        inputs: set[Component],
    ) -> None:
        """On any trigger, run the session that `prepare(visitor, values of the inputs)` gives."""

        def offer(request: gr.Request, values: Values) -> Message:
            try:
                session = prepare(app.visitor(request), values)
            except AntiphonError as error:
                # The browser hears of a value only if it differs from the last.
                return {"error": error_message(error), "nonce": secrets.token_hex(4)}
            return {"ticket": app.sessions.offer(session), "listens": session.listens}

        gr.on(list(triggers), offer, inputs, self, show_progress="hidden", trigger_mode="always_last")

    def postprocess(self, value: Any) -> Any:
        return value

    def api_info(self) -> dict[str, Any]:
        return {"type": "object"}
