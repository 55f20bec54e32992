"""A job's settings column, built from the options that its request declares."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import gradio as gr
from gradio.components import Component

from speech.jobs.request import Request
from speech.models import catalogue
from speech.models.catalogue import Entry
from speech.options import Option
from ui.context import App

Values: TypeAlias = Mapping[Component, Any]  # as Gradio hands them to a handler whose inputs are a set


class Form:
    """Controls by their field's name. One that the chosen model lacks is hidden, and its value unused."""

    def __init__(self, app: App, request: type[Request]) -> None:
        self._app = app
        self._request = request
        self.model = app.model_picker(request.job)
        self.controls: dict[str, Component] = {}

    @property
    def inputs(self) -> set[Any]:
        return {self.model, *self.controls.values()}

    def add(self, name: str, control: Any = None) -> Any:
        """The option's usual control here in the layout, or one of the tab's own."""
        self.controls[name] = control or _control(self._request.declared()[name])
        return self.controls[name]

    def add_the_rest(self) -> None:
        """Call it last. Every declared option that has no control yet gets its usual one."""
        declared = self._request.declared()
        for name in [name for name in declared if name not in self.controls]:
            self.add(name)
        optional = {name: self.controls[name] for name, option in declared.items() if option.per_model}
        for control in optional.values():
            control.visible = False

        def show(model: str | None) -> dict[Component, Any]:
            offered = self._app.engine.choose(self._request.job, model).controls
            return {control: gr.update(visible=name in offered) for name, control in optional.items()}

        self.model.change(show, self.model, list(optional.values()), show_progress="hidden")

    def entry(self, values: Values) -> Entry:
        return self._app.engine.choose(self._request.job, values[self.model])

    def fields(self, values: Values) -> dict[str, Any]:
        """For the request. An empty control leaves its field at the default, unless that is a text."""
        entry, declared = self.entry(values), self._request.declared()
        chosen = {}
        for name, control in self.controls.items():
            value, option = values[control], declared.get(name)
            if value is not None and (value != "" or (option and option.default)):
                chosen[name] = value
        return {"model": entry.name, **self._request.heeded(entry, chosen)}


def part_picker(job: catalogue.Job, option: Option) -> gr.Dropdown:
    """For an option that names another model."""
    choices = [(entry.title, entry.name) for entry in catalogue.entries(job)]
    return gr.Dropdown(choices, value=option.default, label=option.label, filterable=False)


def _control(option: Option) -> Component:
    shared: dict[str, Any] = {"value": option.default, "label": option.label, "info": option.help or None}
    if option.type is bool:
        return gr.Checkbox(**shared)
    if option.type is str:
        return gr.Textbox(**shared, max_lines=3)
    if option.limits and option.default is not None:
        return gr.Slider(*option.limits, step=option.step, **shared)
    return gr.Number(**shared, step=option.step, placeholder="Automatic")
