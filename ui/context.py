"""What every tab is given."""

import functools
import html
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr
from gradio.components import Component

from speech.engine import Engine
from speech.errors import AntiphonError
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.catalogue import Entry, Job
from speech.runtime.context import Out, P
from speech.server.guard import visitor_of
from speech.server.page.tickets import Sessions


class App:
    def __init__(self, engine: Engine, blocks: gr.Blocks, *, public: bool) -> None:
        self.engine = engine
        self.public = public
        self.sessions = Sessions(may_consent=not public)
        self.tab: gr.Tab  # the one that is being built
        self._blocks = blocks

    def visitor(self, request: gr.Request) -> Visitor:
        assert request.request is not None
        return visitor_of(request.request)

    def on_show(
        self,
        handler: Callable[..., Any],
        inputs: Component | Sequence[Component] | None = None,
        outputs: Component | Sequence[Component] | None = None,
    ) -> None:
        """Run a handler when the page loads, and whenever the tab that is being built is selected."""
        gr.on([self._blocks.load, self.tab.select], handler, inputs, outputs, show_progress="hidden")

    def model_picker(self, job: Job) -> gr.Dropdown:
        """The default follows the hardware, so it is filled in after the page is up."""
        choices = [(entry.title, entry.name) for entry in catalogue.entries(job)]
        picker = gr.Dropdown(choices, value=None, label="Model", filterable=False, interactive=True)

        def choose_default(chosen: str | None) -> gr.Dropdown:
            entry = self.engine.choose(job, chosen)
            own = [] if entry.name in catalogue.CATALOGUE else [(entry.title, entry.name)]
            return gr.Dropdown(choices + own, value=entry.name)

        self._blocks.load(choose_default, picker, picker, show_progress="hidden")
        return picker


def voice_choices(entry: Entry, visitor: Visitor) -> list[tuple[str, str]]:
    """A model's presets, then the saved voices, as values for `VoiceLibrary.resolve`."""
    likeness = "saved" if entry.large else "approximate voice match"
    saved = [(f"{voice.name} ({likeness})", voice.name) for voice in visitor.voices.list()]
    return [(preset, preset) for preset in entry.presets] + saved


def explained(handler: Callable[P, Out]) -> Callable[P, Out]:
    """Show the app's own errors to the user. Gradio would render their text as markup."""

    @functools.wraps(handler)
    def explaining(*args: P.args, **kwargs: P.kwargs) -> Out:
        try:
            return handler(*args, **kwargs)
        except AntiphonError as error:
            raise gr.Error(html.escape(str(error)), print_exception=False) from error
        except OSError as error:
            text = f"The disk cannot be used: {error.strerror}."
            raise gr.Error(html.escape(text), print_exception=False) from error

    return explaining
