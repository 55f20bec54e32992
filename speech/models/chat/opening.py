"""From a choice of chat model to a `Chat`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from speech.models import catalogue
from speech.models.chat import Chat, ChatChoice
from speech.models.chat.remote import RemoteChat
from speech.runtime.context import Context


@asynccontextmanager
async def open_chat(context: Context, choice: ChatChoice) -> AsyncIterator[Chat]:
    """A server is checked first. A model stays in memory until the block ends."""
    if isinstance(choice, str):
        async with context.borrow(catalogue.find(choice, "chat").name) as model:
            yield model.chat()
    else:
        await (chat := RemoteChat(choice)).check()
        yield chat
