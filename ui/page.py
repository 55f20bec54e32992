"""The page: its header and its tabs."""

from collections.abc import Callable

import gradio as gr

from speech.engine import Engine
from ui import speak, talk, transcribe, voices
from ui.context import App
from ui.shell import Shell
from ui.spaces import adapt_to_zero_gpu, warn_of_a_dropped_cookie
from ui.widget import Widget

TABS: dict[str, Callable[[App], object]] = {
    "Talk": talk.build,
    "Speak": speak.build,
    "Transcribe": transcribe.build,
    "Voices": voices.build,
    "History": lambda app: Widget("history"),
    "Models": lambda app: Widget("models", {"owner": not app.public}),
}


def build(engine: Engine, *, public: bool, login: bool = False) -> gr.Blocks:
    copies_kept_seconds = 30 * 60 if public else 24 * 3600  # Gradio's copies of uploads and results
    blocks = gr.Blocks(title="Antiphon", analytics_enabled=False, delete_cache=(300, copies_kept_seconds))
    with blocks:
        shell = Shell(TABS, login=login)
        adapt_to_zero_gpu()
        app = App(engine, shell, public=public)
        if public:
            warn_of_a_dropped_cookie(app, blocks)
        with gr.Tabs() as tabs:
            for title, build_tab in TABS.items():
                with gr.Tab(title, id=title, elem_id=f"tab-{title.lower()}") as app.tab:
                    build_tab(app)
        shell.connect(blocks, tabs)
        # With a listener for this, an open page holds a connection, which keeps its visitor present.
        blocks.unload(lambda: None)
    return blocks
