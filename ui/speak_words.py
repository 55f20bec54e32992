"""The Speak tab's list of pronunciations."""

from typing import Any

import gradio as gr

from speech.errors import InputError
from speech.library.pronunciations import Pronunciations
from speech.library.visitors import Visitor
from ui.context import App, Updates, Values
from ui.gradio_hooks import RadioList


class PronunciationList:
    def __init__(self, app: App) -> None:
        with gr.Accordion("Pronunciations", open=False) as section:
            with gr.Row():
                self._word = gr.Textbox(
                    label="Word or phrase", placeholder="Siobhan", max_lines=1, min_width=120
                )
                self._spoken = gr.Textbox(
                    label="Always say it as", placeholder="Shivawn", max_lines=1, min_width=120
                )
            with gr.Row(elem_classes="chips"):
                save = gr.Button("Save it", size="sm")
                self._forget = gr.Button("Forget it", size="sm", visible=False)
            self._list = RadioList(label="Saved pronunciations", container=False, interactive=True)

        fields = [self._word, self._spoken]
        outputs: list[Any] = [*fields, self._list, self._forget]
        app.on([section.expand], self._show, [], outputs)
        app.on([save.click, self._word.submit, self._spoken.submit], self._save, fields, outputs)
        app.on([self._list.input], self._pick, [self._list], outputs)
        app.on([self._forget.click], self._remove, [self._list], outputs)

    def _show(self, visitor: Visitor, values: Values) -> Updates:
        choices = [(f"{word} → {said}", word) for word, said in Pronunciations(visitor.folder).read().items()]
        return {self._list: gr.update(choices=choices, value=None), self._forget: gr.update(visible=False)}

    def _save(self, visitor: Visitor, values: Values) -> Updates:
        word, spoken = values[self._word], values[self._spoken]
        if word or spoken:  # a second click finds both empty
            if not (word.strip() and spoken.strip()):
                raise InputError("Give both the word and how to say it.")
            Pronunciations(visitor.folder).change({word: spoken})
        return {**self._show(visitor, values), self._word: "", self._spoken: ""}

    def _pick(self, visitor: Visitor, values: Values) -> Updates:
        spoken = Pronunciations(visitor.folder).read().get(word := values[self._list], "")
        return {self._word: word, self._spoken: spoken, self._forget: gr.update(visible=True)}

    def _remove(self, visitor: Visitor, values: Values) -> Updates:
        saved = Pronunciations(visitor.folder)
        saved.change(remove=saved.read().keys() & {values[self._list] or ""})
        return {**self._show(visitor, values), self._word: "", self._spoken: ""}
