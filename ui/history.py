"""The History tab: speech, transcripts and calls, with their settings and files."""

from html import escape
from typing import Any

import gradio as gr

from speech.library.entry import HistoryEntry
from speech.library.history import Damaged, History
from ui.context import App, explained
from ui.entry import downloads, html_area, player

SHOWN = 100
_KINDS = {"speech": "Speech", "transcript": "Transcript", "call": "Call"}
_FILTERS = [("All", "all"), ("Speech", "speech"), ("Transcripts", "transcript"), ("Calls", "call")]
# Each gives the handler nothing to delete unless the user agrees.
_CONFIRM_ONE = "(id, ...rest) => [confirm('Delete this entry and its files?') ? id : null, ...rest]"
_CONFIRM_ALL = "(_, ...rest) => [confirm('Delete all of these entries and their files?'), ...rest]"


def build(app: App) -> None:
    with gr.Row(elem_classes="workspace"):
        with gr.Column(scale=2, min_width=300):
            with gr.Group():
                words = gr.Textbox(label="Search", show_label=False, placeholder="Search", max_lines=1)
                kind = gr.Radio(
                    _FILTERS, value="all", label="Kind", show_label=False, elem_classes="segments"
                )
            chosen = gr.Radio([], label="Entries", container=False, interactive=True, elem_classes="entries")
            count = html_area()
            clear = gr.Button("Delete all of these", size="md", visible=False, elem_classes="destructive")
        with gr.Column(scale=3, visible=False) as detail:
            facts = html_area()
            text = gr.Textbox(
                label="Text", interactive=False, max_lines=12, autoscroll=False, buttons=["copy"]
            )
            delete = gr.Button("Delete this entry", size="md", elem_classes="destructive")
    agreed = gr.Checkbox(visible=False)
    listing, details = [chosen, count, clear], [detail, facts, text]

    def refresh(request: gr.Request, kind: str, words: str) -> list[Any]:
        entries = _matching(app.visitor(request).history, kind, words)
        shown = {entry.id: entry for entry in entries[:SHOWN]}
        selected = next(iter(shown), None)
        return [
            gr.update(choices=[(_label(entry), entry.id) for entry in shown.values()], value=selected),
            f'<p class="aside">{_count(len(entries), narrowed=kind != "all" or bool(words))}</p>',
            gr.update(visible=bool(entries)),
            *_details(shown.get(selected or "")),
        ]

    def show(request: gr.Request, selected: str) -> list[Any]:
        entries = app.visitor(request).history.list()
        return _details(next((entry for entry in entries if entry.id == selected), None))

    @explained
    def remove(request: gr.Request, selected: str | None, kind: str, words: str) -> Any:
        if not selected:
            return gr.skip()
        app.visitor(request).history.remove(selected)
        return refresh(request, kind, words)

    @explained
    def remove_all(request: gr.Request, agreed: bool, kind: str, words: str) -> Any:
        if not agreed:
            return gr.skip()
        history = app.visitor(request).history
        for entry in _matching(history, kind, words):
            history.remove(entry.id)
        return refresh(request, kind, words)

    everything = [*listing, *details]
    quiet: dict[str, Any] = {"show_progress": "hidden"}
    gr.on(
        [app.tab.select, kind.input, words.input],
        refresh,
        [kind, words],
        everything,
        trigger_mode="always_last",
        **quiet,
    )
    chosen.input(show, chosen, details, trigger_mode="always_last", **quiet)
    delete.click(remove, [chosen, kind, words], everything, js=_CONFIRM_ONE, **quiet)
    clear.click(remove_all, [agreed, kind, words], everything, js=_CONFIRM_ALL, **quiet)


def _matching(history: History, kind: str, words: str | None) -> list[HistoryEntry | Damaged]:
    wanted = (words or "").casefold().split()

    def matches(entry: HistoryEntry | Damaged) -> bool:
        if isinstance(entry, Damaged):
            return kind == "all" and not wanted
        content = f"{entry.text} {' '.join(map(str, entry.settings.values()))}".casefold()
        return kind in ("all", entry.kind) and all(word in content for word in wanted)

    return list(filter(matches, history.list()))


def _count(count: int, narrowed: bool) -> str:
    if count > SHOWN:
        return f"The newest {SHOWN} of {count:,}. Search to find an older one."
    if count:
        return f"{count} {'entry' if count == 1 else 'entries'}"
    return "Nothing matches." if narrowed else "Nothing yet. Speech, transcripts and calls are kept here."


def _title(entry: HistoryEntry) -> str:
    early = " · ended early" if entry.state == "ended early" else ""
    return f"{_KINDS[entry.kind]} · {entry.created.astimezone():%d %b %Y, %H:%M}{early}"


def _label(entry: HistoryEntry | Damaged) -> str:
    if isinstance(entry, Damaged):
        return f"Unreadable entry\n{entry.id}"
    return f"{_title(entry)}\n{' '.join(entry.text[:120].split()) or 'No words'}"


def _details(entry: HistoryEntry | Damaged | None) -> list[Any]:
    if entry is None:
        return [gr.update(visible=False), "", ""]
    if isinstance(entry, Damaged):
        reason = f"<p>It cannot be opened: {escape(entry.reason)}.</p>"
        return [gr.update(visible=True), _card("Unreadable entry", reason), gr.update(visible=False)]
    rows = "".join(
        f"<dt>{escape(name.replace('_', ' ').capitalize())}</dt><dd>{escape(_setting(value))}</dd>"
        for name, value in entry.settings.items()
        if value not in (None, "")
    )
    card = _card(_title(entry), f"<dl>{rows}</dl>{player(entry, 'Audio')}{downloads(entry)}")
    return [gr.update(visible=True), card, gr.update(value=entry.text, visible=True)]


def _card(title: str, body: str) -> str:
    return f'<section class="card"><h3>{title}</h3>{body}</section>'


def _setting(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name.replace('_', ' ')} {_setting(part)}" for name, part in value.items())
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)
