"""From a choice of chat model to a `Chat`."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path

from safetensors import SafetensorError, safe_open

from speech.errors import ModelError
from speech.models import catalogue
from speech.models.chat import Chat, ChatChoice
from speech.models.chat.remote import RemoteChat
from speech.models.spec import ModelSpec
from speech.runtime.context import Context

MAX_REPLY_TOKENS = 200


@asynccontextmanager
async def open_chat(
    context: Context, choice: ChatChoice, max_tokens: int = MAX_REPLY_TOKENS
) -> AsyncIterator[Chat]:
    """A server is checked first. A model stays in memory until the block ends, and keeps to `max_tokens`."""
    if not isinstance(choice, str):
        await (chat := RemoteChat(choice)).check()
        yield chat
        return
    await context.io(import_module, "speech.models.chat.local")  # which imports torch, in seconds
    from speech.models.chat.local import ChatModel, LocalChat

    spec = catalogue.find(choice, "chat")
    if not spec.parameters:
        folder = await context.fetch(spec.repo, spec.files, spec.name)
        spec = catalogue.with_parameters(spec, await context.io(_parameters, spec, folder))
    async with context.borrow(spec, ChatModel) as model:
        yield LocalChat(spec, model, max_tokens)


def _parameters(spec: ModelSpec, folder: Path) -> int:
    """Of a repository that is not in the catalogue, from the headers of its weights."""
    count = 0
    for name in (name for name in spec.files if name.endswith(".safetensors")):
        with suppress(SafetensorError), safe_open(folder / name, "numpy") as file:
            count += sum(math.prod(file.get_slice(key).get_shape()) for key in list(file.keys()))
    if not count:
        raise ModelError(f"{spec.name} has no weights in the safetensors format that can be read.")
    return count
