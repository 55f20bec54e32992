"""The Voices tab's first half: a recording becomes a draft, which the user checks before it is saved."""

import base64
import html
import io
from collections.abc import Iterable, Iterator
from typing import Any

import gradio as gr
import soundfile

from speech.audio.clip import AudioSource, Clip
from speech.audio.decode import AudioFile
from speech.audio.pcm import from_int16
from speech.errors import AntiphonError, InputError
from speech.events import Audio, Notice, Progress
from speech.jobs import examples
from speech.jobs.enrol import EnrolRequest, VoiceSample, audition, enrol
from speech.jobs.request import Caller
from speech.library.reference import MAX_SECONDS, MIN_SPEECH_SECONDS
from speech.server.page.history import wav_bytes
from ui.context import App, Updates
from ui.entry import audio_player, html_area
from ui.widget import Widget


class NewVoice:
    def __init__(self, app: App) -> None:
        self._app = app
        heading(
            "New voice",
            f"{MIN_SPEECH_SECONDS} to {MAX_SECONDS} s of one person in a quiet room; 10 to 20 s is best. "
            "The large models clone it. Piper gives an approximate voice match.",
        )
        recorder = Widget("record", {"maxSeconds": 2 * MAX_SECONDS})
        upload = gr.UploadButton("Upload audio or video")
        self._example = gr.Button("No clip at hand? Try an example", size="md")
        self._notes = notes_area()
        self._clip = gr.JSON(visible=False)  # the browser holds it, so that it outlasts a restart
        with gr.Column(visible=False) as self._draft:
            self._preview = html_area()
            self._name = gr.Textbox(label="Name", max_lines=1)
            self._transcript = gr.Textbox(label="What is said", info="Correct any mistake.", lines=2)
            self._accepted = acceptance(self._transcript)
            self._agreed = gr.Checkbox(label="This is my voice, or the speaker agreed to its use")
            self.save = gr.Button("Save voice", variant="primary")
        self.inputs: list[Any] = [self._clip, self._name, self._transcript, self._accepted, self._agreed]
        self.outputs = [*self.inputs, self._notes, self._draft, self._preview, self.save]
        # One event for all ways in, so that the latest clip is always the last to be shown.
        gr.on(
            [recorder.stop, upload.upload, self._example.click],
            self._prepare,
            upload,
            self.outputs,
            show_progress="hidden",
            trigger_mode="always_last",
        )
        recorder.clear(None, None, upload, js="() => null")  # an earlier upload may be gone after a restart

    def store(
        self,
        request: gr.Request,
        draft: dict[str, Any] | None,
        name: str,
        transcript: str,
        accepted: bool,
        agreed: bool,
    ) -> tuple[str, Updates]:
        """The saved voice's name, and the updates that clear the draft."""
        if not draft:
            raise InputError("Record or upload the voice first.")
        if not agreed:
            raise InputError("Tick the box to confirm that the speaker agreed.")
        samples, rate = soundfile.read(io.BytesIO(base64.b64decode(draft["wav"])), dtype="float32")
        sample = VoiceSample(Clip(samples, rate, draft["warnings"]), transcript, accepted)
        asked = EnrolRequest(name=name, source=sample, synthetic=bool(draft.get("synthetic")))
        voice = enrol(self._app.engine, asked, Caller(self._app.visitor(request))).result()
        return voice.name, {
            self._clip: None,
            self._name: "",
            self._draft: gr.Column(visible=False),
            self._notes: notes([f"Saved “{voice.name}”. It is now under Voice in Speak and Talk."]),
        }

    def _prepare(self, request: gr.Request, event: gr.EventData, path: str | None) -> Iterator[Updates]:
        yield {self._clip: None, self._draft: gr.Column(visible=False), self._notes: notes(["Checking…"])}
        warnings, wav, is_example = [], "", event.target is self._example
        try:
            source = examples.VOICE if is_example else _source(event, path)
            with audition(self._app.engine, source, Caller(self._app.visitor(request))) as stream:
                for heard in stream:
                    if isinstance(heard, Notice):
                        warnings.append(heard.text)
                    elif isinstance(heard, Progress):
                        yield {self._notes: notes(warnings, "warning") + notes([heard.text])}
                    elif isinstance(heard, Audio):
                        wav = _encoded(heard)
                        yield {
                            self._notes: notes(warnings, "warning"),
                            self._draft: gr.Column(visible=True),
                            self._preview: _preview(wav),
                            self._accepted: False,
                            self._agreed: False,
                            self._transcript: gr.Textbox("", placeholder="Transcribing…", interactive=False),
                            self.save: gr.Button(interactive=False),
                        }
        except AntiphonError as error:
            yield {self._notes: notes([error], "error")}
            return
        sample = stream.result()
        draft = {
            self._clip: {"wav": wav, "warnings": sample.clip.warnings, "synthetic": is_example},
            self._notes: notes(warnings, "warning"),
            self._transcript: gr.Textbox(sample.transcript, placeholder="", interactive=True),
            self.save: gr.Button(interactive=True),
        }
        if is_example:  # its words are known, and it is nobody's voice to ask for
            draft |= {self._name: examples.VOICE.title, self._accepted: True, self._agreed: True}
            draft[self._notes] = notes(["Piper made this clip. Save it to see how a saved voice works."])
        yield draft


def acceptance(transcript: gr.Textbox) -> gr.Checkbox:
    """Whoever corrects a transcript has read it."""
    box = gr.Checkbox(
        label="These are exactly the words", info="A clone is closer with them, but spoilt by wrong ones."
    )
    transcript.input(None, None, box, js="() => true")
    return box


def _encoded(audio: Audio) -> str:
    return base64.b64encode(wav_bytes(audio.pcm, audio.sample_rate)).decode()


def _preview(wav: str) -> str:
    return audio_player(f"data:audio/wav;base64,{wav}", "What will be saved")


def _source(event: gr.EventData, path: str | None) -> AudioSource:
    if path and isinstance(event.target, gr.UploadButton):
        return AudioFile(path)
    if not (samples := getattr(event, "samples", "")) or event.rate not in range(8000, 384_001):
        raise InputError("Nothing was recorded. Try again.")
    return Clip(from_int16(base64.b64decode(samples)), event.rate)


def heading(title: str, hint: str) -> None:
    gr.HTML(f"<h2>{title}</h2><p>{hint}</p>", elem_classes="voice-heading", apply_default_css=False)


def notes_area() -> gr.HTML:
    return gr.HTML(elem_classes="voice-notes", apply_default_css=False)


def notes(texts: Iterable[object], tone: str = "") -> str:
    return "".join(f'<p role="status" class="{tone}">{html.escape(str(text))}</p>' for text in texts)
