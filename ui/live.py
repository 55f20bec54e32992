"""The live-audio component: a panel in the browser, joined to a session by its own socket."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import gradio as gr
from gradio.components import Component

from speech.errors import AntiphonError
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.server.page.session import Message, Session, error_message
from ui.context import App, Values
from ui.widget import Widget

Prepare: TypeAlias = Callable[[Visitor, Values], Session]

# Gradio itself has refused the inputs, such as an upload from before a restart.
_REFUSED = "The app did not take this. Check the settings, and choose any file again."


class Live(Widget):
    """Its values are offers to the panel: a ticket to a session, an error, or stored work to show."""

    def listen(self, app: App, prepare: Prepare, inputs: set[Component], name: str) -> None:
        """When the panel has opened the microphone, run the session that `prepare` gives."""
        self.serve(app, [self.submit], prepare, inputs, name, listens=True)

    def serve(
        self,
        app: App,
        triggers: Sequence[Callable[..., Any]],
        prepare: Prepare,
        inputs: set[Component],
        name: str,
        listens: bool = False,
    ) -> None:
        """On any trigger, run the session that `prepare(visitor, values of the inputs)` gives.

        The panel's own value among them is what it sent with its trigger. `name` is the event's in
        Gradio's API.
        """

        def offer(request: gr.Request, event: gr.EventData, values: Values) -> Message:
            sent = event._data if event and isinstance(event._data, dict) else {}
            try:
                session = prepare(app.visitor(request), {**values, self: sent})
            except AntiphonError as error:
                return _fresh(error=error_message(error), listens=listens)
            return _fresh(ticket=app.sessions.offer(session), listens=listens, **session.details)

        def refuse() -> Message:
            return _fresh(error=error_message(AntiphonError(_REFUSED)), listens=listens)

        gr.on(
            list(triggers),
            offer,
            inputs,
            self,
            show_progress="hidden",
            trigger_mode="always_last",
            api_name=name,
        ).failure(refuse, None, self, show_progress="hidden")

    def showing(self, entry: HistoryEntry, messages: Iterable[Message]) -> Message:
        """The value that shows stored work, as the messages that a session would have sent."""
        return _fresh(
            entry=entry.id, state=entry.state, model=entry.settings.get("model"), messages=[*messages]
        )


def _fresh(**offer: Any) -> Message:
    """The browser hears of a value only if it differs from the last."""
    return {**offer, "nonce": secrets.token_hex(4)}
