"""Lists whose value their handler checks. Gradio would check it against choices that a restart forgets."""

from typing import Any, TypeAlias

import gradio as gr

from ui.gradio_hooks import Picker

Choices: TypeAlias = list[tuple[str, Any]]  # labels and values


class RadioList(gr.Radio):
    is_template = True

    def preprocess(self, payload: Any) -> Any:
        return payload


def picker(choices: Choices, value: Any, label: str, *, typed: bool = False) -> Picker:
    """With `typed`, the user can enter a value that is not listed."""
    return Picker(
        choices, value=value, label=label, filterable=typed, allow_custom_value=typed, interactive=True
    )
