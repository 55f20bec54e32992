"""What the Speak tab offers once there is speech: downloads, remaking, saving the voice, comparing."""

from html import escape
from typing import Any

import gradio as gr

from speech.audio.clip import Clip
from speech.audio.encode import FORMATS
from speech.errors import InputError
from speech.library.history import HistoryEntry
from speech.library.reference import prepare_reference
from speech.library.visitors import Visitor
from speech.library.voices import SavedVoice, VoiceLibrary
from speech.models import catalogue
from speech.server.page.speaking import Remake
from speech.server.page.takes import AUDIO, SUBTITLES, Take
from ui.context import App, explained
from ui.history import audio_player
from ui.live import Live

_FORMAT_NAMES = {format: "Opus" if format == "opus" else format.upper() for format in FORMATS}


class Result:
    def __init__(self, app: App, player: Live) -> None:
        self._app = app
        self.take = gr.State()  # the id of its history entry
        with gr.Column(visible=False, elem_classes="result") as self._panel:
            self._audio = audio_player("Result")
            with gr.Row(elem_classes="actions"):
                self._format = gr.Radio(
                    [(name, format) for format, name in _FORMAT_NAMES.items()],
                    value="wav",
                    label="Format",
                    container=False,
                    elem_classes="segments",
                )
                self._download = gr.DownloadButton("Download", variant="primary", size="md", min_width=170)
                self._subtitles = [
                    gr.DownloadButton(format.upper(), size="md", scale=0, min_width=64)
                    for format in SUBTITLES
                ]
            with gr.Accordion("Remake one sentence", open=False):
                self._sentence = gr.Dropdown(label="Sentence", interactive=True, filterable=False)
                self._wording = gr.Textbox(
                    label="Wording", info="Respell a word that came out wrong.", lines=2
                )
                remake = gr.Button("Remake it", size="md", elem_classes="plays")
            with gr.Accordion("Save this voice", open=False, visible=False) as self._saving:
                name = gr.Textbox(label="Name", info="It then sounds the same every time.", max_lines=1)
                save = gr.Button("Save the voice", size="md")

        shown = [self._panel, self._audio, *self._subtitles, self._sentence, self._wording, self._saving]
        player.stop(self._show, self._sentence, [self.take, *shown], show_progress="hidden")
        gr.on(
            [self.take.change, self._format.input],
            lambda: gr.update(label="Encoding…", interactive=False),
            outputs=self._download,
            trigger_mode="always_last",
        ).then(self._export, [self.take, self._format], self._download, trigger_mode="always_last")
        self._sentence.input(self._pick, [self.take, self._sentence], self._wording, show_progress="hidden")
        player.serve(app, [remake.click], self._remake, [self.take, self._sentence, self._wording])
        self.voice_saved = gr.on([save.click, name.submit], self._save_voice, [self.take, name], name)

    def _open(self, request: gr.Request, entry_id: str) -> Take:
        return Take.open(self._app.visitor(request).history, entry_id)

    @explained
    def _show(self, request: gr.Request, event: gr.EventData, index: int | None) -> Any:
        if not (entry_id := getattr(event, "entry", None)):
            return gr.skip()
        take = self._open(request, str(entry_id))
        index = index if index and index < len(take.sentences) else 0
        choices = [(f"{n + 1}. {sentence.text[:80]}", n) for n, sentence in enumerate(take.sentences)]
        return [
            take.saved.id,
            gr.update(visible=True),
            gr.update(value=take.audio, label=take.order.entry.title),
            *(take.saved.files.get(name) for name in SUBTITLES.values()),
            gr.update(choices=choices, value=index),
            take.sentences[index].text,
            gr.update(visible=any(map(take.is_invented, take.sentences))),
        ]

    @explained
    def _export(self, request: gr.Request, entry_id: str, format: str) -> Any:
        path = self._open(request, entry_id).export(format)
        return gr.update(value=path, label=f"Download {_FORMAT_NAMES[format]}", interactive=True)

    @explained
    def _pick(self, request: gr.Request, entry_id: str, index: int) -> str:
        return self._open(request, entry_id).sentences[index].text

    def _remake(self, visitor: Visitor, entry_id: str | None, index: int | None, text: str) -> Remake:
        if entry_id is None or index is None:
            raise InputError("Speak a text first, then choose one of its sentences.")
        return Remake(self._app.engine, visitor, Take.open(visitor.history, entry_id), index, text)

    @explained
    def _save_voice(self, request: gr.Request, entry_id: str, name: str) -> str:
        saved = save_invented_voice(self._open(request, entry_id), self._app.visitor(request).voices, name)
        gr.Info(escape(f"Saved {saved.name}. It is now in every voice picker."))
        return ""


def save_invented_voice(take: Take, voices: VoiceLibrary, name: str) -> SavedVoice:
    voice = take.invented_voice()
    prepared = prepare_reference(Clip(voice.pcm, voice.sample_rate))
    return voices.add(name, prepared.clip, None if prepared.cut else voice.transcript, synthetic=True)


class Comparison:
    """One column per model, each with its latest take of the text that was spoken last."""

    def __init__(self, app: App) -> None:
        self._app = app
        self.buttons: dict[str, gr.Button] = {}
        self.outputs: list[Any] = []
        with gr.Accordion("Compare models", open=False), gr.Row(elem_classes="comparison"):
            for entry in catalogue.entries("speak"):
                with gr.Column(min_width=260):
                    self.buttons[entry.name] = gr.Button(
                        f"Speak with {entry.title}", size="md", elem_classes="plays"
                    )
                    self.outputs.append(audio_player(entry.title, visible=False))
                    self.outputs.append(gr.HTML(_caption(None), apply_default_css=False, elem_classes="bare"))

    @explained
    def refresh(self, request: gr.Request, entry_id: str) -> list[Any]:
        history = self._app.visitor(request).history
        text = history.get(entry_id).text
        takes = [
            e for e in history.list() if isinstance(e, HistoryEntry) and e.text == text and AUDIO in e.files
        ]
        updates: list[Any] = []
        for entry in catalogue.entries("speak"):
            take = next((take for take in takes if take.settings.get("model") == entry.title), None)
            updates += [gr.update(value=take and take.files[AUDIO], visible=bool(take)), _caption(take)]
        return updates


def _caption(take: HistoryEntry | None) -> str:
    facts = [take.settings.get(name) for name in ("voice", "likeness", "timing")] if take else []
    caption = " · ".join(str(fact) for fact in facts if fact) if take else "It has not spoken this text yet."
    return f'<p class="aside">{escape(caption)}</p>'
