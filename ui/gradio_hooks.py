"""All that relies on Gradio's internals. tests/ui/test_gradio_hooks.py checks each against a new version."""

from typing import Any

import gradio as gr

from speech.server import websocket_protocol
from speech.server.guard import KeyedCors

# After one request that cannot reach the app, Gradio ignores every event and then reloads the page. With this
# script its events wait for the app instead.
RETRY_EVENTS = """
const plainFetch = window.fetch;
window.fetch = async (url, options) => {
    while (String(url).includes("/gradio_api/run/")) {
        const response = await plainFetch(url, options).catch(() => null);
        if (response) return response;
        await new Promise((resolve) => setTimeout(resolve, 1000));
    }
    return plainFetch(url, options);
};
"""


class Picker(gr.Dropdown):
    """Its handler checks its value. Gradio would check it against choices that a restart forgets."""

    is_template = True  # drawn as its base class is

    def preprocess(self, payload: Any) -> Any:
        return payload

    def postprocess(self, value: Any) -> Any:
        return value


class RadioList(gr.Radio):
    """As `Picker`."""

    is_template = True

    def preprocess(self, payload: Any) -> Any:
        return payload


def adjust_server(blocks: gr.Blocks) -> None:
    """What `launch` has no argument for. tests/server/api/test_access.py checks both."""
    websocket_protocol.configure(blocks.server.config)
    # Gradio's own middleware lies outside ours, and would answer the API's preflights.
    app = blocks.server_app
    app.middleware_stack = KeyedCors(app.middleware_stack or app.build_middleware_stack())
