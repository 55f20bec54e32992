"""What every tab is given."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import gradio as gr
from gradio.components import Component
from gradio.events import Dependency

from speech.engine import Engine
from speech.errors import AntiphonError
from speech.library.storage import storage_errors
from speech.library.visitors import Visitor
from speech.server.guard import visitor_of
from ui.shell import Shell
from ui.widget import Trigger

Values: TypeAlias = Mapping[Component, Any]  # as Gradio hands them to a handler whose inputs are a set
Updates: TypeAlias = dict[Any, Any]  # by component
Control = TypeVar("Control", bound=Component)


class App:
    """Make it inside the page's `gr.Blocks`."""

    def __init__(self, engine: Engine, shell: Shell, *, public: bool) -> None:
        self.engine = engine
        self.public = public
        self._shell = shell
        self.tab: gr.Tab  # the one that is being built

    def share(self, name: str, control: Control, *, remembered: bool = True) -> Control:
        """Let this tab's scripts read and set a control. The browser keeps a `remembered` one's value."""
        self._shell.share(str(self.tab.id), name, control, remembered=remembered)
        return control

    @property
    def shown(self) -> list[Trigger]:
        """The events after which this tab must be up to date: it is selected, or a script has filled it."""
        return [self.tab.select, self._shell.event(str(self.tab.id), "filled")]

    def on(
        self,
        triggers: Sequence[Trigger],
        handler: Callable[[Visitor, Values], Updates | None],
        inputs: Iterable[Component] = (),
        outputs: Iterable[Any] = (),
    ) -> Dependency:
        """Run a handler on any of these events. It is one plain request, so no queue can break under it."""
        outputs = set(outputs)

        def run(request: gr.Request, values: Values) -> Any:
            assert request.request is not None
            try:
                with storage_errors("The disk cannot be used"):
                    updates = handler(visitor_of(request.request), values)
            except AntiphonError as error:  # Gradio would render its text as markup
                raise gr.Error(html.escape(str(error)), print_exception=False) from error
            return updates or (gr.skip() if outputs else None)

        return gr.on(
            triggers,
            run,
            set(inputs),
            outputs,
            queue=False,
            show_progress="hidden",
            trigger_mode="always_last",
            api_visibility="undocumented",
        )
