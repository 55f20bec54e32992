"""What the Speak tab offers once there is speech: downloads, remaking, saving the voice, comparing."""

from functools import partial
from html import escape
from itertools import islice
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
from ui.context import App, Updates, Values, explained
from ui.entry import downloads, html_area, player
from ui.lists import picker
from ui.live import Live

COMPARED_ENTRIES = 200  # the newest, among which each model's speech of a text is looked for


class Result:
    def __init__(self, app: App, live: Live) -> None:
        self._app = app
        self.entry_id = gr.Textbox(visible="hidden", container=False)
        with gr.Column(visible=False, elem_classes="result") as self._panel:
            self._files = html_area()
            with gr.Accordion("Remake one sentence", open=False):
                self._sentence = picker([], None, "Sentence")
                self._wording = gr.Textbox(
                    label="Wording", info="Respell a word that came out wrong.", lines=2
                )
                again = gr.Button("Remake it", size="md", elem_classes="plays")
            with gr.Accordion("Save this voice", open=False, visible=False) as self._saving:
                name = gr.Textbox(label="Name", info="It then sounds the same every time.", max_lines=1)
                save = gr.Button("Save the voice", size="md")

        self.outputs = [self.entry_id, self._panel, self._files, self._sentence, self._wording, self._saving]
        quiet: dict[str, Any] = {"show_progress": "hidden", "trigger_mode": "always_last"}
        live.stop(self._follow, self._sentence, self.outputs, **quiet)
        self._sentence.change(self._pick, [self.entry_id, self._sentence], self._wording, **quiet)
        live.serve(app, [again.click], self._remake, {self.entry_id, self._sentence, self._wording}, "remake")
        self.voice_saved = gr.on([save.click, name.submit], self._save_voice, [self.entry_id, name], name)

    def show(self, entry: HistoryEntry, index: int | None = None) -> Updates:
        pieces = entry.document(Speech).pieces
        index = index if index and index < len(pieces) else 0
        choices = [(f"{n + 1}. {piece.text[:80]}", n) for n, piece in enumerate(pieces)]
        early = '<p class="aside">This speech ended early.</p>' if entry.state == "ended early" else ""
        return {
            self.entry_id: entry.id,
            self._panel: gr.update(visible=True),
            self._files: player(entry, "Result") + downloads(entry) + early,
            self._sentence: gr.update(choices=choices, value=index if pieces else None),
            self._wording: pieces[index].text if pieces else "",
            self._saving: gr.update(visible=bool(invented_pieces(entry))),
        }

    @explained
    def _follow(self, request: gr.Request, event: gr.EventData, index: int | None) -> Updates:
        """The panel names the entry that it has finished, or none when other speech begins."""
        if not (entry_id := getattr(event, "entry", None)):
            return {self.entry_id: "", self._panel: gr.update(visible=False), self._files: ""}
        return self.show(self._app.visitor(request).history.get(str(entry_id)), index)

    @explained
    def _pick(self, request: gr.Request, entry_id: str, index: int | None) -> Any:
        pieces = self._app.visitor(request).history.get(entry_id).document(Speech).pieces if entry_id else ()
        return pieces[index].text if index is not None and index < len(pieces) else gr.skip()

    def _remake(self, visitor: Visitor, values: Values) -> Session:
        entry_id, index = values[self.entry_id], values[self._sentence]
        if not entry_id or index is None:
            raise InputError("Speak a text first, then choose one of its sentences.")
        request = RemakeRequest(entry_id, index, values[self._wording])
        return Session(partial(remake, self._app.engine, request), visitor, details={"amends": True})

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
    def refresh(self, request: gr.Request, entry_id: str) -> Any:
        if not entry_id:
            return gr.skip()
        history = self._app.visitor(request).history
        text = history.get(entry_id).text
        newest = [*islice(history.find("speech"), COMPARED_ENTRIES)]
        oldest_first = (entry for entry in reversed(newest) if isinstance(entry, HistoryEntry))
        latest = {entry.request.get("model"): entry for entry in oldest_first if entry.text == text}
        return [_column(latest.get(model)) for model in self.buttons]


def _column(entry: HistoryEntry | None) -> str:
    if entry is None:
        return '<p class="aside">It has not spoken this text yet.</p>'
    facts = filter(None, (entry.settings.get(name) for name in ("voice", "likeness", "timing")))
    label = entry.settings.get("model", "Speech")
    return f'{player(entry, label)}<p class="aside">{escape(" · ".join(facts))}</p>'
