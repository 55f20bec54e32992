"""The Models tab: what each model costs, and downloading, checking, unloading and removing it."""

from html import escape
from typing import Any

import gradio as gr

from speech.engine.fit import default_model
from speech.engine.inventory import Downloads, Status, survey
from speech.errors import InputError
from speech.models import catalogue
from speech.models.catalogue import size_text
from speech.models.whisper.cost import estimate
from ui.context import App, explained
from ui.widget import loading

POLL_SECONDS = 0.5
_JOBS = {
    "talk": "Talk",
    "chat": "Talk",
    "embed": "Talk",
    "endpoint": "Talk",
    "speak": "Speak",
    "transcribe": "Transcribe",
    "diarize": "Transcribe",
}
_ON_CLICK = """
element.addEventListener("click", ({ target }) => {
    const { action, model, question } = target.closest("button")?.dataset ?? {};
    if (action && (!question || confirm(question))) trigger("click", { action, model });
});
"""


def build(app: App) -> None:
    downloads = Downloads(app.engine)
    listing = gr.HTML(
        '<p class="aside">Looking at this machine…</p>',
        js_on_load=_ON_CLICK + loading("check"),
        apply_default_css=False,
        elem_classes=["bare", "models"],
    )
    timer = gr.Timer(POLL_SECONDS, active=False)

    @explained
    def show() -> list[Any]:
        running = bool(downloads.progress)  # asked first, so that the last view is of the finished state
        return [_listing(app, downloads), gr.Timer(active=running)]

    @explained
    def act(event: gr.EventData) -> list[Any]:
        actions = {
            "download": downloads.start,
            "cancel": downloads.cancel,
            "unload": app.engine.unload,
            "remove": downloads.remove,
        }
        if event.action not in actions:
            raise InputError(f"A model's actions are {', '.join(actions)}.")
        actions[event.action](catalogue.find(event.model).name)
        return show()

    gr.on([app.tab.select, timer.tick], show, None, [listing, timer], show_progress="hidden")
    if not app.public:  # a public server then has no such endpoint
        listing.click(
            act, None, [listing, timer], show_progress="hidden", trigger_mode="multiple", api_name="manage"
        )


def _listing(app: App, downloads: Downloads) -> str:
    groups = dict.fromkeys(_JOBS.values(), "")
    for status in survey(app.engine):
        groups[_JOBS[status.spec.job]] += _card(app, status, downloads)
    hint = (
        "Only the owner of this app can download, unload or remove models."
        if app.public
        else "A model downloads on first use. An idle one leaves memory when another needs the room."
    )
    sections = "".join(f'<h2>{title}</h2><div class="grid">{cards}</div>' for title, cards in groups.items())
    return f'<p class="aside">{hint} Memory and speed are estimates.</p>{sections}'


def _card(app: App, status: Status, downloads: Downloads) -> str:
    spec = status.spec
    chosen, why = (None, "") if spec.helper else default_model(spec.job, app.engine.settings)
    default = chosen == spec
    state = "loaded" if status.loaded else status.files
    memory = size_text(status.fit.needed) + ("" if status.loaded else f", {status.verdict}")
    licence = escape(spec.licence if spec.name in catalogue.CATALOGUE else "See its page")
    if spec.repo:
        page = escape(f"https://huggingface.co/{spec.repo}")
        licence = f'<a href="{page}" target="_blank" rel="noopener">{licence}</a>'
    else:
        licence += escape(f": {', '.join(spec.parts)}")
    short = "" if status.loaded or status.fit.fits else "short"
    speed, slow = str(estimate(spec) or status.fit.speed), "" if status.fit.keeps_up else "short"
    return f"""
        <section class="card" aria-label="{escape(spec.title)}">
          <header>
            <h3>{escape(spec.title)}<small>{escape(spec.name)}{" · default" if default else ""}</small></h3>
            <span class="state {state.split()[0]}">{state.capitalize()}</span>
          </header>
          <dl>
            <dt>Download</dt><dd>{size_text(status.download_bytes)}</dd>
            <dt>Memory</dt><dd class="{short}" title="{escape(str(status.fit))}">{memory}</dd>
            <dt>Speed</dt><dd class="{slow}">{speed[0].upper() + speed[1:]}</dd>
            <dt>Runs on</dt><dd>{escape(_in_force(app, status))}</dd>
            <dt>Licence</dt><dd>{licence}</dd>
          </dl>
          {f'<p class="aside">{escape(why)}</p>' if default and why else ""}
          {"" if app.public else f"<footer>{_controls(status, downloads)}</footer>"}
        </section>"""


def _in_force(app: App, status: Status) -> str:
    spec, fit, chosen = status.spec, status.fit, app.engine.settings.of(status.spec.name)
    window = min(chosen.window or spec.window, spec.window)
    facts = (
        fit.device.name,
        spec.large and fit.dtype,
        fit.quantize and f"{fit.quantize} weights",
        spec.cache_values and chosen.cache_dtype and f"{chosen.cache_dtype} cache",
        window and f"a window of {window:,} frames",
    )
    return ", ".join(map(str, filter(None, facts)))


def _controls(status: Status, downloads: Downloads) -> str:
    spec = status.spec

    def button(action: str, label: str, question: str = "") -> str:
        data = f'data-action="{action}" data-model="{escape(spec.name)}" data-question="{escape(question)}"'
        return f"<button {data}>{label}</button>"

    if progress := downloads.progress.get(spec.name):
        value = "" if progress.fraction is None else f'value="{progress.fraction:.3f}"'
        bar = f'<progress {value} aria-label="Download"></progress>'
        return f'{button("cancel", "Cancel")}{bar}<p class="aside">{escape(progress.text)}</p>'
    controls = []
    if status.missing:
        controls.append(button("download", "Download" if status.files == "not downloaded" else "Continue"))
    else:
        controls.append(f'<button data-check="{escape(spec.name)}">Check</button>')
    if status.loaded and spec.repo:
        controls.append(button("unload", "Unload"))
    if status.removable:
        controls.append(button("remove", "Remove", f"Delete {spec.title} from this machine?"))
    if status.missing and (failure := downloads.failures.get(spec.name)):
        controls.append(f'<p class="caution" role="alert">{escape(str(failure))}</p>')
    return "".join(controls)
