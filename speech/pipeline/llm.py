"""The chat model's prompt and its answer."""

from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Self

from speech.commands import Respond, Tool, ToolChoice, Update
from speech.errors import InputError
from speech.events import FunctionCall, Passage
from speech.models.chat import Chat, Message, Tools
from speech.models.options import Sampling
from speech.pipeline.llm_context import LLMContext
from speech.runtime.context import Context
from speech.text.language import CODES

SPOKEN_STYLE = "This is a spoken conversation. Answer in one to three short sentences, without lists."
LANGUAGE_NAMES = {code: name for name, code in CODES.items()}


@dataclass(frozen=True)
class ResponseConfig:
    instructions: str
    language: str | None = None
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice = "auto"
    speaks: bool = True
    max_tokens: int = 0  # kept by counting words, since a word takes at least one token. 0 sets no limit

    def updated(self, command: Respond | Update) -> Self:
        """With the fields that the command sets. The language is set apart, once it has been checked."""
        given = {
            field.name: getattr(command, field.name) for field in fields(self) if field.name != "language"
        }
        return replace(self, **{name: value for name, value in given.items() if value is not None})


@dataclass(frozen=True)
class LLMService:
    context: Context
    chat: Chat
    sampling: Sampling

    async def prefill(self, history: LLMContext, config: ResponseConfig) -> None:
        with suppress(InputError):  # too long a prompt is reported with the response that needs it
            await self.chat.prefill(self.context, self.messages(history, config))

    def reply(
        self, history: LLMContext, config: ResponseConfig
    ) -> AsyncGenerator[str | FunctionCall | Passage]:
        tools = Tools(config.tools, config.tool_choice)
        return self.chat.reply(self.context, self.messages(history, config), self.sampling, tools)

    def messages(self, history: LLMContext, config: ResponseConfig) -> list[Message]:
        parts = [config.instructions.strip(), SPOKEN_STYLE if config.speaks else ""]
        if config.language and not self.chat.language:
            parts.append(f"Answer in {language_name(config.language)}.")
        return history.messages(" ".join(filter(None, parts)))


def language_name(code: str) -> str:
    return LANGUAGE_NAMES.get(code, f"the language with the code {code}")
