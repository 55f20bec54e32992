"""The Speak tab: the text, the chosen model's controls, and the player."""

from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from speech.engine.narration_plan import plan
from speech.errors import InputError
from speech.library.visitors import Visitor
from speech.models.catalogue import Entry
from speech.models.piper import presets
from speech.server.page.speaking import Speech
from speech.server.page.takes import Order
from speech.text.files import read_text
from speech.text.language import CODES
from speech.text.split import rough_duration, spoken_seconds
from ui.context import App, explained, voice_choices
from ui.live import Live
from ui.speak_result import Comparison, Result

PREVIEW_PIECES = 300
LANGUAGES = {"Detect it": "", **CODES}
_TEXT_HELP = "Write `[pause 500ms]` for a pause. Start a line with `Name:` to switch to that saved voice."


class Controls:
    """The settings column. A control that the chosen model lacks is hidden, and its value unused."""

    def __init__(self, app: App) -> None:
        self._app = app
        self.model = app.model_picker("speak")
        self.voice = gr.Dropdown(label="Voice", interactive=True, filterable=False)
        self.style = gr.Textbox(
            label="Style", placeholder="An older woman, warm and unhurried", max_lines=3, visible=False
        )
        self.speed = gr.Slider(0.5, 2, 1, step=0.05, label="Speed")
        with gr.Accordion("More settings", open=False):
            self.language = gr.Dropdown(list(LANGUAGES.items()), value="", label="Language", filterable=False)
            self.seed = gr.Textbox(label="Seed", placeholder="Random", max_lines=1, visible=False)
            self.guidance = gr.Slider(
                0,
                5,
                2,
                step=0.1,
                label="Guidance",
                info="Higher keeps closer to text and voice.",
                visible=False,
            )
            self.steps = gr.Slider(
                1, 50, 10, step=1, label="Steps", info="More is finer and slower.", visible=False
            )
        self._optional = {
            "style": self.style,
            "seed": self.seed,
            "guidance": self.guidance,
            "steps": self.steps,
        }
        self.inputs = [self.model, self.voice, self.language, self.speed, *self._optional.values()]

        chosen = [self.model, self.voice]
        self.model.change(self._fit, chosen, [self.voice, *self._optional.values()], show_progress="hidden")
        self.voice.input(self.voices, chosen, self.voice, show_progress="hidden")
        app.on_show(self.voices, chosen, self.voice)

    def order(self, text: str, *values: Any) -> Order:
        """From the values of `inputs`."""
        model, voice, language, speed, style, seed, guidance, steps = values
        entry = self._app.entry("speak", model)
        optional = {"style": style or None, "seed": _seed(seed), "guidance": guidance, "steps": steps}
        kept: dict[str, Any] = {name: value for name, value in optional.items() if name in entry.controls}
        return Order(text or "", entry.name, voice or None, language or None, speed=speed, **kept)

    def _fit(self, request: gr.Request, model: str | None, voice: str | None) -> list[Any]:
        controls = self._app.entry("speak", model).controls
        shown = [gr.update(visible=name in controls) for name in self._optional]
        return [self.voices(request, model, voice), *shown]

    def voices(self, request: gr.Request, model: str | None, voice: str | None) -> gr.Dropdown:
        entry, visitor = self._app.entry("speak", model), self._app.visitor(request)
        choices = _voice_choices(entry, visitor)
        if voice not in [value for _, value in choices]:
            voice = choices[0][1]
        is_saved = any(saved.name == voice for saved in visitor.voices.list())
        return gr.Dropdown(choices, value=voice, info=_voice_note(entry, is_saved))


def _seed(typed: str | None) -> int | None:
    if not (typed := (typed or "").strip()):
        return None
    if not (typed.isdecimal() and len(typed) < 20):
        raise InputError("The seed must be a whole number, or empty for a random one.")
    return int(typed)


def _voice_choices(entry: Entry, visitor: Visitor) -> list[tuple[str, str]]:
    choices = voice_choices(entry, visitor)
    if entry is presets.ENTRY:
        return choices + [(name, name) for name in presets.SUGGESTIONS if name not in entry.presets]
    return [("A new voice", ""), *choices] if entry.invents_voices else choices or [("None yet", "")]


