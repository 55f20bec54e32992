"""SmolLM2's tokens and its prompt format."""

from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer

from speech.errors import ModelError
from speech.models.chat import Message


class ChatTokenizer:
    def __init__(self, path: Path) -> None:
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise ModelError(f"{path} is missing or damaged.") from error
        self._tokenizer.encode_special_tokens = True  # what the user says is never a control token
        start, end = map(self._tokenizer.token_to_id, ("<|im_start|>", "<|im_end|>"))
        if start is None or end is None:
            raise ModelError(f"{path} is not SmolLM2's tokenizer.")
        self._start, self.end, self.ends = start, end, {end}

    def prompt(self, messages: Sequence[Message], next_role: str = "assistant") -> list[int]:
        tokens = []
        for message in messages:
            tokens += self._header(message["role"]) + self._plain(message["content"])
            tokens += [self.end, *self._plain("\n")]
        return tokens + self._header(next_role)

    def opening(self, messages: Sequence[Message]) -> list[int]:
        """How the next prompt will begin, up to the user's words so far."""
        if messages and messages[-1]["role"] == "user":
            return self.prompt(messages[:-1], "user") + self._plain(messages[-1]["content"])
        return self.prompt(messages, "user")

    def text(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens)

    def _header(self, role: str) -> list[int]:
        return [self._start, *self._plain(f"{role}\n")]

    def _plain(self, text: str) -> list[int]:
        return self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False).ids
