"""The Transcribe tab: the microphone, an online meeting, files, or an example."""

import html
import os

import gradio as gr

from speech.engine import Settings, cost, fit
from speech.jobs.transcribe import TranscribeRequest
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.catalogue import size_text
from speech.models.spec import ModelSpec
from speech.server.page.transcribe import EXAMPLES
from speech.text.language import CODES
from ui.context import App, Updates, Values
from ui.form import Form
from ui.layout import Layout
from ui.lists import picker
from ui.widget import Widget

DELAYS_MS = (*range(80, 1201, 80), 2400)
DEFAULT_DELAY_MS = 480
SPEAKER_COUNTS = range(1, 21)
OFFER = (
    "Parakeet makes under half the errors of Whisper base on hard speech, in 25 European languages, and is "
    "no slower. It is a {} download. Whisper serves until then."
)


def build(app: App) -> None:
    settings, layout = app.engine.settings, Layout()
    with layout.top:
        form = Form(app, TranscribeRequest)
        form.add("language", picker([("Detect", ""), *CODES.items()], "", "Language", typed=True))
    with layout.main:
        models = [(spec.name, spec.title) for spec in _by_size()]
        panel = Widget("transcribe", {"models": models}, opens="transcript")
    with layout.side:
        ticked = _has_speaker_model(settings)
        form.add("speakers", gr.Checkbox(ticked, label="Speakers", info="Say who spoke."))
        count = picker([("Detect", 0), *((str(n), n) for n in SPEAKER_COUNTS)], 0, "How many people")
        app.share("speaker_count", count)
        form.add("translate", remembered=False)  # or a later recording would be translated unawares
        form.add("vocabulary")
        with gr.Row():
            for name, example in EXAMPLES.items():
                button = gr.Button(f"Try {example.title.lower()}", size="sm", min_width=120)
                panel.call(button.click, "tryExample", name, example.title)
        costs = gr.HTML(_costs(form.first_spec), apply_default_css=False, elem_classes="costs")
    with layout.more:
        form.add("delay_ms", picker([(f"{ms} ms", ms) for ms in DELAYS_MS], DEFAULT_DELAY_MS, "Delay"))
        form.add_the_rest(but={"track"})  # the panel offers it for a file that has several

    def adapt(visitor: Visitor, values: Values) -> Updates:
        spec = form.spec(values)
        offer = "" if app.public else offer_for(spec, settings)
        return {
            costs: _costs(spec),
            panel: {"offer": offer, "speakersReady": not ticked and _has_speaker_model(settings)},
        }

    form.follow(adapt, [], [costs, panel])


def _has_speaker_model(settings: Settings) -> bool:
    return fit.downloaded(catalogue.find("speakers"), settings)


def offer_for(chosen: ModelSpec, settings: Settings) -> str:
    """Only where Whisper base is in use for want of a better model, and not by the owner's choice."""
    parakeet = catalogue.find("parakeet")
    by_choice = "transcribe" in settings.defaults or os.environ.get("ANTIPHON_LIGHT_MODELS")
    if chosen.name != "whisper" or by_choice or fit.downloaded(parakeet, settings):
        return ""
    return OFFER.format(size_text(parakeet.download_bytes))


def _by_size() -> list[ModelSpec]:
    return sorted(catalogue.specs("transcribe"), key=lambda spec: spec.memory_bytes)


def _costs(chosen: ModelSpec | None) -> str:
    """What the chosen model costs on this machine, which unfolds into what each does."""
    rows = "".join(f"<dt>{html.escape(each.title)}</dt><dd>{_cost(each)}</dd>" for each in _by_size())
    estimate = chosen and cost.of_light_model(chosen)
    summary = f"On this machine: {estimate}" if estimate else "What each model costs on this machine"
    return f"<details><summary>{summary}</summary><dl>{rows}</dl><p>These are estimates.</p></details>"


def _cost(spec: ModelSpec) -> str:
    speed = cost.of_light_model(spec) or "made for a GPU"
    return f"{speed}; {size_text(spec.memory_bytes)} of memory, {size_text(spec.download_bytes)} download"
