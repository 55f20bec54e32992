"""What the Speak tab offers once there is speech: downloads, remaking, saving the voice, comparing."""

from functools import partial
from html import escape
from typing import Any

import gradio as gr

from speech.audio.clip import Clip
from speech.errors import InputError
from speech.jobs.enrol import EnrolRequest, enrol
from speech.jobs.remake import RemakeRequest, invented_pieces, invented_voice, remake
from speech.jobs.request import Caller
from speech.library.documents.speech import Speech
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.server.page.session import Session
from ui.context import App, explained
from ui.entry import downloads, html_area, player
from ui.form import Values
from ui.live import Live


class Result:
    def __init__(self, app: App, live: Live) -> None:
        self._app = app
        self.entry_id = gr.State()
        with gr.Column(visible=False, elem_classes="result") as panel:
            files = html_area()
            with gr.Accordion("Remake one sentence", open=False):
                self._sentence = gr.Dropdown(label="Sentence", interactive=True, filterable=False)
                self._wording = gr.Textbox(
                    label="Wording", info="Respell a word that came out wrong.", lines=2
                )
                again = gr.Button("Remake it", size="md", elem_classes="plays")
            with gr.Accordion("Save this voice", open=False, visible=False) as saving:
                name = gr.Textbox(label="Name", info="It then sounds the same every time.", max_lines=1)
                save = gr.Button("Save the voice", size="md")

        shown = [self.entry_id, panel, files, self._sentence, self._wording, saving]
        live.stop(self._show, self._sentence, shown, show_progress="hidden")
        self._sentence.input(
            self._pick, [self.entry_id, self._sentence], self._wording, show_progress="hidden"
        )
        live.serve(app, [again.click], self._remake, {self.entry_id, self._sentence, self._wording})
        self.voice_saved = gr.on([save.click, name.submit], self._save_voice, [self.entry_id, name], name)

    @explained
    def _show(self, request: gr.Request, event: gr.EventData, index: int | None) -> Any:
        if not (entry_id := getattr(event, "entry", None)):
            return gr.skip()
        entry = self._app.visitor(request).history.get(str(entry_id))
        pieces = entry.document(Speech).pieces
        index = index if index and index < len(pieces) else 0
        choices = [(f"{n + 1}. {piece.text[:80]}", n) for n, piece in enumerate(pieces)]
        return [
            entry.id,
            gr.update(visible=True),
            player(entry, "Result") + downloads(entry),
            gr.update(choices=choices, value=index),
            pieces[index].text,
            gr.update(visible=bool(invented_pieces(entry))),
        ]

    @explained
    def _pick(self, request: gr.Request, entry_id: str, index: int) -> str:
        return self._app.visitor(request).history.get(entry_id).document(Speech).pieces[index].text

    def _remake(self, visitor: Visitor, values: Values) -> Session:
        entry_id, index = values[self.entry_id], values[self._sentence]
        if entry_id is None or index is None:
            raise InputError("Speak a text first, then choose one of its sentences.")
        request = RemakeRequest(entry_id, index, values[self._wording])
        return Session(partial(remake, self._app.engine, request), visitor)

    @explained
    def _save_voice(self, request: gr.Request, entry_id: str, name: str) -> str:
        visitor = self._app.visitor(request)
        voice = invented_voice(visitor.history.get(entry_id))
        clip = Clip(voice.pcm, voice.sample_rate)
        asked = EnrolRequest(name=name, source=clip, ref_text=voice.transcript, synthetic=True)
        saved = enrol(self._app.engine, asked, Caller(visitor)).result()
        gr.Info(escape(f"Saved {saved.name}. It is now in every voice picker."))
        return ""


class Comparison:
    """One column per model, each with its latest speech of the text that was spoken last."""

    def __init__(self, app: App) -> None:
        self._app = app
        self.buttons: dict[str, gr.Button] = {}
        self.outputs: list[gr.HTML] = []
        with gr.Accordion("Compare models", open=False), gr.Row(elem_classes="comparison"):
            for model in catalogue.entries("speak"):
                with gr.Column(min_width=260):
                    self.buttons[model.name] = gr.Button(
                        f"Speak with {model.title}", size="md", elem_classes="plays"
                    )
                    self.outputs.append(html_area(_column(None)))

    @explained
    def refresh(self, request: gr.Request, entry_id: str) -> list[str]:
        history = self._app.visitor(request).history
        text = history.get(entry_id).text
        oldest_first = (entry for entry in reversed(history.list()) if isinstance(entry, HistoryEntry))
        latest = {entry.request.get("model"): entry for entry in oldest_first if entry.text == text}
        return [_column(latest.get(model)) for model in self.buttons]


def _column(entry: HistoryEntry | None) -> str:
    if entry is None:
        return '<p class="aside">It has not spoken this text yet.</p>'
    facts = filter(None, (entry.settings.get(name) for name in ("voice", "likeness", "timing")))
    return f'{player(entry, entry.settings["model"])}<p class="aside">{escape(" · ".join(facts))}</p>'
