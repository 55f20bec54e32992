"""A job's settings column, built from the options that its request declares."""

from collections.abc import Callable, Iterable
from typing import Any

import gradio as gr
from gradio.components import Component

from speech.jobs.request import Request
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.spec import Job, ModelSpec
from speech.options import Option
from speech.server.page.jobs import chosen_model
from ui.context import App, Updates, Values
from ui.lists import Choices, picker


class Form:
    """Controls by their field's name. One that the chosen model lacks is hidden, and its value unused."""

    def __init__(
        self, app: App, request: type[Request], by_voice: Callable[[Visitor, Values], ModelSpec] | None = None
    ) -> None:
        """Where the voice chooses the model, `by_voice` tells which that is."""
        self._app = app
        self._by_voice = by_voice
        self._request = request
        self.controls: dict[str, Any] = {}
        named = app.engine.settings.defaults.get(request.job)
        # Unless the owner has named it, the default is known only once torch has been imported.
        self.first_spec = catalogue.find(named) if named else None
        models = _models(request.job, self.first_spec)
        if by_voice or not named:
            models.insert(0, ("Automatic" if by_voice else "Best for this machine", ""))
        self.model = picker(models, self.first_spec.name if self.first_spec and not by_voice else "", "Model")
        app.share("model", self.model)

    def add(self, name: str, control: Any = None, *, remembered: bool = True) -> Any:
        """The option's usual control here in the layout, or one of the tab's own.

        A secret must not be `remembered`: the browser would keep it as plain text.
        """
        self.controls[name] = control = control or _control(self._request.declared()[name])
        return self._app.share(name, control, remembered=remembered)

    def add_the_rest(self, but: Iterable[str] = ()) -> None:
        """Call it last. Every declared option that has no control yet gets its usual one."""
        declared = self._request.declared()
        for name in [name for name in declared if name not in {*self.controls, *but}]:
            self.add(name)
        optional = {name: self.controls[name] for name, option in declared.items() if option.per_model}
        for name, control in optional.items():
            control.visible = bool(self.first_spec and name in self.first_spec.options)

        def adapt(visitor: Visitor, values: Values) -> Updates:
            spec = self._by_voice(visitor, values) if self._by_voice else self.spec(values)
            shown = {control: gr.update(visible=name in spec.options) for name, control in optional.items()}
            if self._by_voice:
                return shown
            chosen = values[self.model]
            models = _models(self._request.job, spec)
            # The value stays as it is, since the user may be choosing another right now.
            listed = [(title, chosen if name == spec.name else name) for title, name in models]
            return {self.model: gr.update(choices=listed), **shown}

        voice = [self.controls["voice"]] if self._by_voice else []
        self.follow(adapt, voice, [self.model, *optional.values()], *(each.change for each in voice))

    def follow(
        self,
        handler: Callable[[Visitor, Values], Updates],
        inputs: Iterable[Component],
        outputs: Iterable[Component],
        *triggers: Callable[..., Any],
    ) -> None:
        """Run `handler(visitor, values)` whenever the tab is shown, filled or given another model."""
        triggers = (*self._app.shown, self.model.change, *triggers)
        self._app.on(triggers, handler, [self.model, *inputs], outputs)

    def spec(self, values: Values) -> ModelSpec:
        """The chosen model."""
        return chosen_model(self._app.engine, self._request, values[self.model])


def part_picker(job: Job, option: Option, *more: tuple[str, str]) -> gr.Dropdown:
    """For an option that names another model."""
    return picker([*_models(job), *more], option.default, option.label)


def _models(job: Job, chosen: ModelSpec | None = None) -> Choices:
    entries = {spec.name: spec for spec in (*catalogue.specs(job), chosen) if spec}
    return [(spec.label, spec.name) for spec in entries.values()]


def _control(option: Option) -> Component:
    shared: dict[str, Any] = {"value": option.default, "label": option.label, "info": option.help or None}
    if option.type is bool:
        return gr.Checkbox(**shared)
    if option.type is str:
        return gr.Textbox(**shared, max_lines=3)
    if option.limits and option.default is not None:
        return gr.Slider(
            *option.limits, **shared, step=option.step, precision=0 if option.type is int else None
        )
    # `gr.Number` cannot stay empty: it turns into 0 when it is drawn. form.js reads this box as a number.
    return gr.Textbox(**shared, max_lines=1, placeholder="Automatic", elem_classes="number")
