"""What the page does differently on a Space: in its frame, and on ZeroGPU."""

import gradio as gr

from speech.engine.hardware import on_zero_gpu
from speech.library.visitors import Visitor
from ui.context import App, Updates, Values

_NOTE = (
    "This Space runs on ZeroGPU, which cannot keep a model on a GPU between requests, so it uses the "
    "light models on the CPU. The large ones need a dedicated GPU."
)
_NO_COOKIE = (
    "Your browser does not keep this app's cookie here, so your voices and history will not be found again. "
    '<a href="." target="_blank">Open the app in its own tab</a>, or allow its cookies.'
)


def warn_of_a_dropped_cookie(app: App, blocks: gr.Blocks) -> None:
    """The page came with a cookie, so a request from it that has none shows that the browser dropped it."""
    note = gr.HTML(apply_default_css=False, elem_classes="bare", visible=False)

    def check(visitor: Visitor, values: Values) -> Updates:
        dropped = visitor.identity is not None and not visitor.identity.cookie
        return {note: gr.HTML(f'<p class="card" role="note">{_NO_COOKIE}</p>', visible=dropped)}

    app.on([blocks.load], check, outputs=[note])


def adapt_to_zero_gpu() -> None:
    """ZeroGPU lends a GPU only to single calls in another process."""
    if on_zero_gpu():
        import spaces  # installed on every Space

        spaces.GPU(_no_work)  # ZeroGPU stops an app that has declared no GPU function
        gr.HTML(f'<p class="card" role="note">{_NOTE}</p>', apply_default_css=False, elem_classes="bare")


def _no_work() -> None:
    """Is never called."""
