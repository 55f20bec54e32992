"""The Voices tab: record or upload a voice, and look after the saved ones."""

from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from speech.library.voices import VoiceLibrary
from speech.server.page.voices import voice_url
from ui.context import App, Updates, explained
from ui.entry import audio_player, html_area
from ui.lists import RadioList
from ui.voices_new import NewVoice, acceptance, heading, notes, notes_area

_CONFIRM_DELETE = "(name) => confirm(`Delete the voice “${name}” for good?`) ? name : null"


def build(app: App) -> None:
    with gr.Row(elem_classes="workspace"):
        with gr.Column():
            new = NewVoice(app)
        with gr.Column():
            saved = _SavedVoices(app)

    @explained
    def save(request: gr.Request, *fields: Any) -> Updates:
        name, cleared = new.store(request, *fields)
        return cleared | saved.show(request, name)

    new.save.click(save, new.inputs, [*new.outputs, *saved.outputs], show_progress="hidden")


class _SavedVoices:
    def __init__(self, app: App) -> None:
        self._app = app
        kept = (
            "Only you can use them, and they are deleted after you leave."
            if app.public
            else "Kept on this machine."
        )
        heading("Saved voices", kept)
        self._list = RadioList(
            label="Saved voices", container=False, interactive=True, elem_classes="voice-list"
        )
        self._notes = notes_area()
        with gr.Column(visible=False) as self._details:
            self._preview = html_area()
            with gr.Row(elem_classes="chips"):
                for tab in app.voice_pickers:
                    self._offer_in(tab)
            self._name = gr.Textbox(label="Saved name", max_lines=1)
            self._transcript = gr.Textbox(label="Saved transcript", lines=2)
            self._accepted = acceptance(self._transcript)
        with gr.Row():
            self._change = gr.Button("Save changes", visible=False, min_width=160)
            self._delete = gr.Button("Delete", variant="stop", visible=False, min_width=80)
        importer = gr.UploadButton("Import an exported voice")

        self.outputs = [self._list, self._notes, self._details, self._preview, self._name, self._transcript]
        self.outputs += [self._accepted, self._change, self._delete]
        app.on_show(self.show, self._list, self.outputs)
        shown: dict[str, Any] = {"outputs": self.outputs, "show_progress": "hidden"}
        self._list.input(self.show, self._list, **shown)
        edited = [self._list, self._name, self._transcript, self._accepted]
        self._change.click(explained(self._edit), edited, **shown)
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
            self._list: gr.update(choices=[(label, value) for value, label in choices.items()], value=name),
            self._notes: notes(damaged.values(), "error") if choices else notes(["No voice is saved yet."]),
            self._details: gr.Column(visible=usable),
            self._change: gr.Button(visible=usable),
            self._delete: gr.Button(visible=name is not None),
        }
        if name and usable:
            voice = library.get(name)
            updates[self._notes] += notes(voice.warnings, "warning")
            updates[self._preview] = _files(name)
            updates[self._name], updates[self._transcript] = voice.name, voice.transcript
            updates[self._accepted] = voice.accepted
        return updates

    def _offer_in(self, tab: str) -> None:
        app = self._app
        chosen = gr.Button(f"{tab} in this voice", size="sm").click(
            lambda name: (name, gr.Tabs(selected=tab)),
            self._list,
            [app.voice_pickers[tab], app.tabs],
            show_progress="hidden",
        )
        app.memory.note_filled(chosen)

    def _edit(
        self, request: gr.Request, name: str, new_name: str, transcript: str, accepted: bool
    ) -> Updates:
        voice = self._library(request).edit(name, new_name=new_name, transcript=transcript, accepted=accepted)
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


def _files(name: str) -> str:
    export = f'<a href="{escape(voice_url("export", name))}" download>Export</a>'
    return f'{audio_player(voice_url("clip", name), "Its clip")}<div class="downloads">{export}</div>'
