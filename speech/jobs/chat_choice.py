"""Which chat model answers in a call, and writes minutes."""

from speech.engine import Engine
from speech.jobs.request import Caller
from speech.library import chat_server
from speech.models.chat import ChatChoice


def choose_chat(engine: Engine, caller: Caller, asked: ChatChoice | None = None) -> ChatChoice:
    """That of the request, else of the flags, else of the page, else the default. Blocks.

    A public app's visitors never get the server that was saved in the page, whose key its owner pays for.
    """
    public = caller.visitor.identity is not None
    return asked or engine.settings.chat or (None if public else chat_server.chosen()) or "smollm2"
