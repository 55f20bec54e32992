"""The Transcribe tab: the microphone or a file."""

from functools import partial
from pathlib import Path

import gradio as gr

from speech.audio.decode import AudioFile
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library.documents.transcript import Transcript
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.server.page.session import LineView, Session
from speech.text.language import CODES
from ui.context import App, Updates, Values
from ui.form import Form
from ui.live import Live

DELAYS_MS = (*range(80, 1201, 80), 2400)
DEFAULT_DELAY_MS = 480


def build(app: App) -> None:
    with gr.Row(elem_classes="workspace"):
        with gr.Column(scale=3):
            panel = Live("transcribe")
        with gr.Column(scale=2, elem_classes="settings"):
            form = Form(app, TranscribeRequest)
            language = gr.Dropdown(
                [("Detect", ""), *CODES.items()],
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
            )
            form.add("language", language)
            form.add("delay_ms", delay)
            form.add_the_rest()
            file = gr.File(label="Audio or video file", height=170)
            again = gr.Button("Transcribe the file again", visible=False)

    def prepare(visitor: Visitor, values: Values) -> Session:
        path = values.get(file)
        source, name = (AudioFile(path), Path(path).name) if path else (None, "")
        options = form.fields(values)  # the panel gives them back to go on after a dropped connection
        start = partial(transcribe, app.engine, TranscribeRequest(source=source, file_name=name, **options))
        return Session(start, visitor, LineView(), listens=not path, details={"options": options})

    def reopen(entry: HistoryEntry) -> Updates:
        return {panel: panel.showing(entry, [LineView().whole(entry.document(Transcript))])}

    file.change(lambda path: gr.Button(visible=bool(path)), file, again, show_progress="hidden")
    form.reopens("transcript", reopen, [panel])
    panel.listen(app, prepare, form.inputs, "captions")
    panel.serve(app, [file.upload, again.click], prepare, {*form.inputs, file}, "transcribe")
