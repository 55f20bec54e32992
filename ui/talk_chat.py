"""The Talk tab's choice of the chat model, which minutes share. A public app only says which one it uses."""

import asyncio
import json
from collections.abc import Callable
from html import escape

import gradio as gr

from speech.engine.fit import chat_model, downloaded
from speech.errors import AntiphonError, InputError
from speech.jobs.chat_choice import ChatFacts, choose_chat
from speech.jobs.request import Caller
from speech.library import chat_server
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.chat.remote import RemoteChat, list_models, try_server
from speech.models.options import ChatEndpoint
from ui.context import App, Updates, Values
from ui.form import Form
from ui.lists import Choices, picker
from ui.widget import Trigger

_NO_KEY, _KEPT_KEY = "If the server needs one", "Kept for this address, and never shown"
_DEFAULT, _SERVER = "(default)", "(server)"  # values in the list, which no model's name can be


def build(app: App, form: Form) -> None:
    """None of its controls is remembered by the browser: the app keeps the choice."""
    with gr.Column(visible=not form.first_spec or form.first_spec.turn_based) as section:
        choice = _Choice(app)
        server = None if app.public else _Server(app, choice)

    def show(visitor: Visitor, values: Values) -> Updates:
        shown = choice.show(visitor) | (server.show(values) if server else {})
        return shown | {section: gr.update(visible=form.spec(values).turn_based)}

    inputs, outputs = ([server.address], server.outputs) if server else ([], choice.outputs)
    form.follow(show, inputs, [section, *outputs])


class _Choice:
    def __init__(self, app: App) -> None:
        self._app = app
        self._list = picker([], None, "Chat model", typed=True)
        self._list.visible = not app.public
        self._list.interactive = not app.engine.settings.chat
        self._trust = gr.HTML(apply_default_css=False, elem_classes=["bare", "chat-trust"])
        self.outputs = [self._list, self._trust]
        if not app.public:
            app.on([self._list.input], self._choose, [self._list], self.outputs)

    def show(self, visitor: Visitor) -> Updates:
        settings = self._app.engine.settings
        try:
            facts = ChatFacts.of(choose_chat(self._app.engine, Caller(visitor)))
            if self._app.public:
                return {self._trust: _note(f"Chat model: {facts.title}. {facts.trust}")}
            if settings.chat:
                title = f"{facts.title} (set when the app was started)"
                return {self._list: gr.update(choices=[title], value=title), self._trust: _note(facts.trust)}
            chosen = chat_server.chosen()
        except InputError as error:
            listed = {} if self._app.public else {self._list: gr.update(choices=self._choices(), value=None)}
            return listed | {self._trust: _note(f"{error} Choose it again.", trouble=True)}
        value = _SERVER if isinstance(chosen, ChatEndpoint) else chosen or _DEFAULT
        return {
            self._list: gr.update(choices=self._choices(value), value=value),
            self._trust: _note(facts.trust),
        }

    def _choices(self, chosen: str = _DEFAULT) -> Choices:
        settings = self._app.engine.settings
        labels = {_DEFAULT: f"{chat_model(None, settings).title} (best for this machine)"}
        for spec in catalogue.specs("chat"):
            remarks = (
                [] if downloaded(spec, settings) else [f"{catalogue.size_text(spec.download_bytes)} download"]
            )
            remarks += ["slow without a GPU"] if spec.large else []
            labels[spec.name] = f"{spec.title} ({', '.join(remarks)})" if remarks else spec.title
        if server := _stored_server():
            labels[_SERVER] = f"{server.model} (chat server)"
        labels.setdefault(chosen, chosen)
        return [(label, value) for value, label in labels.items()]

    def _choose(self, visitor: Visitor, values: Values) -> Updates:
        typed = (values[self._list] or "").strip()
        name = dict(self._choices()).get(typed, typed)
        try:
            if name == _SERVER:
                chat_server.choose_server()
            elif name and not self._app.engine.settings.chat:
                chat_server.choose_model("" if name == _DEFAULT else catalogue.find(name, "chat").name)
        except InputError:
            text = f"There is no chat model {name!r}. Choose one, or type an owner/name of Hugging Face."
            return self.show(visitor) | {self._trust: _note(text, trouble=True)}
        return self.show(visitor)


