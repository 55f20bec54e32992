"""What every tab is given."""

import functools
import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import gradio as gr
from fastapi import APIRouter
from gradio.components import Component
from gradio.events import Dependency

from speech.engine import Engine
from speech.errors import AntiphonError
from speech.library.documents import Kind
from speech.library.entry import HistoryEntry
from speech.library.storage import storage_errors
from speech.library.visitors import Visitor
from speech.runtime.context import Out, P
from speech.server.guard import visitor_of
from speech.server.page.jobs import Jobs
from speech.server.page.tickets import Sessions
from ui.memory import Memory
from ui.shell import Shell
from ui.widget import Trigger, Widget

Values: TypeAlias = Mapping[Component, Any]  # as Gradio hands them to a handler whose inputs are a set
Updates: TypeAlias = dict[Any, Any]  # by component
Control = TypeVar("Control", bound=Component)


class App:
    """Make it inside the page's `gr.Blocks`."""

    def __init__(self, engine: Engine, shell: Shell, *, public: bool) -> None:
        self.engine = engine
        self.public = public
        self.jobs = Jobs(engine)  # that the socket can start
        self.router = APIRouter(routes=[self.jobs.route])  # the tabs add their own routes
        self.sessions = Sessions(self.jobs)
        self._shell = shell
        self.memory = Memory()
        self.history = Widget("history", render=False)  # the History tab. Its Open button fires `select`
        self.tabs: gr.Tabs
        self.tab: gr.Tab  # the one that is being built

    def visitor(self, request: gr.Request) -> Visitor:
        assert request.request is not None
        return visitor_of(request.request)

    def share(self, name: str, control: Control, *, remembered: bool = True) -> Control:
        """Let this tab's scripts read and set a control. The browser keeps a `remembered` one's value."""
        self._shell.share(str(self.tab.id), name, control, remembered=remembered)
        return control

    @property
    def shown(self) -> list[Trigger]:
        """The events after which this tab must be up to date: it is selected, or a script has filled it."""
        return [self.tab.select, self._shell.event(str(self.tab.id), "filled"), self.memory.filled.change]

    def on(
        self,
        triggers: Sequence[Trigger],
        handler: Callable[[Visitor, Values], Updates | None],
        inputs: Iterable[Component] = (),
        outputs: Iterable[Any] = (),
    ) -> Dependency:
        """Run a handler on any of these events. It is one plain request, so no queue can break under it."""
        outputs = set(outputs)

        @explained
        def run(request: gr.Request, values: Values) -> Any:
            return handler(self.visitor(request), values) or (gr.skip() if outputs else None)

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

    def on_show(
        self, handler: Callable[..., Any], inputs: Any, outputs: Any, *triggers: Callable[..., Any]
    ) -> None:
        """Run a handler once the page has its remembered values, and when this tab is selected."""
        events = [*self.shown, *triggers]
        gr.on(events, handler, inputs, outputs, show_progress="hidden", trigger_mode="always_last")

    def on_open(
        self, kind: Kind, show: Callable[[Visitor, HistoryEntry], Updates], outputs: set[Any]
    ) -> None:
        """Open in History selects this tab for entries of this kind, and updates `outputs` with `show`."""
        tab = self.tab

        @explained
        def reopen(request: gr.Request, event: gr.EventData) -> Any:
            if event.kind != kind:
                return gr.skip()
            visitor = self.visitor(request)
            updates = show(visitor, visitor.history.get_closed(str(event.entry)))
            return {**updates, self.tabs: gr.Tabs(selected=tab.id)}

        # In a fixed order, so that a page from before a restart gets each value in its place.
        opened = self.history.select(
            reopen, None, [*sorted(outputs, key=lambda output: output._id), self.tabs], show_progress="hidden"
        )
        self.memory.note_filled(opened)


def explained(handler: Callable[P, Out]) -> Callable[P, Out]:
    """Show the app's own errors to the user. Gradio would render their text as markup."""

    @functools.wraps(handler)
    def explaining(*args: P.args, **kwargs: P.kwargs) -> Out:
        try:
            with storage_errors("The disk cannot be used"):
                return handler(*args, **kwargs)
        except AntiphonError as error:
            raise gr.Error(html.escape(str(error)), print_exception=False) from error

    return explaining
