"""The page's drop-down lists."""

from typing import Any, TypeAlias

from ui.gradio_hooks import Picker

Choices: TypeAlias = list[tuple[str, Any]]  # labels and values


def picker(choices: Choices, value: Any, label: str, *, typed: bool = False) -> Picker:
    """With `typed`, the user can enter a value that is not listed."""
    return Picker(
        choices, value=value, label=label, filterable=typed, allow_custom_value=typed, interactive=True
    )