def _voice_note(entry: Entry, is_saved: bool) -> str:
    if is_saved and entry.large:
        return "Cloned from the saved clip."
    if is_saved:
        return "An approximate voice match: the clip's pitch and timbre, with Piper's accent."
    if entry.invents_voices:
        return "Describe it under Style. It holds for the whole text, and can be saved afterwards."
    return "Record your own in the Voices tab." if entry.presets else "Save one in the Voices tab first."


def build(app: App) -> None:
    with gr.Row(elem_classes="workspace"):
        with gr.Column(scale=3):
            text = gr.Textbox(
                label="Text",
                info=_TEXT_HELP,
                placeholder="Type or paste anything from a word to a chapter.",
                lines=7,
                max_lines=16,
                autoscroll=False,
            )
            with gr.Row(elem_classes="actions"):
                speak = gr.Button("Speak", variant="primary", scale=2, min_width=280, elem_classes="plays")
                show = gr.Button("Preview", min_width=90)
                upload = gr.UploadButton("Open a file", min_width=120)
            preview = gr.HTML(visible=False, apply_default_css=False, elem_classes="bare")
            player = Live("speech")
            result = Result(app, player)
        with gr.Column(scale=2, elem_classes="settings"):
            controls = Controls(app)
    comparison = Comparison(app)
    inputs = [text, *controls.inputs]

    def start(visitor: Visitor, *values: Any) -> Speech:
        return Speech(app.engine, visitor, controls.order(*values))

    def start_with(model: str, visitor: Visitor, text: str, _: str, voice: str | None, *rest: Any) -> Speech:
        order = controls.order(text, model, voice, *rest)
        voices = [value for _, value in _voice_choices(order.entry, visitor)]
        if voice not in voices:
            order = replace(order, voice=voices[0] or None)
        return Speech(app.engine, visitor, order)

    @explained
    def show_preview(request: gr.Request, *values: Any) -> Any:
        return gr.update(value=_preview(controls.order(*values), app.visitor(request)), visible=True)

    @explained
    def open_file(path: str) -> str:
        return read_text(Path(path))

    player.serve(app, [speak.click, text.submit], start, inputs)
    for model, button in comparison.buttons.items():
        player.serve(app, [button.click], partial(start_with, model), inputs)
    show.click(show_preview, inputs, preview, show_progress="hidden")
    upload.upload(open_file, upload, text)
    gr.on(
        [text.focus, speak.click, upload.upload], lambda: gr.update(visible=False), None, preview, queue=False
    )
    result.voice_saved.success(controls.voices, [controls.model, controls.voice], controls.voice)
    result.take.change(comparison.refresh, result.take, comparison.outputs, show_progress="hidden")


def _preview(order: Order, visitor: Visitor) -> str:
    script, names = order.script(visitor.voices)
    planned = plan(script, order.entry, order.options(), preview=True)
    several = len({names[piece.voice] for piece in planned.pieces}) > 1
    rows = []
    for piece in planned.pieces[:PREVIEW_PIECES]:
        speaker = f"<b>{escape(names[piece.voice] or 'New voice')}</b> " if several else ""
        rows.append(f'<li dir="auto">{speaker}{escape(piece.text)}</li>')
    count = len(planned.pieces)
    seconds = sum(spoken_seconds(piece.text) / order.speed + piece.silence for piece in planned.pieces)
    summary = f"{count:,} piece{'s' * (count > 1)}, about {rough_duration(seconds)}"
    if count > PREVIEW_PIECES:
        summary += f"; the first {PREVIEW_PIECES} are shown"
    warnings = "".join(f'<p class="caution">{escape(notice.text)}</p>' for notice in planned.notices)
    return (
        f'<section class="card preview"><h3>What will be spoken <small>{summary}</small></h3>'
        f'{warnings}<ol tabindex="0">{"".join(rows)}</ol></section>'
    )
