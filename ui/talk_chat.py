"""The Talk tab's choice of the cascade's chat model. It is the owner's: a public app must not build it."""

import asyncio
import json
from collections.abc import Callable
from html import escape

import gradio as gr

from speech.errors import AntiphonError, InputError
from speech.library import chat_server
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.chat.remote import RemoteChat, list_models, try_server
from speech.models.options import ChatEndpoint
from ui.context import App, Updates, Values, explained
from ui.form import Form
from ui.lists import picker

_NO_KEY, _KEPT_KEY = "If the server needs one", "Kept for this address, and never shown"


def build(app: App, form: Form) -> None:
    """None of its controls is remembered by the browser: the app keeps the server."""
    flagged = app.engine.settings.chat
    visible = not form.first_spec or form.first_spec.turn_based
    with gr.Accordion("Chat model", open=False, visible=visible) as section:
        address = gr.Textbox(
            label="Address",
            info="Of any server with OpenAI's chat API, such as Ollama or llama.cpp.",
            placeholder="http://localhost:11434/v1",
            max_lines=1,
        )
        unfilled = gr.InputHTMLAttributes(autocomplete="off")
        key = gr.Textbox(label="Key", type="password", placeholder=_NO_KEY, html_attributes=unfilled)
        model = picker([], None, "The server's model", typed=True)
        options = gr.Textbox(label="Further options", placeholder='{"max_tokens": 200}', max_lines=4)
        with gr.Row():
            listing, test = (gr.Button(text, size="md", min_width=100) for text in ("List models", "Test"))
            use = gr.Button("Use it", variant="primary", size="md", min_width=100)
        note = gr.HTML(apply_default_css=False, elem_classes="bare")
        back = gr.Button("Back to the built-in model", size="md", visible=False)

    def said(text: str, trouble: bool = False) -> Updates:
        kind = "trouble" if trouble else "aside"
        return {note: f'<p class="chat-note {kind}" role="status">{escape(text)}</p>'}

    def in_use(stored: chat_server.Shown | None, text: str = "") -> Updates:
        if flagged:
            title = f"{flagged.model} (set by flags)"
            text += " The app was started with --chat flags, which override what is chosen here."
        else:
            title = stored.model if stored else f"{catalogue.find('smollm2').title}, built in"
        return {
            section: gr.update(label=f"Chat model: {title}"),
            key: gr.update(placeholder=_KEPT_KEY if stored and stored.has_key else _NO_KEY),
            back: gr.update(visible=bool(stored)),
            **(said(text) if text else {}),
        }

    def show(visitor: Visitor, values: Values) -> Updates:
        try:
            updates = in_use(stored := chat_server.shown())
        except InputError as error:
            updates = {section: gr.update(label="Chat model: choose it again"), back: gr.update(visible=True)}
            updates, stored = updates | said(str(error), trouble=True), None
        updates[section]["visible"] = form.spec(values).turn_based
        if stored and not values[address]:
            updates |= {address: stored.url, model: gr.update(choices=[stored.model], value=stored.model)}
            updates[options] = json.dumps(stored.options) if stored.options else ""
        return updates

    def list_them(server: ChatEndpoint) -> Updates:
        names = asyncio.run(list_models(server))
        chosen = server.model if server.model in names else next(iter(names), server.model)
        return {model: gr.update(choices=names, value=chosen)} | said(f"Models on this server: {len(names)}.")

    def try_it(server: ChatEndpoint) -> Updates:
        if not server.model:
            raise InputError("Choose one of the chat server's models.")
        if not (answer := asyncio.run(try_server(server))):
            raise InputError(
                f"{server.model} answered with no words. Allow it more tokens, or choose another."
            )
        return said(f"{server.model} answers: “{answer}”")

    def use_it(server: ChatEndpoint) -> Updates:
        if server.model:
            asyncio.run(RemoteChat(server).check())
        chat_server.save(server)
        updates = in_use(chat_server.shown(), "Saved." if flagged else f"New calls use {server.model}.")
        updates[key]["value"] = ""
        return updates

    @explained
    def forget() -> Updates:
        chat_server.forget()
        return in_use(None, "The server and its key are forgotten.")

    def with_server(action: Callable[[ChatEndpoint], Updates]) -> Callable[[Values], Updates]:
        @explained
        def run(values: Values) -> Updates:
            typed = values[address] or "", values[model] or "", values[key] or None, values[options] or ""
            try:
                return action(chat_server.endpoint(*typed))
            except AntiphonError as error:
                return said(str(error), trouble=True)

        return run

    outputs = [section, address, key, model, options, note, back]
    form.follow(show, [address], outputs)
    for triggers, action, name in (
        ([listing.click, address.submit], list_them, "list_chat_models"),
        ([test.click], try_it, "test_chat_server"),
        ([use.click], use_it, "save_chat_server"),
    ):
        inputs = {address, key, model, options}
        gr.on(triggers, with_server(action), inputs, outputs, show_progress_on=note, api_name=name)
    back.click(forget, None, outputs, show_progress="hidden", api_name="forget_chat_server")