class _Server:
    def __init__(self, app: App, choice: _Choice) -> None:
        self._app, self._choice = app, choice
        with gr.Accordion("Chat server", open=False):
            self.address = gr.Textbox(
                label="Address",
                info="Of any server with OpenAI's chat API, such as Ollama or llama.cpp.",
                placeholder="http://localhost:11434/v1",
                max_lines=1,
            )
            unfilled = gr.InputHTMLAttributes(autocomplete="off")
            self._key = gr.Textbox(
                label="Key", type="password", placeholder=_NO_KEY, html_attributes=unfilled
            )
            self._model = picker([], None, "The server's model", typed=True)
            self._options = gr.Textbox(
                label="Further options", placeholder='{"max_tokens": 200}', max_lines=4
            )
            with gr.Row():
                listing, test = (
                    gr.Button(text, size="md", min_width=100) for text in ("List models", "Test")
                )
                use = gr.Button("Use it", variant="primary", size="md", min_width=100)
            self._note = gr.HTML(apply_default_css=False, elem_classes=["bare", "chat-server"])
            self._forget = gr.Button("Forget this server", size="md", visible=False)
        self._inputs = [self.address, self._key, self._model, self._options]
        self.outputs = [*self._inputs, self._note, self._forget, *choice.outputs]
        self._on([listing.click, self.address.submit], self._list_models)
        self._on([test.click], self._test)
        self._on([use.click], self._use)
        app.on([self._forget.click], self._forget_it, [], self.outputs)

    def show(self, values: Values) -> Updates:
        updates = self._kept()
        if (stored := _stored_server()) and not values[self.address]:
            updates[self.address] = stored.url
            updates[self._model] = gr.update(choices=[stored.model], value=stored.model)
            updates[self._options] = json.dumps(stored.options) if stored.options else ""
        return updates

    def _kept(self) -> Updates:
        stored = _stored_server()
        return {
            self._key: gr.update(placeholder=_KEPT_KEY if stored and stored.has_key else _NO_KEY),
            self._forget: gr.update(visible=bool(stored)),
        }

    def _on(self, triggers: list[Trigger], action: Callable[[Visitor, ChatEndpoint], Updates]) -> None:
        def run(visitor: Visitor, values: Values) -> Updates:
            address, key, model, options = (values[control] or "" for control in self._inputs)
            try:
                return action(visitor, chat_server.endpoint(address, model, key or None, options))
            except AntiphonError as error:
                return {self._note: _note(str(error), trouble=True)}

        self._app.on(triggers, run, self._inputs, self.outputs)

    def _list_models(self, visitor: Visitor, server: ChatEndpoint) -> Updates:
        names = asyncio.run(list_models(server))
        chosen = server.model if server.model in names else next(iter(names), server.model)
        count = _note(f"Models on this server: {len(names)}.")
        return {self._model: gr.update(choices=names, value=chosen), self._note: count}

    def _test(self, visitor: Visitor, server: ChatEndpoint) -> Updates:
        if not server.model:
            raise InputError("Choose one of the chat server's models.")
        if not (answer := asyncio.run(try_server(server))):
            raise InputError(
                f"{server.model} answered with no words. Allow it more tokens, or choose another."
            )
        return {self._note: _note(f"{server.model} answers: “{answer}”")}

    def _use(self, visitor: Visitor, server: ChatEndpoint) -> Updates:
        if server.model:
            asyncio.run(RemoteChat(server).check())
        chat_server.save(server)
        updates = self._kept() | self._choice.show(visitor)
        updates[self._key]["value"] = ""
        overridden = self._app.engine.settings.chat
        text = (
            "Saved for when the app is started without a chat model." if overridden else "Saved, and in use."
        )
        return updates | {self._note: _note(text)}

    def _forget_it(self, visitor: Visitor, values: Values) -> Updates:
        chat_server.forget()
        forgotten = {self._note: _note("The server and its key are forgotten.")}
        return self._kept() | self._choice.show(visitor) | forgotten


def _stored_server() -> chat_server.Shown | None:
    """A damaged one is reported where it is the choice."""
    try:
        return chat_server.shown()
    except InputError:
        return None


def _note(text: str, trouble: bool = False) -> str:
    return f'<p class="chat-note {"trouble" if trouble else "aside"}" role="status">{escape(text)}</p>'
