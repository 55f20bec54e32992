"""The layout that the tabs share. Its first screen holds the pickers, the main action and the result."""

import gradio as gr


class Layout:
    """Make it inside a tab, and fill each of its parts in a `with` block."""

    def __init__(self) -> None:
        with gr.Row(elem_classes="workspace"):
            with gr.Column(scale=7):
                self.top = gr.Row(elem_classes="top-row")  # up to three pickers
                self.main = gr.Column(elem_classes="main-area")
            with gr.Column(scale=3, min_width=280, elem_classes="settings"):  # below the others on a phone
                self.side = gr.Column(min_width=0)
                self.more = gr.Accordion("More", open=False)
