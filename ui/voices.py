"""The Voices tab: record or upload a voice, and look after the saved ones."""

import html
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import gradio as gr

from speech.audio.clip import Clip
from speech.audio.decode import AudioFile, read_audio
from speech.audio.pcm import to_int16
from speech.errors import AntiphonError, InputError
from speech.events import Audio, Notice
from speech.jobs.enrol import EnrolRequest, VoiceSample, audition, enrol
from speech.jobs.request import Caller
from speech.library.reference import MAX_SECONDS, MIN_SPEECH_SECONDS
from speech.library.voices import VoiceLibrary
from ui.context import App, explained

Updates: TypeAlias = dict[Any, Any]

_CONFIRM_DELETE = "(name) => confirm(`Delete the voice “${name}” for good?`) ? name : null"


def build(app: App) -> None:
    with gr.Row(elem_classes="workspace"):
        with gr.Column():
            new = _NewVoice(app)
        with gr.Column():
            saved = _SavedVoices(app)
    new.connect(saved)


class _NewVoice:
    """A recording becomes a draft, which the user checks before it is saved."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._clip = gr.State()
        _heading(
            "New voice",
            f"{MIN_SPEECH_SECONDS} to {MAX_SECONDS} s of one person in a quiet room; 10 to 20 s is best. "
            "The large models clone it. Piper gives an approximate voice match.",
        )
        self._recorder = gr.Audio(
            label="Record", sources=["microphone"], type="filepath", editable=False, buttons=[]
        )
        self._upload = gr.UploadButton("Upload audio or video")
        self._notes = _notes_area()
        with gr.Column(visible=False) as self._draft:
            self._preview = _player("What will be saved")
            self._name = gr.Textbox(label="Name", max_lines=1)
            self._transcript = gr.Textbox(
                label="What is said", info="Correct any mistake: cloning depends on it.", lines=2
            )
            self._agreed = gr.Checkbox(label="This is my voice, or the speaker agreed to its use")
            self._save = gr.Button("Save voice", variant="primary")

    def connect(self, saved: "_SavedVoices") -> None:
        self._saved = saved
        fields = [self._clip, self._name, self._transcript, self._agreed]
        outputs = [*fields, self._notes, self._draft, self._preview, self._recorder, self._save]
        self._recorder.stop_recording(self._prepare, self._recorder, outputs, show_progress="hidden")
        self._upload.upload(self._prepare, self._upload, outputs, show_progress="hidden")
        self._save.click(explained(self._store), fields, [*outputs, *saved.outputs], show_progress="hidden")

    def _prepare(self, path: str | None) -> Iterator[Updates]:
        yield {self._clip: None, self._draft: gr.Column(visible=False), self._notes: _notes(["Checking…"])}
        warnings = []
        try:
            if not path:
                raise InputError("Nothing was recorded. Try again.")
            with audition(self._app.engine, AudioFile(path)) as stream:
                for event in stream:
                    if isinstance(event, Notice):
                        warnings.append(event.text)
                    elif isinstance(event, Audio):
                        yield {
                            self._notes: _notes(warnings, "warning"),
                            self._draft: gr.Column(visible=True),
                            self._preview: _playable(event),
                            self._agreed: False,
                            self._transcript: gr.Textbox("", placeholder="Transcribing…", interactive=False),
                            self._save: gr.Button(interactive=False),
                        }
        except AntiphonError as error:
            yield {self._notes: _notes([error], "error")}
            return
        sample = stream.result()
        yield {
            self._clip: sample.clip,
            self._notes: _notes(warnings, "warning"),
            self._transcript: gr.Textbox(sample.transcript, placeholder="", interactive=True),
            self._save: gr.Button(interactive=True),
        }

    def _store(
        self, request: gr.Request, clip: Clip | None, name: str, transcript: str, agreed: bool
    ) -> Updates:
        if clip is None:
            raise InputError("Record or upload the voice first.")
        if not agreed:
            raise InputError("Tick the box to confirm that the speaker agreed.")
        asked = EnrolRequest(name=name, source=VoiceSample(clip, transcript))
        voice = enrol(self._app.engine, asked, Caller(self._app.visitor(request))).result()
        return {
            self._clip: None,
            self._name: "",
            self._recorder: None,
            self._draft: gr.Column(visible=False),
            self._notes: _notes([f"Saved “{voice.name}”. Choose it under Voice in Speak or Talk."]),
            **self._saved.show(request, voice.name),
        }


class _SavedVoices:
    def __init__(self, app: App) -> None:
        self._app = app
        kept = (
            "Only you can use them, and they are deleted after you leave."
            if app.public
            else "Kept on this machine."
        )
        _heading("Saved voices", kept)
        self._list = gr.Radio(
            label="Saved voices", container=False, interactive=True, elem_classes="voice-list"
        )
        self._notes = _notes_area()
        with gr.Column(visible=False) as self._details:
            self._preview = _player("Its clip")
            self._name = gr.Textbox(label="Saved name", max_lines=1)
            self._transcript = gr.Textbox(label="Saved transcript", lines=2)
        with gr.Row():
            self._change = gr.Button("Save changes", visible=False, min_width=160)
            self._export = gr.DownloadButton("Export", visible=False, min_width=80)
            self._delete = gr.Button("Delete", variant="stop", visible=False, min_width=80)
        importer = gr.UploadButton("Import an exported voice")

        self.outputs = [self._list, self._notes, self._details, self._preview, self._name, self._transcript]
        self.outputs += [self._change, self._export, self._delete]
        app.on_show(self.show, self._list, self.outputs)
        shown: dict[str, Any] = {"outputs": self.outputs, "show_progress": "hidden"}
        self._list.input(self.show, self._list, **shown)
        self._change.click(explained(self._edit), [self._list, self._name, self._transcript], **shown)
        self._delete.click(explained(self._remove), self._list, js=_CONFIRM_DELETE, **shown)
        importer.upload(explained(self._import), importer, **shown)

    def show(self, request: gr.Request, name: str | None) -> Updates:
        """The list as it now is, with this voice chosen if it is there, else the first."""
        library = self._library(request)
        choices = {voice.name: f"{voice.name} · {voice.duration:.0f} s" for voice in library.list()}
        damaged = {voice.name: voice for voice in library.damaged()}
        choices |= {name: f"{name} · damaged" for name in damaged}
        name = name if name in choices else next(iter(choices), None)
        usable = name is not None and name not in damaged
        updates: Updates = {
            self._list: gr.Radio([(label, value) for value, label in choices.items()], value=name),
            self._notes: _notes(damaged.values(), "error") if choices else _notes(["No voice is saved yet."]),
            self._details: gr.Column(visible=usable),
            self._change: gr.Button(visible=usable),
            self._export: gr.DownloadButton(visible=False),
            self._delete: gr.Button(visible=name is not None),
        }
        if name and usable:
            voice = library.get(name)
            updates[self._notes] += _notes(voice.warnings, "warning")
            updates[self._preview] = _playable(read_audio(voice.clip_path))
            updates[self._name], updates[self._transcript] = voice.name, voice.transcript
            updates[self._export] = gr.DownloadButton(value=self._exported(library, name), visible=True)
        return updates

    def _exported(self, library: VoiceLibrary, name: str) -> str | None:
        stem = re.sub(r"\W+", "-", name)[:40].strip("-") or "saved"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"{stem}.voice.zip"
            library.export(name, path)
            return self._export.move_resource_to_block_cache(path)

    def _edit(self, request: gr.Request, name: str, new_name: str, transcript: str) -> Updates:
        voice = self._library(request).edit(name, new_name=new_name, transcript=transcript)
        gr.Success("The changes are saved.", duration=3)
        return self.show(request, voice.name)

    def _remove(self, request: gr.Request, name: str | None) -> Updates:
        if name is None:  # the user did not confirm
            return gr.skip()
        self._library(request).remove(name)
        return self.show(request, None)

    def _import(self, request: gr.Request, path: str) -> Updates:
        return self.show(request, self._library(request).import_(Path(path)).name)

    def _library(self, request: gr.Request) -> VoiceLibrary:
        return self._app.visitor(request).voices


def _heading(title: str, hint: str) -> None:
    gr.HTML(f"<h2>{title}</h2><p>{hint}</p>", elem_classes="voice-heading", apply_default_css=False)


def _player(label: str) -> gr.Audio:
    return gr.Audio(label=label, interactive=False, buttons=[])


def _playable(clip: Clip | Audio) -> tuple[int, Any]:
    return clip.sample_rate, to_int16(clip.pcm)


def _notes_area() -> gr.HTML:
    return gr.HTML(elem_classes="voice-notes", apply_default_css=False)


def _notes(texts: Iterable[object], tone: str = "") -> str:
    return "".join(f'<p role="status" class="{tone}">{html.escape(str(text))}</p>' for text in texts)
