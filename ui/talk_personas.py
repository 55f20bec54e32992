"""The Talk tab's personas. Choosing one happens in the browser, so no late answer overwrites an edit."""

import json
from collections.abc import Iterable
from contextlib import suppress
from html import escape
from typing import Any

import gradio as gr

from speech.errors import InputError
from speech.jobs.talk import TalkRequest
from speech.library.personas import Persona, built_in
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.options import TalkOptions
from ui.context import App, Updates, Values, explained
from ui.form import Form
from ui.lists import Choices, picker
from ui.memory import script

OWN = ("Your own", "")  # shown while the settings are no persona's
_CONFIRMED = "(name) => (confirm(`Delete the persona “${name}”?`) ? name : null)"


class Personas:
    """Make it where the list belongs."""

    def __init__(self, app: App, form: Form) -> None:
        self._app, self._form = app, form
        self._list = picker(_choices(built_in()), built_in()[0].name, "Persona")

    def add_controls(self) -> None:
        """Those that save and delete."""
        self._name = gr.Textbox(label="Save as", placeholder="A name for all these settings", max_lines=1)
        self._form.remember("persona_name", self._name)
        with gr.Row():
            self._saves = gr.Button("Save persona", variant="primary", size="md", min_width=120)
            self._deletes = gr.Button("Delete persona", size="md", min_width=120, interactive=False)
        self._damage = gr.HTML(visible=False, apply_default_css=False, elem_classes="bare")

    def connect(self) -> None:
        """Call it once the form is complete, and outside an accordion: a closed one fires no events."""
        app, form, save, delete = self._app, self._form, self._saves, self._deletes
        self._table = gr.Textbox(_table(built_in()), visible="hidden", container=False)
        controls = {"model": form.model, **form.controls}
        inputs = [self._table, self._list, self._name, *controls.values()]

        def js(function: str) -> str:
            return (
                f"async (...values) => {script('personas')}.{function}({json.dumps([*controls])}, ...values)"
            )

        self._list.input(None, inputs, [app.memory.filled, self._name, *controls.values()], js=js("fill"))
        relisted = [app.memory.filled.change, self._table.change]
        edits = [control.change for control in controls.values()]
        gr.on([*relisted, *edits], None, inputs, self._list, js=js("matching"))
        gr.on([*relisted, self._name.change], None, inputs, [save, delete], js=js("buttons"))

        listing = [self._list, self._table, self._damage]
        form.follow(lambda visitor, values: self._listed(visitor), [], listing)
        saving = [save.click, self._name.submit]
        gr.on(saving, self._save, {self._name, *form.inputs}, [self._name, *listing], show_progress="hidden")
        delete.click(self._delete, self._name, listing, js=_CONFIRMED, show_progress="hidden")

    def _listed(self, visitor: Visitor, **more: Any) -> Updates:
        personas = visitor.personas.list()
        damage = "".join(f'<p class="aside">{escape(text)}</p>' for text in visitor.personas.damaged())
        return {
            self._list: gr.update(choices=_choices(personas), **more),
            self._table: _table(personas),
            self._damage: gr.update(value=damage, visible=bool(damage)),
        }

    @explained
    def _save(self, request: gr.Request, values: Values) -> Updates:
        visitor, fields = self._app.visitor(request), self._form.fields(values)
        name = visitor.personas.save(values[self._name] or "", fields.get("persona", ""), fields).name
        gr.Info(escape(f"Saved the persona “{name}”."), duration=3)
        return self._listed(visitor, value=name) | {self._name: name}

    @explained
    def _delete(self, request: gr.Request, name: str | None) -> Updates:
        visitor = self._app.visitor(request)
        if name:
            visitor.personas.remove(name.strip())
        return self._listed(visitor)


def _choices(personas: Iterable[Persona]) -> Choices:
    return [*((persona.name, persona.name) for persona in personas), OWN]


def _table(personas: Iterable[Persona]) -> str:
    """For assets/js/personas.js."""
    return json.dumps([{"name": p.name, "saved": not p.built_in, "fields": _fields(p)} for p in personas])


def _fields(persona: Persona) -> dict[str, Any]:
    """An option that it does not set has its default, as in a call by its name."""
    fields = {name: option.default for name, option in TalkOptions.declared().items()} | persona.fields
    fields["language"] = fields["language"] or ""
    if model := fields.get("model"):
        with suppress(InputError):
            return TalkRequest.supported_options(catalogue.find(model, "talk"), fields)
    return fields
