"""The Speak tab's list of pronunciations."""

from typing import Any

import gradio as gr

from speech.errors import InputError
from speech.library.pronunciations import Pronunciations
from ui.context import App, Updates, explained
from ui.lists import RadioList


class PronunciationList:
    def __init__(self, app: App) -> None:
        self._app = app
        with gr.Accordion("Pronunciations", open=False) as section:
            with gr.Row():
                self._word = gr.Textbox(
                    label="Word or phrase", placeholder="Siobhan", max_lines=1, min_width=120
                )
                self._spoken = gr.Textbox(
                    label="Say it as", placeholder="Shivawn", max_lines=1, min_width=120
                )
            with gr.Row(elem_classes="chips"):
                save = gr.Button("Save it", size="sm")
                self._forget = gr.Button("Forget it", size="sm", visible=False)
            self._list = RadioList(
                label="Saved pronunciations", container=False, interactive=True, elem_classes="voice-list"
            )

        fields = [self._word, self._spoken]
        quiet: dict[str, Any] = {"outputs": [*fields, self._list, self._forget], "show_progress": "hidden"}
        section.expand(self._show, None, **quiet)
        gr.on([save.click, self._word.submit, self._spoken.submit], self._save, fields, **quiet)
        self._list.input(self._pick, self._list, **quiet)
        self._forget.click(self._remove, self._list, **quiet)

    def _saved(self, request: gr.Request) -> Pronunciations:
        return Pronunciations(self._app.visitor(request).folder)

    @explained
    def _show(self, request: gr.Request) -> Updates:
        choices = [(f"{word} → {spoken}", word) for word, spoken in self._saved(request).read().items()]
        return {self._list: gr.update(choices=choices, value=None), self._forget: gr.update(visible=False)}

    @explained
    def _save(self, request: gr.Request, word: str, spoken: str) -> Updates:
        if word or spoken:  # a second click finds both empty
            if not (word.strip() and spoken.strip()):
                raise InputError("Give both the word and how to say it.")
            self._saved(request).change({word: spoken})
        return {**self._show(request), self._word: "", self._spoken: ""}

    @explained
    def _pick(self, request: gr.Request, word: str) -> Updates:
        spoken = self._saved(request).read().get(word, "")
        return {self._word: word, self._spoken: spoken, self._forget: gr.update(visible=True)}

    @explained
    def _remove(self, request: gr.Request, word: str | None) -> Updates:
        saved = self._saved(request)
        saved.change(remove=saved.read().keys() & {word or ""})
        return {**self._show(request), self._word: "", self._spoken: ""}
