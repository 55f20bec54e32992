"""A history entry's player and download links. They ask the server each time, so they go when it does."""

from html import escape

import gradio as gr

from speech.library.entry import HistoryEntry
from speech.server.page.history import export_url


def html_area(value: str = "") -> gr.HTML:
    return gr.HTML(value, apply_default_css=False, elem_classes="bare")


def audio_player(url: str, label: str) -> str:
    """The browser's own, which streams the file. Drawing a waveform would decode hours at once."""
    attributes = f'aria-label="{escape(label)}" src="{escape(url)}"'
    return f'<audio class="player" controls preload="metadata" {attributes}></audio>'


def player(entry: HistoryEntry, label: str) -> str:
    return audio_player(export_url(entry.id, "wav"), label) if entry.seconds else ""


def downloads(entry: HistoryEntry) -> str:
    links = (
        f'<a href="{export_url(entry.id, format)}" download>{format.upper()}</a>' for format in entry.formats
    )
    return f'<nav class="downloads" aria-label="Downloads">{"".join(links)}</nav>'
