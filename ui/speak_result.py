"""What the Speak tab offers for its speech: downloads, going on, remaking, saving the voice, comparing."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from html import escape
from itertools import islice
from typing import Any

import gradio as gr

from speech.audio.clip import Clip
from speech.errors import InputError
from speech.events import Spoken
from speech.jobs.enrol import EnrolRequest, enrol
from speech.jobs.narration.takes import invented_pieces, invented_voice
from speech.jobs.remake import RemakeRequest, as_it_was_asked, remake
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, speak
from speech.library.documents.speech import Speech
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.server.page.session import Message, Session
from speech.text.tags import SOUND_TAG
from ui.context import App, Updates, Values, explained
from ui.entry import downloads, html_area, player
from ui.lists import picker
from ui.live import Live

SLOW_EXPORT_SECONDS = 1200
LISTED_PIECES = 200  # at once, to choose one to remake
LONG_CHARACTERS = 50_000  # from which the page asks before other speech replaces the running one
COMPARED_ENTRIES = 200  # the newest, among which each model's speech of a text is looked for


def speaking(
    app: App, visitor: Visitor, request: SpeakRequest, new_voice: EnrolRequest | None = None
) -> Session:
    """A `new_voice` is saved and then speaks. The panel fires `select` once that has begun."""
    details: Message = {"long": len(request.book.text) > LONG_CHARACTERS or not request.live}
    if new_voice:
        request, details["newVoice"] = replace(request, voice=new_voice.name), new_voice.name
    return Session(partial(speak, app.engine, request, new_voice=new_voice), visitor, details=details)


class Result:
    def __init__(self, app: App, live: Live) -> None:
        self._app = app
        self.entry_id = gr.Textbox(visible="hidden", container=False)
        with gr.Column(visible=False, elem_classes="result") as self._panel:
            self._files = html_area()
            self._go_on = gr.Button("Continue", size="md", visible=False, elem_classes="plays")
            with gr.Accordion("Remake one sentence", open=False):
                self._find = gr.Textbox(
                    label="Find", placeholder="Some of its words", max_lines=1, visible=False
                )
                self._sentence = picker([], None, "Sentence")
                self._wording = gr.Textbox(
                    label="Wording", info="Respell a word that came out wrong.", lines=2
                )
                again = gr.Button("Remake it", size="md", elem_classes="plays")
            with gr.Accordion("Save this voice", open=False, visible=False) as self._saving:
                name = gr.Textbox(label="Name", info="It then sounds the same every time.", max_lines=1)
                save = gr.Button("Save the voice", size="md")

        choice = [self._sentence, self._wording]
        self.outputs = [
            self.entry_id,
            self._panel,
            self._files,
            self._go_on,
            self._find,
            *choice,
            self._saving,
        ]
        quiet: dict[str, Any] = {"show_progress": "hidden", "trigger_mode": "always_last"}
        live.stop(self._follow, self._sentence, self.outputs, **quiet)
        self._sentence.input(self._pick, [self.entry_id, self._sentence], self._wording, **quiet)
        self._find.input(self._search, [self.entry_id, self._find], choice, **quiet)
        live.serve(app, [self._go_on.click], self._finish, {self.entry_id}, "continue")
        live.serve(app, [again.click], self._remake, {self.entry_id, *choice}, "remake")
        self.voice_saved = gr.on([save.click, name.submit], self._save_voice, [self.entry_id, name], name)

    def show(self, entry: HistoryEntry, index: int | None = None) -> Updates:
        pieces = entry.document(Speech).pieces
        early = entry.state == "ended early"
        mendable = entry.request.get("check") and any(piece.differs for piece in pieces)
        note = '<p class="aside">This speech ended early.</p>' if early else _findings(pieces)
        if entry.seconds > SLOW_EXPORT_SECONDS:
            note = (
                '<p class="aside">A download starts once it is encoded: about 30 s for each hour.</p>' + note
            )
        index = index if index and index < len(pieces) else 0
        first = index // LISTED_PIECES * LISTED_PIECES
        return {
            self.entry_id: entry.id,
            self._panel: gr.update(visible=True),
            self._files: player(entry, "Result") + downloads(entry) + note,
            self._go_on: gr.update(
                value="Continue" if early else "Remake these", visible=bool(early or mendable)
            ),
            self._find: gr.update(value="", visible=len(pieces) > LISTED_PIECES),
            **self._offer(pieces, range(first, len(pieces)), index),
            self._saving: gr.update(visible=bool(invented_pieces(entry))),
        }

    def _offer(self, pieces: Sequence[Spoken], indices: Sequence[int], chosen: int | None = None) -> Updates:
        choices = [(f"{n + 1}. {_wording(pieces[n])[:80]}", n) for n in indices[:LISTED_PIECES]]
        chosen = chosen if chosen in indices else next(iter(indices), None)
        return {
            self._sentence: gr.update(choices=choices, value=chosen),
            self._wording: "" if chosen is None else _wording(pieces[chosen]),
        }

    def _pieces(self, request: gr.Request, entry_id: str) -> Sequence[Spoken]:
        return self._app.visitor(request).history.get(entry_id).document(Speech).pieces if entry_id else ()

    @explained
    def _follow(self, request: gr.Request, event: gr.EventData, index: int | None) -> Updates:
        """The panel names the entry that it has finished, or none when other speech begins."""
        if not (entry_id := getattr(event, "entry", None)):
            return {self.entry_id: "", self._panel: gr.update(visible=False), self._files: ""}
        return self.show(self._app.visitor(request).history.get(str(entry_id)), index)

    @explained
    def _pick(self, request: gr.Request, entry_id: str, index: int | None) -> Any:
        pieces = self._pieces(request, entry_id)
        return _wording(pieces[index]) if index is not None and index < len(pieces) else gr.skip()

    @explained
    def _search(self, request: gr.Request, entry_id: str, words: str) -> Updates:
        pieces, wanted = self._pieces(request, entry_id), words.strip().casefold()
        return self._offer(
            pieces, [n for n, piece in enumerate(pieces) if wanted in _wording(piece).casefold()]
        )

    def _finish(self, visitor: Visitor, values: Values) -> Session:
        """With the settings that it began with, whatever the form holds by now."""
        kept = visitor.history.get(values[self.entry_id])
        session = speaking(
            self._app, visitor, replace(as_it_was_asked(kept, visitor.voices)[0], earlier=kept.id)
        )
        return replace(session, details={**session.details, "amends": True})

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


def _wording(piece: Spoken) -> str:
    """As it was typed, unless that would lose its sound tags."""
    return piece.text if not piece.typed or SOUND_TAG.search(piece.text) else piece.typed


def _findings(pieces: Sequence[Spoken]) -> str:
    """Of a check, if there was one."""
    if all(piece.heard is None for piece in pieces):
        return ""
    rows = [
        f'<li value="{number}" dir="auto">{escape(_wording(piece))}<br>'
        f"<small>At {timedelta(seconds=int(piece.start))}, heard: {escape(piece.heard or 'nothing')}"
        "</small></li>"
        for number, piece in enumerate(pieces, 1)
        if piece.differs
    ]
    if not rows:
        return '<p class="aside">The check found no piece that differs from its text.</p>'
    title = f"Heard differently <small>{len(rows):,} of {len(pieces):,} pieces</small>"
    return f'<section class="card preview"><h3>{title}</h3><ol tabindex="0">{"".join(rows)}</ol></section>'


class Comparison:
    """One column per model, each with its latest speech of the text that was spoken last."""

    def __init__(self, app: App) -> None:
        self._app = app
        self.buttons: dict[str, gr.Button] = {}
        self.outputs: list[gr.HTML] = []
        with gr.Accordion("Compare models", open=False), gr.Row(elem_classes="comparison"):
            for model in catalogue.specs("speak"):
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
