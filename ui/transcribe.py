"""The Transcribe tab: the microphone or a file."""

from pathlib import Path
from typing import Any

import gradio as gr

from speech.audio.decode import AudioFile
from speech.library.visitors import Visitor
from speech.models.options import TranscribeOptions
from speech.server.page.transcription import Transcription
from speech.text.language import CODES
from ui.context import App
from ui.live import Live

DETECT = "Detect"
DELAYS_MS = (*range(80, 1201, 80), 2400)
DEFAULT_DELAY_MS = 480


def build(app: App) -> None:
    with gr.Row(elem_classes="workspace"):
        with gr.Column(scale=3):
            panel = Live("transcribe")
        with gr.Column(scale=2, elem_classes="settings"):
            model = app.model_picker("transcribe")
            language = gr.Dropdown(
                [DETECT, *CODES.items()],
                label="Language",
                info="For another language, type its code.",
                allow_custom_value=True,
            )
            delay = gr.Dropdown(
                [(f"{delay} ms", delay) for delay in DELAYS_MS],
                value=DEFAULT_DELAY_MS,
                label="Delay",
                info="A longer one is more accurate.",
                filterable=False,
                visible=False,
            )
            file = gr.File(label="Audio or video file", height=170)
            again = gr.Button("Transcribe the file again", visible=False)

    def show_controls(name: str | None) -> list[Any]:
        offered = app.entry("transcribe", name).controls
        return [gr.update(visible=field in offered) for field in ("language", "delay_ms")]

    def prepare(
        visitor: Visitor, name: str | None, code: str | None, delay_ms: int, path: str | None = None
    ) -> Transcription:
        entry = app.entry("transcribe", name)
        values: dict[str, Any] = {"language": None if code == DETECT else code or None, "delay_ms": delay_ms}
        chosen = {field: value for field, value in values.items() if field in entry.controls}
        source = AudioFile(path) if path else None
        settings = {"model": entry.title, "source": Path(path).name if path else "Microphone", **chosen}
        options = TranscribeOptions(**chosen)
        return Transcription(app.engine, entry.name, options, source, visitor.history, settings)

    model.change(show_controls, model, [language, delay], show_progress="hidden")
    file.change(lambda path: gr.Button(visible=bool(path)), file, again, show_progress="hidden")
    panel.serve(app, [panel.submit], prepare, [model, language, delay])
    panel.serve(app, [file.upload, again.click], prepare, [model, language, delay, file])
