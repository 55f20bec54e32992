"""The Speak tab's text: what is typed, or a book with its chapters ticked and one of them in the text box."""

from contextlib import suppress
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from speech.errors import InputError
from speech.library.shelf import Shelf
from speech.library.visitors import Visitor
from speech.text.books import Book, read_book
from speech.text.split import rough_duration, spoken_seconds
from ui.context import App, Updates, Values, explained
from ui.entry import html_area
from ui.form import Form
from ui.lists import picker

MAX_PLAIN_CHARACTERS = 50_000  # of a file with one chapter that is simply put in the text box
_TEXT_HELP = "Write `[pause 500ms]` for a pause. Start a line with `Name:` to switch to that voice."


class _Ticks(gr.CheckboxGroup):
    """Like the lists of `ui.lists`, it leaves checking its value to the handler."""

    is_template = True

    def preprocess(self, payload: Any) -> Any:
        return payload


class Source:
    def __init__(self, app: App) -> None:
        self._app = app
        self._book = gr.Textbox(visible="hidden", container=False)  # its id on the shelf
        self._shown = gr.Number(1, visible="hidden", container=False, precision=0)  # chapter in the text box
        with gr.Column(visible=False, elem_classes="book card") as self._card:
            self._about = html_area()
            self._ticked = _Ticks(
                [],
                value=[],
                label="Chapters to speak",
                container=False,
                interactive=True,
                elem_classes="chapters",
            )
            with gr.Row(elem_classes="chips"):
                every, none, close = (
                    gr.Button(name, size="sm") for name in ("All", "None", "Close the book")
                )
            self._chapter = picker([], None, "Read or correct a chapter")
        self.text = gr.Textbox(
            label="Text",
            info=_TEXT_HELP,
            placeholder="Type or paste anything from a word to a chapter, or open a book.",
            lines=7,
            max_lines=12,
            autoscroll=False,
        )
        self.inputs: set[Any] = {self._book, self._shown, self._ticked, self.text}
        self.outputs = [
            self._book,
            self._shown,
            self._ticked,
            self.text,
            self._card,
            self._about,
            self._chapter,
        ]

        quiet: dict[str, Any] = {"outputs": self.outputs, "show_progress": "hidden"}
        every.click(self._tick_all, self._book, **quiet)
        none.click(None, None, self._ticked, js="() => []")
        close.click(self._close, self._book, **quiet)
        self._chapter.input(self._turn_to, {*self.inputs, self._chapter}, **quiet)
        app.memory.filled.change(self._restore, [self._book, self._shown], **quiet)

    def remember_in(self, form: Form) -> None:
        kept = {"text": self.text, "book": self._book, "chapter": self._shown, "chapters": self._ticked}
        for name, control in kept.items():
            form.remember(name, control)

    def read(self, visitor: Visitor, values: Values) -> str | Book:
        if not values[self._book]:
            return values[self.text] or ""
        return self._corrected(visitor, values).only(values[self._ticked] or ())

    def typed(self, text: str) -> Updates:
        """The values of `inputs` that mean this text."""
        return {self._book: "", self.text: text}

    def show(self, visitor: Visitor, source: str | Book) -> Updates:
        if isinstance(source, str):
            return {**self.typed(source), self._card: gr.update(visible=False)}
        visitor.check_room()
        return {
            **self._listed(source, 1, value=_numbers(source)),
            self._book: Shelf(visitor.folder).put(source),
            self._shown: 1,
            self.text: source.chapters[0].text,
        }

    @explained
    def open_file(self, request: gr.Request, path: str) -> Updates:
        book = read_book(Path(path))
        plain = len(book.chapters) == 1 and len(book.text) <= MAX_PLAIN_CHARACTERS
        return self.show(self._app.visitor(request), book.text if plain and not book.author else book)

    def _corrected(self, visitor: Visitor, values: Values) -> Book:
        book = Shelf(visitor.folder).get(values[self._book])
        chapters = (
            replace(chapter, text=values[self.text] or "") if number == values[self._shown] else chapter
            for number, chapter in enumerate(book.chapters, 1)
        )
        return replace(book, chapters=tuple(chapters))

    def _listed(self, book: Book, shown: int, **ticks: Any) -> Updates:
        titles = [(f"{number}. {chapter.title}", number) for number, chapter in enumerate(book.chapters, 1)]
        lengths = [spoken_seconds(chapter.text) for chapter in book.chapters]
        timed = [(f"{title} · {rough_duration(lengths[number - 1])}", number) for title, number in titles]
        count = f"{len(titles)} chapter{'s' * (len(titles) > 1)}"
        facts = " · ".join(filter(None, (book.author, count, f"about {rough_duration(sum(lengths))}")))
        return {
            self._card: gr.update(visible=True),
            self._about: f"<h3>{escape(book.title)} <small>{escape(facts)}</small></h3>",
            self._ticked: gr.update(choices=timed, **ticks),
            self._chapter: gr.update(choices=titles, value=shown),
        }

    def _shelf(self, request: gr.Request) -> Shelf:
        return Shelf(self._app.visitor(request).folder)

    def _restore(self, request: gr.Request, book_id: str, shown: int) -> Any:
        if not book_id:
            return gr.skip()
        with suppress(InputError):
            return self._listed(self._shelf(request).get(book_id), shown)
        return {self._book: "", self._card: gr.update(visible=False)}

    @explained
    def _tick_all(self, request: gr.Request, book_id: str) -> Updates:
        return {self._ticked: _numbers(self._shelf(request).get(book_id))}

    @explained
    def _turn_to(self, request: gr.Request, values: Values) -> Any:
        if (number := values[self._chapter]) in (None, values[self._shown]):
            return gr.skip()
        book = self._corrected(self._app.visitor(request), values)
        self._shelf(request).put(book, values[self._book])
        return {self._shown: number, self.text: book.only([number]).text}

    @explained
    def _close(self, request: gr.Request, book_id: str) -> Updates:
        if book_id:
            self._shelf(request).remove(book_id)
        return self.show(self._app.visitor(request), "")


def _numbers(book: Book) -> list[int]:
    return list(range(1, len(book.chapters) + 1))
